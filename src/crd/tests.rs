use std::collections::BTreeSet;

use serde::Serialize;

use super::*;
use crate::{
    manifest::{Class, Lifecycle, ProviderSpec, Spec},
    schema::{
        Field, Nesting,
        fixtures::{STRING, attribute, pool},
    },
    status::{Change, Drift, ImportHelp, PlanSummary, Problem, ProblemReason, Status},
};

const ORIGIN: Origin = Origin { provider: "x", version: "1.0.0" };

fn crd_of(block: &Block) -> Json {
    resource_crd(ORIGIN, &names::kinds(["x_pool"])[0], block)
}

/// The schema at a dotted path, stepping through lists.
fn at<'a>(crd: &'a Json, path: &str) -> &'a Json {
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    path.split('.').fold(root, |node, key| &node.get("items").unwrap_or(node)["properties"][key])
}

fn keys(object: &Json) -> BTreeSet<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

fn each_node(node: &Json, check: &mut impl FnMut(&Json)) {
    check(node);
    let fields = node["properties"].as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(node.get("items")).chain(node.get("additionalProperties")).for_each(|inner| each_node(inner, check));
}

/// Blocks that branch `width` ways, `depth` levels down.
fn tree(width: usize, depth: usize, about: &str) -> Block {
    let leaf = Field { description: about.to_owned(), ..attribute("leaf", STRING, "o") };
    (0..depth).fold(Block::new(vec![leaf.clone()]), |inside, _| {
        let branches = (0..width).map(|n| Field::block(&format!("b{n}"), Nesting::List, inside.clone(), 0, 0));
        Block::new(branches.chain([leaf.clone()]).collect())
    })
}

#[test]
fn fields_are_typed_as_a_manifest_writes_them() {
    let crd = crd_of(&pool().block);
    for (path, ty, about) in [
        ("name", json!("string"), "Required."),
        ("password", json!("string"), "Sensitive"),
        ("tokenWo", json!("string"), "Write-only"),
        ("payload", Json::Null, "Optional."),
        ("labels", json!("object"), "Optional."),
        ("nodeConfig", json!("object"), "Optional."),
        ("nodeConfig.diskSizeGb", json!("number"), "the provider chooses"),
        ("rule", json!("array"), "Order does not matter. At most 3 items."),
        ("rule.fromPort", json!("number"), "Required."),
    ] {
        let node = at(&crd, &format!("spec.forProvider.{path}"));
        assert!(node["type"] == ty && node["description"].as_str().unwrap().contains(about), "{path}: {node}");
    }
    for absent in ["spec.forProvider.arn", "spec.forProvider.rule.ruleId", "status.atProvider.password"] {
        assert_eq!(at(&crd, absent), &Json::Null, "{absent}");
    }
    assert_eq!(at(&crd, "status.atProvider.arn").get("type"), None);
}

#[test]
fn nothing_is_pruned_or_required_and_only_a_missing_status_is_defaulted() {
    let crds = config_crds(ORIGIN, &pool().block).into_iter().chain([
        crd_of(&pool().block),
        provider_crd(),
        input_grant_crd(),
    ]);
    for mut crd in crds {
        let status = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status").unwrap();
        assert_eq!(status.as_object_mut().unwrap().remove("default"), Some(json!({"observedGeneration": -1})));
        for part in ["spec", "status"] {
            each_node(at(&crd, part), &mut |node| {
                let open = node["x-kubernetes-preserve-unknown-fields"] == true;
                assert!(open || node["type"] != "object" || node.get("additionalProperties").is_some(), "{node}");
                assert!(node.get("required").or(node.get("default")).is_none(), "{node}");
            });
        }
    }
}

/// A value with every field set, which takes the `variant`th word of each enum and one sort of input.
fn sample(node: &Json, variant: usize) -> Json {
    if let Some(words) = node["allOf"][0]["enum"].as_array() {
        return words[variant % words.len()].clone();
    }
    match (node["type"].as_str(), node["properties"].as_object(), node.get("additionalProperties")) {
        (Some("array"), ..) => json!([sample(&node["items"], variant)]),
        (_, Some(sorts), _) if sorts.contains_key("configMap") => {
            sorts.iter().skip(variant).take(1).map(|(key, inner)| (key, sample(inner, variant))).collect()
        }
        (_, Some(fields), _) => fields.iter().map(|(key, inner)| (key, sample(inner, variant))).collect(),
        (_, _, Some(value)) => json!({"key": sample(value, variant)}),
        (Some("object"), ..) => json!({}),
        _ => json!("10m"),
    }
}

#[test]
fn the_engine_reads_every_field_and_word_of_a_spec() {
    let [config, cluster_config] = config_crds(ORIGIN, &Block::default());
    let resource = crd_of(&Block::default());
    for (crd, class) in [
        (&resource, Class::Resource),
        (&config, Class::ProviderConfig),
        (&cluster_config, Class::ClusterProviderConfig),
    ] {
        for variant in 0..4 {
            let (_, mut problems) = Spec::parse(&sample(at(crd, "spec"), variant), class);
            // The sample has both an import ID and import fields.
            problems.retain(|problem| problem.reason != ProblemReason::Conflict);
            assert_eq!(problems, []);
        }
    }
}

#[test]
fn every_field_that_the_engine_knows_is_listed() {
    fn check(crd: &Json, path: &str, value: impl Serialize) {
        let node = at(crd, path);
        assert_eq!(keys(&node.get("items").unwrap_or(node)["properties"]), keys(&json!(value)), "{path}");
    }
    let (crd, text, value) = (crd_of(&Block::default()), || "x".to_owned(), || Some(json!(1)));
    let (sensitive, unknown, forces_replacement, cause) = (true, true, true, Default::default());
    let change =
        Change { field: text(), before: value(), after: value(), sensitive, unknown, cause, forces_replacement };
    let drift = Drift { field: text(), value: value(), sensitive };
    let problem = Problem { address: text(), ..Problem::error(ProblemReason::Conflict, "x", "x").hint("x") };
    let condition = json!({"type": "Ready", "status": "True", "reason": "x", "message": "x", "observedGeneration": 1});
    let status = Status {
        observed_generation: Some(1),
        id: Some(text()),
        at_provider: value(),
        conditions: vec![serde_json::from_value(condition).unwrap()],
        plan: Some(PlanSummary {
            id: text(),
            also_replaces: vec![Default::default()],
            refused: true,
            awaits_approval: true,
            ..Default::default()
        }),
        waiting_for: vec![Default::default()],
        last_handled_reconcile_at: Some(text()),
        drift: vec![drift.clone()],
        problems: vec![problem.clone()],
        import: Some(ImportHelp::default()),
        record_serial: Some(1),
        ..Status::default()
    };
    check(&crd, "status", &status);
    check(&crd, "status.conditions", &status.conditions[0]);
    check(&crd, "status.plan", &status.plan);
    check(&crd, "status.plan.changes", change);
    check(&crd, "status.drift", drift);
    check(&crd, "status.problems", problem);
    check(&crd, "status.import", &status.import);
    check(
        &crd,
        "spec.lifecycle",
        Lifecycle {
            interval: Some(text()),
            replace_on: Some(Vec::new()),
            replace_triggered_by: [(text(), text().into())].into(),
            ..Lifecycle::default()
        },
    );
    check(&provider_crd(), "spec", ProviderSpec::default());
}

#[test]
fn a_huge_schema_loses_descriptions_first_and_then_depth() {
    let wordy = crd_of(&tree(4, 4, &"<".repeat(200)));
    let deepest = at(&wordy, "spec.forProvider.b0.b0.b0.b0.leaf");
    assert!(deepest["type"] == "string" && deepest.get("description").is_none());
    assert!(at(&wordy, "spec.forProvider.b0.leaf")["description"].is_string());

    let deep = crd_of(&tree(6, 5, "A leaf."));
    assert_eq!(at(&deep, "spec.forProvider.leaf")["description"], "Optional. A leaf.");
    assert_eq!(at(&deep, "spec.forProvider.b0.b0.leaf")["type"], "string");
    assert_eq!(at(&deep, "spec.forProvider.b0.b0.b0.b0.b0.leaf"), &Json::Null);

    let (wide, narrow) = (crd_of(&tree(8000, 1, "")), crd_of(&tree(1, 60, "")));
    for crd in [wordy, deep, wide, narrow] {
        assert!(size_in_kubectl(&crd) <= MAX_BYTES);
        assert!(at(&crd, "spec.forProvider")["description"].as_str().unwrap().contains("tfbridge explain"));
        assert!(serde_json::from_str::<Json>(&crd.to_string()).is_ok());
    }
}
