//! The calls that are no pass towards a spec, on the built-in provider.

use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::{record::Record, *};
use crate::{
    install::{Allowed, Installer, Supply},
    manifest::ObjectRef,
    plugin::{Host, Plugins, PoolLimits},
    runner::POLICY,
    status::{Action, Reason},
    system::SystemClock,
};

/// It finds no binary and fetches none, so it writes nothing to its folder.
fn engine() -> Engine {
    let folder = std::path::PathBuf::from("/nonexistent");
    let host = Host::new(&folder, PoolLimits::LOCAL);
    let installer = Installer {
        folder,
        mirrors: Vec::new(),
        lock_file: None,
        offline: true,
        allow_unsigned: false,
        notify: |_| (),
        warn: |_| (),
    };
    let supply = Supply::new(Vec::new(), installer, Allowed::Any);
    Engine::new(POLICY, Arc::new(Plugins { supply, host }), Arc::new(SystemClock))
}

fn request(fields: Json) -> Request {
    let metadata = json!({"name": "new", "annotations": {"tfbridge.dev/address": "terraform_data.new"}});
    let spec = json!({"forProvider": fields});
    let manifest =
        json!({"apiVersion": "terraform.tfbridge.dev/v1alpha1", "kind": "Data", "metadata": metadata, "spec": spec});
    Request { manifest: Arc::new(manifest.into()), ..Request::default() }
}

fn written(outcome: &Outcome) -> Bytes {
    let RecordChange::Write(record) = &outcome.record else { panic!("no record: {:?}", outcome.status) };
    record.clone()
}

/// The record of a null_resource, and that of one whose create is under way.
async fn sources(engine: &Engine) -> [Json; 2] {
    let announced = written(&engine.run(Verb::Apply, request(json!({}))).await);
    let made =
        written(&engine.run(Verb::Apply, Request { record: Some(announced.clone()), ..request(json!({})) }).await);
    [made, announced].map(|record| {
        let mut record: Json = serde_json::from_slice(&record).unwrap();
        record["object"] = json!(ObjectRef::new("null.tfbridge.dev", "Resource", "", "old"));
        (record["typeName"], record["terraform"]["address"]) = ("null_resource".into(), "null_resource.old".into());
        if let Some(current) = record["current"].as_object_mut() {
            let state = json!({"id": "42", "triggers": {"a": "hush"}});
            let parts = json!({"providerSource": "null", "state": state, "view": state});
            current.extend(parts.as_object().unwrap().clone());
            current["secretPaths"] = json!(["triggers.a".parse::<crate::value::Path>().unwrap()]);
        }
        record
    })
}

#[tokio::test]
async fn a_null_resource_becomes_a_terraform_data_with_nothing_to_do() {
    let engine = engine();
    let [source, _] = sources(&engine).await;
    let request = request(json!({"triggersReplace": {"a": "hush"}}));
    let moved = engine.move_record(request.clone(), source.to_string().as_bytes()).await;
    assert_eq!(moved.links.predecessors, [ObjectRef::new("null.tfbridge.dev", "Resource", "", "old")]);
    assert!(!json!(moved.status).to_string().contains("hush"));

    let record = written(&moved);
    assert_eq!(Record::decode(&record).unwrap().type_name(), "terraform_data");
    assert_eq!(serde_json::from_slice::<Json>(&record).unwrap()["terraform"]["address"], "terraform_data.new");
    let status = engine.run(Verb::Plan, Request { record: Some(record), ..request }).await.status;
    assert_eq!(
        (status.reason(), status.action(), status.id.as_deref()),
        (Some(Reason::UpToDate), Action::None, Some("42"))
    );
}

#[tokio::test]
async fn a_move_that_cannot_be_made_has_errors_and_no_record() {
    let engine = engine();
    let [mut foreign, busy] = sources(&engine).await;
    foreign["typeName"] = "random_pet".into();
    for (source, why) in [(foreign, "only a null_resource"), (busy, "under way"), (json!({}), "corrupt")] {
        let outcome = engine.move_record(request(json!({})), source.to_string().as_bytes()).await;
        assert!(outcome.record == RecordChange::Keep);
        assert!(outcome.status.errors().any(|problem| problem.message.contains(why)), "{:?}", outcome.status);
    }
}

#[tokio::test]
async fn functions_are_called_with_known_arguments_that_fit() {
    let (engine, spec) = (engine(), ProviderSpec::default());
    let call = async |name, arguments| engine.call_function("terraform", &spec, name, arguments).await;
    let values = json!({"a": 1, "long_name": "x\n${y}", "m": {"k y": true, "z": null}, "n": [{"p": 1}, {"q": []}], "o": {}, "pp": 2});
    // As OpenTofu 1.11 writes them.
    let text = "a         = 1\nlong_name = \"x\\n$${y}\"\nm = {\n  \"k y\" = true\n  z     = null\n}\n\
    n = [{\n  p = 1\n  }, {\n  q = []\n}]\no  = {}\npp = 2\n";
    assert_eq!(call("encode_tfvars", vec![Value::from(&values)]).await, Ok(text.into()));
    assert_eq!(call("decode_tfvars", vec![text.into()]).await.unwrap().reveal(), values);
    assert_eq!(
        call("encode_expr", vec![Value::from(&json!({"a": [1, "b"]}))]).await,
        Ok("{\n  a = [1, \"b\"]\n}".into())
    );

    assert_eq!(call("encode_expr", vec![Value::Unknown]).await, Ok(Value::Unknown));
    assert_eq!(call("encode_expr", Vec::new()).await, Err("encode_expr takes 1 argument, not 0".to_owned()));
    assert_eq!(call("encode_expr", vec![Value::Null]).await, Ok("null".into()));
    assert_eq!(call("decode_tfvars", vec![Value::Null]).await, Err("argument 1: must not be null".to_owned()));
    assert!(call("decode_tfvars", vec!["a = 1} == {a = 1".into()]).await.is_err());
    assert!(call("encode_exp", Vec::new()).await.unwrap_err().ends_with("did you mean encode_expr?"));
    assert!(call("encode_tfvars", vec!["text".into()]).await.unwrap_err().contains("expected an object"));
}
