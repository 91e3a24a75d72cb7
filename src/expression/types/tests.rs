use serde_json::json;

use super::*;
use crate::{
    expression::{
        Expression, Work, parse_body,
        tree::{Function, Node, Reader, internal},
    },
    value::msgpack,
};

fn constraint(text: &str) -> Constraint {
    Constraint::read(&text.parse().unwrap(), text).unwrap()
}

fn tree(text: &str) -> Node {
    Reader::new(text).node(&text.parse().unwrap()).unwrap()
}

fn type_text(value: &Value) -> String {
    Constraint::from(&type_of(value)).to_string()
}

/// An unknown of that type with a marker inside.
fn marked(ty: &str) -> Value {
    let marker = Value::Dynamic(Box::new((Type::Tuple(vec![Type::Bool; 7]), Value::Unknown)));
    Value::Dynamic(Box::new((constraint(ty).ty(), marker)))
}

#[test]
fn an_unknown_keeps_its_marker_only_where_it_is_moved_or_converted() {
    let types = [("s", "string"), ("n", "number"), ("l", "list(object({a = bool}))"), ("u", "any")];
    let scope = types.map(|(name, ty)| (name.to_owned(), marked(ty))).into();
    for (text, ty, is_kept) in [
        ("merge({a = s}, {}).a", "string", true),
        ("flatten([[s], n])[1]", "number", true),
        ("concat(tolist([n]), tolist([\"a\"]))[0]", "string", true),
        ("true ? n : \"a\"", "string", true),
        ("lookup(tomap({a = \"a\"}), \"b\", u)", "string", true),
        ("convert(u, set(string))", "set(string)", true),
        (
            "convert(l, list(object({a = string, b = optional(number)})))",
            "list(object({a = string, b = number}))",
            true,
        ),
        ("sensitive(s)", "string", true),
        ("coalesce(n, \"a\")", "string", false),
        ("tostring(n)", "string", false),
        ("flatten([l])", "any", false),
        ("l[0].a", "bool", false),
        ("l[*].a", "list(bool)", false),
        ("u ? n : s", "string", false),
        ("\"a${u}\"", "string", false),
        ("n < 1", "bool", false),
        ("split(\",\", s)", "list(string)", false),
        ("toset([s])", "set(string)", false),
    ] {
        let value = tree(text).evaluate(&scope).unwrap();
        let has_marker = value.any(&|it| annotation(it) == Some(&Type::Tuple(vec![Type::Bool; 7])));
        assert_eq!((value.is_unknown(), type_text(&value).as_str(), has_marker), (true, ty, is_kept), "{text}");
    }
}

#[test]
fn a_variable_gets_its_defaults_and_keeps_its_marks() {
    let ty = constraint(
        "map(object({a = string, b = optional(object({c = optional(number, 3)}), {}), d = optional(bool)}))",
    );
    let given = Value::from(&json!({"k": {"a": 1, "b": null, "extra": 1}})).with_secrets([&"k.a".parse().unwrap()]);
    let value = ty.convert(&given).unwrap();
    assert_eq!(value.reveal(), json!({"k": {"a": "1", "b": {"c": 3}, "d": null}}));
    assert_eq!((type_of(&value), value.secret_paths()), (ty.ty(), vec!["k.a".parse().unwrap()]));
    let complaint = ty.convert(&Value::from(&json!({"canary": {"a": "", "d": "canary"}}))).unwrap_err();
    assert_eq!(complaint, "an element: d: expected true or false, found a string");
}

#[test]
fn a_constraint_reads_back_as_it_is_written() {
    let text = r#"object({"a b" = tuple([any, set(bool)]), c = optional(any, convert(["$\u007b\""], set(string))), "for" = optional(map(number))})"#;
    assert_eq!(constraint(text).to_string(), text);
}

#[test]
fn wire_values_survive_the_round_trip() {
    let ty =
        br#"["object",{"d":"dynamic","m":["map","number"],"n":["list","bool"],"s":["set",["object",{"p":"number"}]]}]"#;
    let ty = Type::parse(ty).unwrap();
    let text = br#"{"d":{"value":["a"],"type":["set","string"]},"m":{},"s":[{"p":9},{"p":10}]}"#;
    let wire = crate::value::json::decode(text, &ty).unwrap();
    let value = from_wire(wire.clone().with_secrets([&"m".parse().unwrap()]), &ty);
    let expected = "object({d = set(string), m = map(number), n = list(bool), s = set(object({p = number}))})";
    assert_eq!(type_text(&value), expected);
    assert_eq!(untyped(value.clone()).public(), json!({"d": ["a"], "s": [{"p": 10}, {"p": 9}]}));
    assert!(to_view(value.get("s").clone()).is_identical(wire.get("s")));
    let back = to_wire(value, &ty).unwrap().unmarked();
    assert!(back.is_identical(&wire));
    assert_eq!(msgpack::encode(&back, &ty).unwrap(), msgpack::encode(&wire, &ty).unwrap());
}

#[test]
fn the_nulls_of_a_view_fit_their_neighbours() {
    let rules = Value::from(&json!([{"to": null}, {"to": ["a"]}, {"to": ["a", "b"]}]));
    let scope = [("set".to_owned(), Value::set(rules.items().unwrap().to_vec())), ("list".to_owned(), rules)].into();
    for text in ["tolist(set)", "tolist(list)", "true ? list : []", "distinct(list)"] {
        let value = Expression::parse(text).unwrap().evaluate(&scope).unwrap();
        assert_eq!(type_text(&value), "list(object({to = list(string)}))", "{text}");
    }
}

#[test]
fn a_tree_has_wider_limits_and_takes_none_of_the_shared_work() {
    let (text, work) = ("[for x in [n] : length(format(\"%9000000s\", x))]", Work::default());
    let (expression, scope) = (Expression::from_tree(tree(text)), [("n".to_owned(), "a".into())].into());
    assert_eq!(Vec::from_iter(expression.variables()), ["n"]);
    assert!(Expression::parse(text).unwrap().evaluate(&scope).unwrap_err().to_string().contains("4 MiB"));
    let long = Expression::from_tree(Node::Literal(Value::String("a".repeat(40 << 20))));
    assert!((0..2).all(|_| long.evaluate_within(&scope, &work).is_ok()) && !work.is_past_limit());
}

#[test]
fn internal_functions_are_out_of_reach_of_text() {
    let call = |name, arguments: Vec<Value>| {
        let arguments = arguments.into_iter().map(Node::Literal).collect();
        Node::Call { function: internal(name), arguments, expand_last: false }.constant().unwrap()
    };
    assert!(call("nonsensitive", vec![Value::from("a").secret()]).is_identical(&"a".into()));
    let hash = call("bcrypt", vec!["hunter2".into(), "4".into(), "00".repeat(16).as_str().into()]).to_text().unwrap();
    assert!(hash.starts_with("$2a$04$......................") && bcrypt::verify("hunter2", &hash).unwrap());
    assert!(Expression::parse("core::bcrypt(\"a\")").is_err());
}

#[test]
fn a_provider_function_is_read_only_for_a_caller_that_has_its_own() {
    static EXTERNAL: [Function; 1] = [Function::external("file", 1, 1)];
    let (body, source) = parse_body("a = provider::aws::arn_parse(x...)\n").unwrap();
    let (parsed, mut reader) = (&body.get_attribute("a").unwrap().value, Reader::new(&source));
    assert!(reader.node(parsed).is_err());
    reader.external = &EXTERNAL;
    let node = reader.node(parsed).unwrap();
    assert!(matches!(&node, Node::ProviderCall { provider, expand_last: true, .. } if provider == "aws"));
    assert!(node.constant().unwrap_err().to_string().contains("provider::aws::arn_parse"));
}
