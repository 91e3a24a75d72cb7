use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::*;

fn key(kind: &str, name: &str) -> ObjectRef {
    ObjectRef::new(if kind == "Secret" { "" } else { "a.tfbridge.dev" }, kind, "team", name)
}

fn object(kind: &str, name: &str, spec: Json) -> Json {
    let metadata = json!({"name": name, "namespace": "team", "generation": 1, "finalizers": [FINALIZER]});
    json!({"apiVersion": key(kind, name).api_version(), "kind": kind, "metadata": metadata, "spec": spec})
}

fn reading(name: &str) -> Json {
    json!({"inputs": {"x": {"resource": {"kind": "Db", "name": name}}}})
}

fn deleting(mut object: Json) -> Json {
    object["metadata"]["deletionTimestamp"] = "now".into();
    object
}

/// The names of the objects to reconcile.
fn put(index: &mut Index, object: &Json) -> Vec<String> {
    let wakes = index.put(&Arc::new(object.clone().into()), Priority::Urgent);
    let names = wakes.into_iter().filter_map(|(task, _)| match task {
        Task::Reconcile(key) => Some(key.name.clone()),
        Task::InUse(_) => None,
    });
    Vec::from_iter(BTreeSet::from_iter(names))
}

fn index(objects: &[Json]) -> Index {
    let mut index = Index::new("in-use".into(), Selector::default());
    objects.iter().for_each(|object| drop(put(&mut index, object)));
    index
}

#[test]
fn a_status_wakes_readers_and_a_request_wakes_the_object() {
    let mut db = object("Db", "db", json!({}));
    let mut index = index(&[db.clone(), object("Db", "app", reading("db"))]);
    db["metadata"]["finalizers"] = json!([FINALIZER, "x"]);
    db["metadata"]["annotations"] = json!({"example.com/note": "x"});
    assert_eq!(put(&mut index, &db), [""; 0]);
    db["status"] = json!({"id": "1"});
    assert_eq!(put(&mut index, &db), ["app"]);
    db["metadata"]["annotations"][crate::manifest::APPROVE_ANNOTATION] = "1".into();
    assert_eq!(put(&mut index, &db), ["db"]);
    db["metadata"]["finalizers"] = json!([]);
    assert_eq!(put(&mut index, &db), ["db"]);
}

#[test]
fn a_secret_is_in_use_only_through_a_config_that_is() {
    let inputs = json!({"inputs": {"x": {"secret": {"name": "login"}}}});
    let (login, secret) = (key("Secret", "login"), object("Secret", "login", Json::Null));
    let mut index = index(&[object("ProviderConfig", "default", inputs)]);
    assert!(!index.is_in_use(&login));
    put(&mut index, &object("Db", "db", json!({})));
    assert!(index.is_in_use(&login) && index.is_in_use(&ObjectRef::provider("a")));
    assert_eq!(put(&mut index, &secret), ["db", "default"]);
    assert!(!index.entries.contains_key(&login));
    assert!(index.remove(&key("Db", "db")).contains(&(Task::InUse(login.clone()), Priority::Urgent)));
    assert!(!index.is_in_use(&login));
}

#[test]
fn deletion_waits_for_readers_through_configs() {
    let user = object("Db", "role", json!({"providerConfigRef": {"name": "inner"}}));
    let db = deleting(object("Db", "db", json!({})));
    let mut index = index(&[db, object("ProviderConfig", "inner", reading("db")), user]);
    assert_eq!(index.dependencies.blocking_readers(&key("Db", "db")), [key("Db", "role")]);
    assert!(index.remove(&key("Db", "role")).contains(&(Task::Reconcile(key("Db", "db")), Priority::Urgent)));
    assert_eq!(index.dependencies.blocking_readers(&key("Db", "db")), []);
}

#[test]
fn a_cluster_config_stands_in_for_the_readers_that_only_another_shard_sees() {
    let input = json!({"inputs": {"x": {"resource": {"kind": "Db", "name": "db", "namespace": "team"}}}});
    let mut config = object("ClusterProviderConfig", "shared", input);
    config["metadata"]["finalizers"] = json!(["other.in-use.tfbridge.dev/state"]);
    let mut index = index(&[deleting(object("Db", "db", json!({}))), config.clone()]);
    assert_eq!(index.dependencies.blocking_readers(&key("Db", "db")), [key("ClusterProviderConfig", "shared")]);
    config["metadata"]["finalizers"] = json!([]);
    assert_eq!(put(&mut index, &config), ["db"]);
    assert_eq!(index.dependencies.blocking_readers(&key("Db", "db")), []);
}

#[test]
fn members_of_a_cycle_can_be_deleted_together() {
    let (a, b) = (object("Db", "a", reading("b")), object("Db", "b", reading("a")));
    let mut index = index(&[deleting(a), b.clone()]);
    assert_eq!(index.dependencies.cycle(&key("Db", "a")), [key("Db", "a"), key("Db", "b")]);
    assert_eq!(index.dependencies.blocking_readers(&key("Db", "a")), [key("Db", "b")]);
    assert_eq!(put(&mut index, &deleting(b)), ["a", "b"]);
    assert_eq!(index.dependencies.blocking_readers(&key("Db", "a")), []);
}

#[test]
fn a_new_list_reveals_what_was_deleted_unseen() {
    let mut index = index(&[object("Db", "db", json!({})), object("Db", "app", reading("db"))]);
    let wakes = index.keep_only(|key| key.kind == "Db", &HashSet::from([key("Db", "app")]));
    assert!(wakes.contains(&(Task::Reconcile(key("Db", "app")), Priority::Urgent)));
    index.remove(&key("Db", "app"));
    assert!(index.entries.is_empty() && index.dependencies.needed().next().is_none());
}

#[test]
fn an_instance_has_news_when_an_input_changes_or_goes_but_not_when_it_gets_a_status() {
    let mut instance = object("Site", "site", json!({"inputs": {"x": {"secret": {"name": "login"}}}}));
    instance["apiVersion"] = "modules.tfbridge.dev/v1alpha1".into();
    let (mut index, id) = (index(&[instance.clone()]), ObjectRef::of(&instance).unwrap());
    let (asked, login) = (index.instance_fingerprint(&id), key("Secret", "login"));
    instance["status"] = json!({"recordSerial": 1});
    put(&mut index, &instance);
    assert_eq!(index.input_changes(&id), 0);
    put(&mut index, &object("Secret", "login", Json::Null));
    let counted = index.input_changes(&id);
    index.remove(&login);
    index.take_in_inputs(&id, counted);
    assert_eq!((counted, index.input_changes(&id), index.instance_fingerprint(&id)), (1, 1, asked));
    index.take_in_inputs(&id, 1);
    assert!(index.input_changes.is_empty());
    index.wake_dependents(&login, Priority::Urgent);
    assert_eq!(index.input_changes(&id), 1);
}

#[test]
fn the_own_readers_of_an_evicting_source_are_woken_when_a_guest_goes() {
    let (db, mut guest) = (key("Db", "db"), object("Db", "guest", json!({})));
    guest["metadata"]["namespace"] = "other".into();
    let guest_id = ObjectRef::of(&guest).unwrap();
    let mut app = object("Db", "app", reading("db"));
    app["status"] = json!({"conditions": [{"type": "Synced", "status": "False", "reason": "WaitingForReaders"}]});
    let mut index = index(&[object("Db", "db", json!({})), app, guest]);
    index.put_record(&db, &Links { is_evicting: true, ..Links::default() });
    let wakes_app = [vec![db], Vec::new()].map(|reads| {
        let wakes = index.put_record(&guest_id, &Links { reads, ..Links::default() });
        wakes.contains(&(Task::Reconcile(key("Db", "app")), Priority::Urgent))
    });
    assert_eq!(wakes_app, [false, true]);
}

#[test]
fn the_census_follows_edits_and_removals() {
    let (group, mut db) = ("a.tfbridge.dev", object("Db", "db", json!({})));
    let mut index = index(&[db.clone(), object("Db", "app", json!({})), object("ProviderConfig", "it", json!({}))]);
    assert_eq!(index.census.reasons(), [((group, "Db", None), 2)].into());
    let synced = json!({"type": "Synced", "status": "True", "reason": "UpToDate", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1});
    db["status"] = json!({"conditions": [synced], "drift": [{"field": "spec.forProvider.size"}]});
    put(&mut index, &db);
    put(&mut index, &db);
    index.remove(&key("Db", "app"));
    assert_eq!(index.census.reasons(), [((group, "Db", Some(Reason::UpToDate)), 1)].into());
    assert_eq!(index.census.drifted(), [((group, "Db", "unmanaged"), 1), ((group, "Db", "unrepaired"), 0)].into());
    index.remove(&key("Db", "db"));
    assert!(index.census.reasons().is_empty() && index.census.drifted().is_empty());
}
