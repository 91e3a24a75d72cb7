//! What is left of an expression must give, over an input, what the expression gives over Terraform's own value.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::*;
use crate::{
    expression::{Expression, tree::Part},
    manifest::config,
    schema::{self, Field, Nesting, Schema, Shape},
    source::files::InMemory,
    terraform::{
        Environment, Purpose, Variables,
        config::providers::{Config, Typed},
    },
    value::{Type, Value},
};

fn block() -> schema::Block {
    let optional = |name, ty: &Type| Field { optional: true, ..Field::attribute(name, ty) };
    let strings = || Box::new(Type::String);
    let inner =
        || schema::Block::new(vec![optional("size_gb", &Type::Number), optional("zone_ids", &Type::Set(strings()))]);
    let peer = Type::Object([("peer_id".to_owned(), Type::String)].into());
    schema::Block::new(vec![
        optional("id", &Type::String),
        optional("tags", &Type::Map(strings())),
        optional("zone_ids", &Type::Set(strings())),
        optional("peers", &Type::List(Box::new(peer.clone()))),
        optional("no_peers", &Type::List(Box::new(peer.clone()))),
        optional("no_peer", &peer),
        Field::block("node_config", Nesting::List, inner(), 0, 1),
        Field::block("no_config", Nesting::List, inner(), 0, 1),
        Field::block("rules", Nesting::Set, inner(), 0, 0),
        Field::block("pools", Nesting::Map, inner(), 0, 0),
        Field::block("group", Nesting::Single, inner(), 0, 0),
    ])
}

fn wire() -> Value {
    let inner = |size: u8| json!({"sizeGb": size, "zoneIds": ["b", "a"]});
    let written = json!({
        "id": "i", "tags": {"a_b": "c"}, "zoneIds": ["z", "y"], "peers": [{"peerId": "p"}], "nodeConfig": inner(1),
        "rules": [inner(3), inner(2)], "pools": {"x_y": inner(4)}, "group": inner(5),
    });
    block().fill_absent(config::convert(&block(), &Value::from(&written), "").value)
}

/// The text that is left of an expression over `t.x`, for a field of that shape.
fn lowered(expression: &str, shape: &Shape) -> String {
    let text = format!("resource \"t\" \"x\" {{}}\nlocals {{\nit = {expression}\n}}");
    let files = InMemory::new(&[("root/main.tf", &text), ("/home/note", "hello")]);
    let environment =
        Environment { home: Some("/home".into()), ..Environment::of(std::sync::Arc::new(files), "/work") };
    let loader = Loader::new(&["root".into()], &Variables::default(), environment).unwrap();
    let config = Config { label: "t".into(), alias: None, block: None, name: "default".into() };
    let bindings = Bindings {
        requirements: loader.requirements().unwrap().0,
        providers: BTreeMap::new(),
        blocks: vec![[("t.x".to_owned(), (config, Typed::Input(Arc::new(Schema::new(0, block())))))].into()],
        configs: Vec::new(),
        imports: HashMap::new(),
    };
    let facts = Facts { purpose: Purpose::Convert, ..Facts::default() };
    let mut evaluator = Evaluator::new(&loader, Some(&bindings), &facts);
    let Ok(term) = evaluator.local(0, "it") else { panic!("{expression} has no value") };
    print(&evaluator.respelled(&term, shape))
}

fn print(node: &Node) -> String {
    let inputs = &BTreeMap::from([("t.x".to_owned(), "x".to_owned())]);
    let hide = &mut |_| "hidden".into();
    Printer { inputs, hide, secret_input: "", bound: Vec::new(), is_for_manifest: true }.print(node)
}

fn evaluate(text: &str, name: &str, value: Value) -> Value {
    let result = Expression::parse(text).and_then(|parsed| parsed.evaluate(&[(name.to_owned(), value)].into()));
    Value::from(&result.unwrap_or_else(|error| panic!("{text}: {error}")).reveal())
}

fn over_input(text: &str) -> Value {
    evaluate(text, "x", Value::from(&block().view(&wire()).reveal()))
}

#[test]
fn lowering_keeps_the_meaning() {
    let cases = [
        "t.x",
        "[length(t.x.node_config), length(t.x.no_config), t.x.no_config[*].size_gb, t.x.node_config.*.zone_ids]",
        "[try(t.x.no_config[0], 1), try(t.x.no_config[0].size_gb, 2), try(t.x.no_peer.peer_id, 3), can(t.x.no_peers)]",
        "[for key, zone in t.x.zone_ids : key]",
        "[t.x.rules[*].size_gb, t.x.peers[*].peer_id, t.x.no_peers[*].peer_id, t.x.group[*].size_gb]",
        "{for name, pool in t.x.pools : name => pool.size_gb if pool.size_gb > 1}",
        "[t.x.pools.x_y.size_gb, t.x.pools[keys(t.x.pools)[0]].size_gb, t.x[\"node_config\"].0.size_gb, t.x.tags.a_b]",
        "[for x in [t.x] : [for y in x.peers : [for x in [y] : x.peer_id]]]",
        "[lookup(t.x, \"zone_ids\"), merge(t.x.group, {a = 1}), flatten([[t.x], [t.x]])[1].node_config]",
        "[tolist([1, t.x.id]), tomap({a = t.x.group.size_gb, b = \"\"}), concat([1], [t.x.id]), coalesce(\"\", t.x.id)]",
        "[(1 + t.x.group.size_gb) * -2, t.x.id == \"i\" ? (t.x.id == \"\" ? 1 : 2) : [][0], !(t.x.id == \"\")]",
        "{(t.x.id) = 1, \"for\" = 2, \"a b\" = \"%{if true}${t.x.group.size_gb}%{endif}\"}",
        "[for n in [1, 2, 3] : n if n > t.x.node_config[0].size_gb]",
        "{for n in [1, 2] : t.x.id => n...}",
    ];
    for case in cases {
        let expected = evaluate(case, "t", Value::Object([("x".to_owned(), wire())].into()));
        assert_eq!(over_input(&lowered(case, &Shape::Dynamic)), expected, "{case}");
    }
}

#[test]
fn what_is_left_is_tidy() {
    let cases = [
        ("t.x.node_config[0].size_gb", "x.nodeConfig.sizeGb"),
        ("t.x.node_config[*].size_gb", "x.nodeConfig[*].sizeGb"),
        ("t.x.zone_ids", "x.zoneIds"),
        ("\"${upper(\"a\")}-${t.x.id}\"", "\"A-${x.id}\""),
        ("element([t.x, t.x][*].id, 3)", "x.id"),
        ("try(t.x.nothing, t.x.id, 1)", "x.id"),
        ("1 < 2 ? t.x.id : null", "x.id"),
        ("length(merge({a = t.x}, {b = 1}))", "2"),
        ("\"${sensitive(\"a\")}${t.x.id}\"", "\"${hidden}${x.id}\""),
    ];
    for (case, expected) in cases {
        assert_eq!(lowered(case, &Shape::String), expected);
    }
}

#[test]
fn files_and_folders_are_those_of_the_environment() {
    let case =
        r#""${file("~/note")} ${fileexists("/home/other")} ${fileexists("root/main.tf")} ${path.cwd} ${path.module}""#;
    assert_eq!(lowered(case, &Shape::String), r#""hello false true /work root""#);
}

#[test]
fn an_open_value_gets_the_names_of_its_field() {
    let shape = block().by_name("peers").unwrap().shape.clone();
    let cases = [
        ("t.x.peers", json!([{"peerId": "p"}])),
        ("t.x.no_peers", json!(null)),
        ("[for zone in t.x.zone_ids : {peer_id = zone, extra = 1}]", json!([{"peerId": "y"}, {"peerId": "z"}])),
    ];
    for (case, expected) in cases {
        assert_eq!(over_input(&lowered(case, &shape)).reveal(), expected, "{case}");
    }
}

proptest::proptest! {
    #[test]
    fn text_stays_text(text in "[$%{}~\"\\\\\n\r a]{0,8}") {
        let node = Node::Template(vec![Part::Text(text.clone()), Part::Value(Node::Literal(text.as_str().into()))]);
        proptest::prop_assert_eq!(evaluate(&print(&node), "", Value::Null), Value::String(text.repeat(2)));
    }
}
