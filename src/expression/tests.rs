//! Cases for the evaluator as a whole.

use serde_json::json;

use super::*;

const CANARY: &str = "hunter2";

fn scope() -> BTreeMap<String, Value> {
    let object = |entries: &[(&str, Value)]| entries.iter().map(|(key, item)| ((*key).into(), item.clone())).collect();
    let password = Value::from(CANARY).secret();
    let db = object(&[("name", "main".into()), ("id", Value::Unknown), ("password", password.clone())]);
    object(&[
        ("db", Value::Object(db)),
        ("login", Value::Map(object(&[("password", password.clone()), ("port", Value::from("7731").secret())]))),
        ("vault", Value::from(&json!({CANARY: [1, 2]})).secret()),
        ("site", Value::from(&json!({"region": "eu", "zones": ["a", "b"]}))),
        ("open", Value::set(vec!["a".into(), Value::Unknown])),
        ("s", password),
        ("u", Value::Unknown),
        ("su", Value::Unknown.secret()),
    ])
}

fn run(text: &str) -> Result<Value> {
    Expression::parse(text)?.evaluate(&scope())
}

/// A value with `?` for an unknown and `<...>` around a secret.
fn shown(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(" ");
    match value {
        Value::Unknown => "?".into(),
        Value::Dynamic(typed) => shown(&typed.1),
        Value::Secret(inner) => format!("<{}>", shown(inner)),
        Value::List(items) | Value::Set(items) => format!("[{}]", joined(items.iter().map(shown).collect())),
        Value::Map(entries) | Value::Object(entries) => {
            format!("{{{}}}", joined(entries.iter().map(|(key, item)| format!("{key}={}", shown(item))).collect()))
        }
        other => other.to_text().unwrap_or("null".into()),
    }
}

fn check(cases: &[(&str, &str)]) {
    let outcomes = cases.iter().map(|(text, expected)| {
        (text, expected, run(text).map_or_else(|error| error.to_string(), |value| shown(&value)))
    });
    let wrong: Vec<_> = outcomes.filter(|(_, expected, found)| *expected != found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

const TOFU_CASES: &str = include_str!("../../tests/expressions.txt");

#[test]
fn results_are_those_of_tofu() {
    let (mut text, mut wrong) = (String::new(), Vec::new());
    for line in TOFU_CASES.lines().filter(|line| !line.starts_with('#')) {
        let Some((last, expected)) = line.split_once(" ==> ") else {
            text += &format!("{line}\n");
            continue;
        };
        text += last;
        let parsed = Expression::parse(&format!("jsonencode(({text}\n))"));
        let found = parsed.map(|parsed| parsed.evaluate(&scope()).map_or("error".into(), |value| shown(&value)));
        if !found.as_ref().is_ok_and(|found| found == expected) {
            wrong.push(format!(
                "{text}\n  tofu: {expected}\n  here: {}",
                found.unwrap_or_else(|error| error.to_string())
            ));
        }
        text.clear();
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_function_is_documented_and_compared_with_tofu() {
    for name in functions::all().map(|function| function.name) {
        assert!(include_str!("../../docs/reference/expressions.md").contains(&format!("`{name}`")), "{name}");
        assert!(name == "sensitive" || TOFU_CASES.contains(&format!("{name}(")), "{name}");
    }
}

#[test]
fn variables_are_the_names_that_no_loop_binds() {
    let text = r#"[for k, v in a : {key = v[b], (c) = "%{ for x in x }${x}${d}%{ endfor }"} if upper(k) == e.f]"#;
    assert_eq!(Vec::from_iter(Expression::parse(text).unwrap().variables()), ["a", "b", "c", "d", "e", "x"]);
}

#[test]
fn text_is_read_as_a_yaml_block_brings_it() {
    check(&[
        (" 1 +\n  2 # sum\n", "3"),
        ("true\r\n  ? 1\r\n  : 2\r\n", "1"),
        ("<<EOT\n${site.region}\nEOT", "eu\n"),
        ("<<EOT\n${site.region}\nEOT\n", "eu\n"),
    ]);
}

#[test]
fn unknowns_spread_no_further_than_they_must() {
    check(&[
        ("db.name", "main"),
        ("[db.id.a[0], u[*].a, site.zones[u], u + 1, !u, \"a${u}\", upper(u), max(u...)]", "[? ? ? ? ? ? ? ?]"),
        ("[db == null, u == null, [u] == [1]]", "[false ? ?]"),
        ("[u && false, u || true, u && true]", "[false true ?]"),
        ("[u ? 1 : {}.a, true ? 1 : u]", "[? 1]"),
        ("[for x in [1, u] : x + 1]", "[2 ?]"),
        ("[[for x in u : 1], [for x in [1] : x if u], {for x in [1] : u => x}, {(u) = 1}]", "[? ? ? ?]"),
        ("[\"%{ if u }a%{ endif }\", \"%{ for x in u }a%{ endfor }\"]", "[? ?]"),
        ("[length([u]), length(open), [for x in open : 1], tolist(open), toset([u]), flatten([u])]", "[1 ? ? ? ? ?]"),
        ("merge({a = u}, {b = 1})", "{a=? b=1}"),
        ("[concat([u], [1]), keys({a = u}), lookup({a = 1}, \"a\", u), jsonencode([u])]", "[[? 1] [a] 1 ?]"),
        (
            "[coalesce(\"a\", u), coalesce(u, \"a\"), try(u, 1), try([u], 1), can(u), try(db.name, u)]",
            "[a ? ? ? ? main]",
        ),
        ("[[u] == [], {a = u} != {}, [1, u] == [2, u], [u] == [u], open == toset([\"a\"])]", "[false true false ? ?]"),
        ("[contains([u, 1], 1), contains([u], 1), contains([[u]], []), contains([1], u)]", "[true ? false ?]"),
        ("[anytrue([u, true]), anytrue([u, false]), alltrue([false, u]), alltrue([true, u])]", "[true ? false ?]"),
        ("[formatlist(\"%s\", [\"a\", u]), formatlist(\"%v\", {a = u}), formatlist(\"%s\", open)]", "[[a ?] [?] ?]"),
        ("[setproduct([\"a\", u], [1]), length(setproduct([\"a\", u], toset([1])))]", "[[[a 1] [? 1]] ?]"),
        ("[[s, u] == [], contains([s, u, 1], 1), formatlist(\"%s\", [s, u])]", "[<false> <true> <[hunter2 ?]>]"),
        ("[su, su.a, \"a${su}\", upper(su)]", "[<?> <?> <?> <?>]"),
    ]);
}

#[test]
fn what_is_computed_from_a_secret_is_secret() {
    check(&[
        (
            "[\"a${s}\", login.port + 1, -login.port, s == \"a\", [s] == [1]]",
            "[<ahunter2> <7732> <-7731> <false> <false>]",
        ),
        ("[s == \"a\" ? 1 : 2, s != \"a\" && false, s == \"a\" || true]", "[<2> <false> <true>]"),
        ("[(s == \"a\" ? 1 : null) == null, coalesce(s == \"a\" ? 1 : null, 2)]", "[<true> <2>]"),
        ("[{(s) = 1}, {hunter2 = 1}[s], vault.hunter2[0], vault.hunter2[*]]", "[<{hunter2=1}> <1> <1> <[1 2]>]"),
        ("[[for x in [1] : x if s == \"a\"], {for x in [1] : s => x}]", "[<[]> <{hunter2=1}>]"),
        ("[for k, v in vault : 1]", "<[1]>"),
        ("[\"%{ if s == \"a\" }a%{ endif }\", \"%{ for x in vault }a%{ endfor }\"]", "[<> <a>]"),
        (
            "[length(s), length(vault), keys(vault), contains([s], 1), max(vault[s]...)]",
            "[<7> <1> <[hunter2]> <false> <2>]",
        ),
        (
            "[zipmap([s], [1]), lookup({}, s, 1), length(flatten([vault[s]])), length(toset([s]))]",
            "[<{hunter2=1}> <1> <2> <1>]",
        ),
        (
            "[try(tonumber(s), 0), try(vault.a, 0), can(regex(\"^a\", s)), can(regex(\"^h\", s))]",
            "[<0> <0> <false> <true>]",
        ),
        ("[coalesce(substr(s, 0, 0), \"a\"), sensitive(1), length(true ? [s, \"a\"] : toset([]))]", "[<a> <1> <2>]"),
    ]);
}

#[test]
fn marks_stay_where_they_are_when_values_are_only_moved() {
    check(&[
        ("[db.name, db != null, true ? \"a\" : s, length(login), keys(login)]", "[main true a 2 [password port]]"),
        ("merge({a = s}, {b = 1})", "{a=<hunter2> b=1}"),
        (
            "[concat([s], [1]), values({a = s, b = 1}), flatten([[s], 1])]",
            "[[<hunter2> 1] [<hunter2> 1] [<hunter2> 1]]",
        ),
        ("[element([s, 1], 1), lookup(db, \"name\", s), coalesce(\"a\", s), try(login.user, \"b\")]", "[1 main a b]"),
        ("{for k, v in login : k => v}", "{password=<hunter2> port=<7731>}"),
        ("[zipmap([\"a\"], [s]), tolist([s, 1]), s == \"a\" ? 1 : null]", "[{a=<hunter2>} [<hunter2> 1] null]"),
    ]);
}

#[test]
fn no_error_quotes_a_secret() {
    let texts = [
        "site[s]",
        "site.zones[login.port]",
        "vault.hunter",
        "vault[\"hunter\"]",
        "[for k, v in vault : site[k]]",
        "{for x in [1, 2] : s => x}",
        "s + 1",
        "s ? 1 : 2",
        "[for x in [\"hunter2\"] : site[x] if x == s]",
        "[for x in [\"hunter2\"] : x == s ? site[x] : 1]",
        "[for x in [\"hunter2\"] : x == s && site[x]]",
        "[for x in [\"hunter2\"] : \"%{ if x == s }${site[x]}%{ endif }\"]",
        "try(site[s])",
        "(true ? [] : [vault])[*].hunter",
        "tolist([{(s) = 1}])[u].hunter",
    ];
    for text in texts {
        let message = run(text).unwrap_err().to_string();
        assert!(!message.contains(CANARY) && !message.contains("7731"), "{text}: {message}");
    }
}

/// Calls every function with every mix of awkward arguments, which also shows that none panics.
#[test]
fn no_function_lets_a_secret_out() {
    let pool = ["s", "[s]", "{a = s}", "vault", "login.port", "\"%s\"", "-1", "null"];
    let mut lists: Vec<Vec<&str>> = vec![vec![]];
    for length in 0..3 {
        let shorter = lists.iter().filter(|list| list.len() == length);
        lists.extend(shorter.flat_map(|list| pool.map(|next| [list, &[next][..]].concat())).collect::<Vec<_>>());
    }
    let scope = scope();
    for function in functions::all() {
        for list in lists.iter().filter(|list| (function.least..=function.most).contains(&list.len())) {
            let text = format!("{}({})", function.name, list.join(", "));
            let result = Expression::parse(&text).unwrap().evaluate(&scope);
            let visible = result.map_or_else(|error| error.to_string(), |value| format!("{value:?}"));
            assert!(!visible.to_lowercase().contains(CANARY) && !visible.contains("7731"), "{text}: {visible}");
        }
    }
}

#[test]
fn quotients_leave_no_error_in_a_whole_result() {
    check(&[
        ("distinct([for n in range(1, 200) : 1 / n * 100 * n])", "[100]"),
        ("distinct([for n in range(1, 200) : 7 / (1 / n) / n])", "[7]"),
        ("length(tostring(1 / 3))", "102"),
    ]);
}

#[test]
fn errors_say_what_to_change() {
    check(&[
        ("try(sit.region, 1)", "there is no input named sit; did you mean site?"),
        ("site.regoin", "site: no attribute named regoin; did you mean region?"),
        ("login[\"pasword\"]", "login: no key \"pasword\"; did you mean password?"),
        ("site.zones[2]", "site.zones: no element 2 in a list of 2"),
        ("\"a${site.zones}\"", "site.zones: expected a string, found a list"),
        ("jsonEncode(1)", "there is no function named jsonEncode; did you mean jsonencode?"),
        ("file(\"a\")", "file() is not available: expressions read no files; use a configMap or secret input"),
        ("nonsensitive(s)", "nonsensitive() is not available: what comes from a secret stays secret"),
        ("substr(\"a\")", "substr() takes 3 arguments"),
        ("max(1, site.region)", "max(): argument 2: expected a number, found a string: \"eu\""),
        ("1 / 0", "operator /: division by zero"),
        ("1 % 0", "operator %: division by zero"),
        (" ", "the expression is empty"),
        ("[1,\n  2 3]", "syntax error at line 2, column 5: expected `]`"),
        ("'a'", "syntax error at line 1, column 1: strings take double quotes"),
        ("${a}", "syntax error at line 1, column 1: ${...} works only inside double quotes, as in \"db-${site.name}\""),
        (
            "upper(1",
            "syntax error at line 1, column 8: the expression ends too soon; is a value, a quote or a bracket missing?",
        ),
    ]);
    for text in ["1) + (2", "\"a", "1 +", "\"${", "a b", "é€"] {
        assert!(run(text).unwrap_err().to_string().starts_with("syntax error at line 1"), "{text}");
    }
}

#[test]
fn deep_source_is_refused_and_what_is_allowed_fits_the_stack() {
    let nestings =
        [("(", ")"), ("[", "]"), ("{a=", "}"), ("-", ""), ("abs(", ")"), ("\"a${", "}\""), ("true?1:", ""), ("1+", "")];
    for (open, close) in nestings.into_iter().chain([("[for x in [1]:", "]"), ("u[", "]"), ("try(", ")")]) {
        let nested = |depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        assert!(run(&nested(60)).is_ok(), "{open}");
        assert!(run(&nested(4000)).unwrap_err().to_string().contains("at most"), "{open}");
        assert!(run(&open.repeat(60)).is_err(), "{open}");
    }
}

#[test]
fn nothing_catches_a_passed_limit() {
    let big = "format(\"%900000s\", \"\")";
    let doubled =
        |seed: &str, step: &str| (0..25).fold(seed.to_owned(), |inner, _| format!("[for x in [{inner}] : {step}][0]"));
    let aliases: String = (1..40).map(|n| format!(", &a{n} [*a{0}, *a{0}]", n - 1)).collect();
    let texts = [
        format!("\"{}\"", "a".repeat(70_000)),
        format!("u{}", "[*]".repeat(5000)),
        "format(\"%999999999s\", 1)".into(),
        "format(\"%.99999999999999999999f\", 1)".into(),
        "indent(1e15, \"a\")".into(),
        "[for a in range(999) : [for b in range(999) : [for c in range(999) : 1 if false]]]".into(),
        "setproduct(range(999), range(999), range(999))".into(),
        "regex(\"((a{999}){999}){999}\", \"a\")".into(),
        format!("join({big}, range(999))"),
        format!("replace({big}, \" \", {big})"),
        format!("replace({big}, \"/ /\", {big})"),
        format!("split(\"\", {big})"),
        format!("formatlist(\"%s%s\", range(999), {big})"),
        format!("jsondecode(\"{}{}\")", "[".repeat(5000), "]".repeat(5000)),
        format!("yamldecode(\"{}\")", "- ".repeat(200)),
        format!("yamldecode(\"[&a0 x{aliases}]\")"),
        doubled("\"abc\"", "\"${x}${x}\""),
        doubled("1", "[x, x]"),
        doubled("1", "[[[[[x]]]]]"),
        doubled("1", "(true ? null : [x, x])"),
        doubled("7", "x * x"),
    ];
    for text in texts {
        let message = run(&format!("try({text}, 1)")).map(drop).expect_err(&text).to_string();
        assert!(message.contains("limit"), "{text:.80}: {message}");
    }
    assert!(run("range(1e9)").unwrap_err().to_string().contains("limit"));
}
