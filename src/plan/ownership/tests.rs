use serde_json::json;

use super::*;
use crate::{
    plan::proposed::proposed_new,
    schema::fixtures::{STRING, attribute, pool, wire, written_as},
};

/// Plans as a provider does whose `description` and `node_config.image` have defaults,
/// which takes "" for unset as the plugin SDK does, and which insists on its own `zone` if given `forced_zone`.
fn provider_plan(prior: &Value, config: &Value, defaults: bool, forced_zone: Option<&str>) -> Value {
    let block = pool().block;
    let mut planned = proposed_new(&block, prior, &block.fill_absent(config.clone()));
    for path in if defaults { &["description", "node_config[0].image"][..] } else { &[] } {
        if let Some(slot) = planned.at_mut(&path.parse::<Path>().unwrap()).filter(|slot| slot.is_blank()) {
            *slot = "default".into();
        }
    }
    if let Some(zone) = forced_zone {
        planned.entries_mut().unwrap().insert("zone".into(), zone.into());
    }
    planned
}

/// The fields that still change, and the drift.
fn settle(spec: Json, last: Json, cloud: Json, defaults: bool, forced_zone: Option<&str>) -> (String, String) {
    let (schema, mut pins) = (pool(), Pins::default());
    let (written, prior) = (written_as(&schema, spec), wire(cloud));
    for _ in 0..5 {
        let (config, masked) = (pins.pin(written.clone()), pins.mask(prior.clone()));
        let planned = provider_plan(&masked, &config, defaults, forced_zone);
        let inherited = &Inherited::default();
        let resets = Ownership { block: &schema.block, written: &config, last: &last, prior: &masked, inherited }
            .resets(&planned);
        if !pins.advance(resets, &planned) {
            let changes = crate::plan::changes::differences(&schema.block.view(&masked), &schema.block.view(&planned));
            let changed: Vec<_> = changes.iter().map(|change| change.path.to_string()).collect();
            let drift: Vec<_> = pins.held().iter().map(|path| schema.block.view_path(path).to_string()).collect();
            return (changed.join(" "), drift.join(" "));
        }
    }
    panic!("the holds never settled")
}

#[test]
#[rustfmt::skip]
fn owned_fields_are_enforced_and_the_others_left_alone() {
    let rule = json!([{"from_port": 1, "rule_id": "r"}]);
    for (about, spec, last, cloud, changes, drift) in [
        ("in sync", json!({"name": "a"}), json!({"name": "a"}), json!({"name": "a"}), "", ""),
        ("a set field is enforced", json!({"name": "a"}), json!({"name": "a"}), json!({"name": "b"}), "name", ""),
        ("a newly set field is enforced", json!({"description": "a"}), json!({}), json!({"description": "b"}), "description", ""),
        ("a removed field goes to null", json!({}), json!({"description": "a"}), json!({"description": "a"}), "description", ""),
        ("a removed computed field keeps its value", json!({}), json!({"zone": "z"}), json!({"zone": "z"}), "", ""),
        ("a field never set is left", json!({}), json!({}), json!({"description": "x"}), "", "description"),
        ("also on an adopted object", json!({}), json!(null), json!({"description": "x"}), "", "description"),
        ("also beside an update", json!({"name": "b"}), json!({"name": "a"}), json!({"name": "a", "enabled": true}), "name", "enabled"),
        ("a computed field is no drift", json!({}), json!({}), json!({"zone": "z", "arn": "x"}), "", ""),
        ("a map never set is left", json!({}), json!({}), json!({"labels": {"a": "1"}}), "", "labels"),
        ("a map is owned whole", json!({"labels": {"a": "1"}}), json!({"labels": {"a": "1"}}), json!({"labels": {"a": "1", "b": "2"}}), "labels[\"b\"]", ""),
        ("an empty map means none", json!({"labels": {}}), json!({}), json!({"labels": {"b": "2"}}), "labels[\"b\"]", ""),
        ("a repeated block never set is left", json!({}), json!({}), json!({"rule": rule}), "", "rule"),
        ("[] means none", json!({"rule": []}), json!({}), json!({"rule": rule}), "rule", ""),
        ("a repeated block is owned whole", json!({"rule": [{"from_port": 1}]}), json!({"rule": [{"fromPort": 1}]}), json!({"rule": [{"from_port": 1, "note": "n"}]}), "rule", ""),
        ("a removed repeated block goes", json!({}), json!({"rule": [{"fromPort": 1}]}), json!({"rule": rule}), "rule", ""),
        ("a single block never set is left", json!({}), json!({}), json!({"node_config": [{"image": "i", "serial": "s"}]}), "", "nodeConfig"),
        ("inside a single block", json!({"node_config": [{"disk_size_gb": 2}]}), json!({"nodeConfig": {"diskSizeGb": 1}}), json!({"node_config": [{"disk_size_gb": 1, "tags": ["t"]}]}), "nodeConfig.diskSizeGb", "nodeConfig.tags"),
        ("inside a newly set single block", json!({"node_config": [{}]}), json!({}), json!({"node_config": [{"tags": ["t"]}]}), "", "nodeConfig.tags"),
        ("removed inside a single block", json!({"node_config": [{}]}), json!({"nodeConfig": {"tags": ["t"]}}), json!({"node_config": [{"tags": ["t"]}]}), "nodeConfig.tags", ""),
        ("a removed single block goes", json!({}), json!({"nodeConfig": {}}), json!({"node_config": [{"image": "i"}]}), "nodeConfig.image", ""),
        ("a single block that the cloud lacks is made", json!({"node_config": [{"image": "i"}]}), json!({}), json!({}), "nodeConfig.image", ""),
        ("a nested attribute never set is left", json!({}), json!({}), json!({"network": {"cidr": "c", "gateway": "g"}}), "", "network"),
        ("inside a nested attribute", json!({"network": {}}), json!({"network": {}}), json!({"network": {"cidr": "c"}}), "", "network.cidr"),
    ] {
        assert_eq!(settle(spec, last, cloud, false, None), (changes.to_owned(), drift.to_owned()), "{about}");
    }
}

#[test]
#[rustfmt::skip]
fn a_default_that_the_provider_inserts_changes_nothing() {
    for (about, spec, last, cloud, changes, drift) in [
        ("the cloud has the default", json!({}), json!({}), json!({"description": "default"}), "", ""),
        ("the cloud has another value", json!({}), json!({}), json!({"description": "x"}), "", "description"),
        ("the cloud has none", json!({}), json!({}), json!({}), "", "description"),
        ("the cloud has an empty one", json!({"name": "b"}), json!({"name": "a"}), json!({"name": "a", "description": ""}), "name", "description"),
        ("a removed field goes to the default", json!({}), json!({"description": "x"}), json!({"description": "x"}), "description", ""),
        ("inside a set block", json!({"node_config": [{}]}), json!({}), json!({"description": "default", "node_config": [{}]}), "", "nodeConfig.image"),
        ("inside a block never set", json!({}), json!({}), json!({"description": "default", "node_config": [{"tags": ["t"]}]}), "", "nodeConfig"),
    ] {
        assert_eq!(settle(spec, last, cloud, true, None), (changes.to_owned(), drift.to_owned()), "{about}");
    }
}

#[test]
fn a_computed_field_that_the_provider_insists_on_is_a_change() {
    assert_eq!(
        settle(json!({}), json!({}), json!({"zone": "a"}), false, Some("b")),
        ("zone".to_owned(), String::new())
    );
}

#[test]
fn a_computed_field_follows_the_setting_of_its_name_unless_the_object_was_adopted() {
    let schema = pool();
    let settings = Block::new(["zone", "description"].map(|name| attribute(name, STRING, "o")).into());
    let (written, prior) = (written_as(&schema, json!({})), wire(json!({"zone": "a", "description": "x"})));
    let held = |adopted| {
        let inherited = &Inherited::default().with_settings(&schema.block, &settings, &Value::Null, adopted);
        let ownership =
            Ownership { block: &schema.block, written: &written, last: &Json::Null, prior: &prior, inherited };
        Vec::from_iter(ownership.resets(&wire(json!({"zone": "b"}))).iter().map(|reset| reset.path.to_string()))
    };
    assert_eq!(held(false), ["description"]);
    assert_eq!(held(true), ["description", "zone"]);
}

#[test]
fn at_rest_undoes_the_edits_and_sets_nothing_new() {
    let schema = pool();
    let written = written_as(&schema, json!({"name": "new", "node_config": [{"image": "new"}]}));
    let prior = wire(
        json!({"name": "old", "enabled": true, "zone": "z", "node_config": [{"image": "old", "disk_size_gb": 1}]}),
    );
    let ownership = Ownership {
        block: &schema.block,
        written: &written,
        last: &json!({"enabled": true, "name": "old"}),
        prior: &prior,
        inherited: &Inherited::default(),
    };
    assert_eq!(
        ownership.at_rest(),
        written_as(&schema, json!({"name": "old", "enabled": true, "node_config": [{"image": "old"}]}))
    );
    let newly = ["name", "node_config[0].image", "zone"].map(|path| ownership.is_newly_set(&path.parse().unwrap()));
    assert_eq!(newly, [false, true, false]);
}
