use serde_json::json;

use super::*;
use crate::{
    manifest::{
        Class, Input, ObjectRef, Spec,
        fields::{Scope, evaluate_fields},
    },
    plan::changes::Causes,
    schema::fixtures::{pool, wire},
    status::Cause,
};

/// The ConfigMap `site` holds `tier`, any other holds its own name, and a data source gives back its arguments.
fn evaluated(spec: &Json, tier: &Value) -> (AppliedConfig, Today, Value) {
    let (parsed, _) = Spec::parse(spec, Class::Resource);
    let mut scope = Scope::default();
    for (name, input) in &parsed.inputs {
        if let Input::ConfigMap(map) = input {
            let tier = if map.name == "site" { tier.clone() } else { map.name.as_str().into() };
            scope.insert(name.clone(), Value::Map([("tier".into(), tier), ("zone".into(), "z".into())].into()));
        }
    }
    for (name, input) in &parsed.inputs {
        if let Input::Data(data) = input {
            let arguments = evaluate_fields(&data.arguments, &data.expressions, &scope, "").0;
            scope.insert(name.clone(), arguments);
        }
    }
    let (fields, problems) = evaluate_fields(&spec["forProvider"], &parsed.expressions, &scope, "");
    assert_eq!(problems, []);
    let written = config::convert(&pool().block, &fields, "");
    let reader = ObjectRef::new("acme.tfbridge.dev", "Pool", "team", "pool");
    (AppliedConfig::new(&pool().block, &written.value, spec), Today { reader, spec: parsed, scope }, written.view)
}

fn cause(last: &AppliedConfig, spec: &Json, tier: &Value, field: &str) -> Cause {
    let last: AppliedConfig = serde_json::from_value(json!(last)).unwrap();
    let (mut now, today, view) = evaluated(spec, tier);
    now.moved = last.moved_by_inputs(&pool().block, &today, &view);
    Causes::new(&last, &now, &[]).of(&field.parse().unwrap())
}

fn map(name: &str) -> Json {
    json!({"configMap": {"name": name}})
}

fn spec(inputs: Json, expressions: Json) -> Json {
    json!({"inputs": inputs, "expressions": expressions})
}

fn on_site(expressions: Json) -> Json {
    spec(json!({"site": map("site")}), expressions)
}

fn named(text: &str) -> Json {
    on_site(json!({"name": text}))
}

fn through_data(source: &str, argument: &str) -> Json {
    let data = json!({"data": {"type": "acme_echo", "expressions": {"text": argument}}});
    spec(json!({"site": map(source), "echo": data}), json!({"name": "echo.text"}))
}

fn rules(port: u32) -> Json {
    let mut spec = on_site(json!({"rule[0].note": "site.tier"}));
    spec["forProvider"] = json!({"rule": [{"fromPort": 5}, {"fromPort": port}]});
    spec
}

#[test]
#[rustfmt::skip]
fn only_an_edit_that_changes_the_value_is_cause_spec() {
    use Cause::{Input, Spec};
    let plain = || named("site.tier");
    let labels = |other: &str| on_site(json!({"labels": format!("{{a = site.tier, b = {other:?}}}")}));
    let merged = |other: &str| spec(json!({"site": map("site"), "more": map(other)}), json!({"labels": "merge(more, site)"}));
    for (about, before, after, tier, field, expected) in [
        ("no edit", plain(), plain(), "two", "name", Input),
        ("an unused input", plain(), spec(json!({"site": map("site"), "it": map("x")}), json!({"name": "site.tier"})), "two", "name", Input),
        ("white space", plain(), named("( site.tier ) # why"), "two", "name", Input),
        ("another spelling", plain(), named(r#"tostring(lookup(site, "tier"))"#), "two", "name", Input),
        ("a renamed input", plain(), spec(json!({"s": {"configMap": {"name": "site", "namespace": "team"}}}), json!({"name": "s.tier"})), "two", "name", Input),
        ("beside an edited key", labels("x"), labels("y"), "two", "labels.a", Input),
        ("the edited key", labels("x"), labels("y"), "two", "labels.b", Spec),
        ("a split expression", labels("x"), on_site(json!({"labels.a": "site.tier"})), "two", "labels.a", Input),
        ("beside an edited item of a set", rules(6), rules(1), "two", "rule", Input),
        ("an edited item alone", rules(6), rules(1), "one", "rule", Spec),
        ("merged with another source", merged("x"), merged("y"), "two", "labels.tier", Input),
        ("an edit", plain(), named("site.zone"), "one", "name", Spec),
        ("an edit on top of a change", plain(), named("upper(site.tier)"), "two", "name", Spec),
        ("another source", plain(), spec(json!({"site": map("x")}), json!({"name": "site.tier"})), "one", "name", Spec),
        ("a literal instead", plain(), json!({"forProvider": {"name": "two"}, "inputs": {"site": map("site")}}), "two", "name", Spec),
        ("a literal before", json!({"forProvider": {"name": "one"}}), plain(), "two", "name", Spec),
        ("behind data", through_data("site", "site.tier"), through_data("site", " site.tier"), "two", "name", Input),
        ("an edited argument", through_data("site", "site.tier"), through_data("site", "site.zone"), "one", "name", Spec),
        ("another source behind data", through_data("site", "site.tier"), through_data("x", "site.tier"), "one", "name", Spec),
    ] {
        let (last, ..) = evaluated(&before, &"one".into());
        assert_eq!(cause(&last, &after, &tier.into(), field), expected, "{about}");
    }
}

#[test]
fn a_value_known_after_apply_is_an_edit_only_if_its_source_is_new() {
    let (last, ..) = evaluated(&named("site.tier"), &"one".into());
    assert_eq!(cause(&last, &named(" site.tier"), &Value::Unknown, "name"), Cause::Input);
    let (last, ..) = evaluated(&spec(json!({"site": map("x")}), json!({"name": "site.tier"})), &"one".into());
    assert_eq!(cause(&last, &named("site.tier"), &Value::Unknown, "name"), Cause::Spec);
}

#[test]
fn a_digest_of_format_1_proves_no_edit() {
    let last = json!({"config": {"name": "one", "zone": "a"}, "sources": {"name": "a41f09c27be3d865"}});
    let last: AppliedConfig = serde_json::from_value(last).unwrap();
    let both = on_site(json!({"name": "site.tier", "zone": "site.zone"}));
    assert_eq!(["name", "zone"].map(|field| cause(&last, &both, &"two".into(), field)), [Cause::Input, Cause::Spec]);
    assert_eq!(cause(&last, &named(r#""fixed""#), &"two".into(), "name"), Cause::Spec);
}

/// Before lists and tuples differed, these gave "old".
#[test]
fn what_a_newer_evaluator_changes_is_no_edit() {
    let tier = Value::from("one");
    for text in [r#"tolist([1]) == [1] ? "old" : "new""#, r#"tolist([site.tier]) == ["one"] ? "old" : "new""#] {
        let (mut recorded, ..) = evaluated(&named(text), &tier);
        assert_eq!(recorded.config["name"], "new");
        recorded.config["name"] = json!("old");
        let format_1 = json!({"config": {"name": "old"}, "sources": {"name": "a41f09c27be3d865"}});
        for last in [&recorded, &serde_json::from_value(format_1).unwrap()] {
            assert_eq!(cause(last, &named(text), &tier, "name"), Cause::Input, "{text}");
            assert_eq!(cause(last, &named(r#""edited""#), &tier, "name"), Cause::Spec, "{text}");
        }
        assert_eq!(cause(&recorded, &named(r#"upper("edited")"#), &tier, "name"), Cause::Spec, "{text}");
    }
}

#[test]
fn an_edit_to_an_expression_that_reads_nothing_is_cause_spec() {
    let labels = |value: &str| spec(json!({}), json!({"labels": format!("tomap({{a = {value}}})")}));
    let (last, ..) = evaluated(&labels("1"), &Value::Null);
    assert_eq!(cause(&last, &labels("2"), &Value::Null, "labels.a"), Cause::Spec);
}

#[test]
fn write_only_values_are_not_remembered() {
    let spec = json!({"expressions": {"tokenWo": r#""hunter2""#}});
    let asked = AppliedConfig::new(&pool().block, &wire(json!({"name": "a", "token_wo": "hunter2"})), &spec);
    assert_eq!(asked.config, json!({"name": "a", "rule": []}));
    assert!(!json!(asked).to_string().contains("hunter2"));
}
