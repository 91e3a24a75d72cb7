//! The line that an error points at, from a file of any type.
//!
//! Any text in a file may be a secret, also in a comment, under a misspelt key or in broken syntax. So an excerpt is
//! one line, built up from what is known to be safe: a key, and its value only if the caller vouches for the field.

use std::{ops::Range, sync::LazyLock};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use regex::{Match, Regex};

use super::terminal::harmless;
use crate::{
    schema::{Block, names},
    source::{Location, SourceError},
    status::{Problem, clipped},
    value::{Path, Step},
};

const HIDDEN: &str = "…";
const MAX_VALUE: usize = 100;
const MAX_KEY: usize = 64;
/// How much of a line is looked at. One line of JSON may be the whole file, and the place of all its errors.
const MAX_LINE: usize = 1024;
/// How many lines above broken syntax are searched for a sign of a secret.
const NEAR: usize = 3;
/// Part of the name of a field that is meant for secrets, as in `sensitiveContent`.
const SECRET_NAME: &str = "sensitive";
/// Fields that mean the same for every provider and hold no secret.
const OPEN_FIELDS: [&str; 6] =
    ["apiVersion", "kind", "metadata.name", "metadata.namespace", "spec.lifecycle.", "spec.providerConfigRef."];

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#""[A-Za-z_][\w-]*":\s*|[A-Za-z_][\w-]*(?::\s+|:$|\s+=\s+)"#));
static BLOCK_HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s*(\w{1,32}(?: +"[\w.-]{1,99}")*) *\{"#));
static SCALAR: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|[\w./+-]+)"#));
// A Unicode word boundary would send the whole file through the slowest of the regex engines.
static SECRET_KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)kind\W+secret(?-u:\b)|stringData"#));
static SECRET_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)passw|secret|sensitive|token|key|credential|private|content|value|(?-u:\bdata\b)"));
static TEXT_OPENER: LazyLock<Regex> = LazyLock::new(|| pattern(r"[|>][-+\d]*\s*(#.*)?$|<<-?\w"));

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exposure {
    Nothing,
    Key,
    Value,
}

/// The lines of a location's file, and the index of its own.
fn locate(location: &Location) -> Option<(&[String], usize)> {
    let at = location.line?.checked_sub(1)?;
    let lines = location.file.lines();
    (at < lines.len()).then_some((lines, at))
}

/// `block` is the resource's schema. A provider config has none here, because providers leave credentials unflagged.
pub fn of_problem(location: &Location, problem: &Problem, block: Option<&Block>) -> Option<String> {
    if problem.field.is_empty() {
        return None;
    }
    let (lines, at) = locate(location)?;
    let exposure = match exposure(&problem.field, block) {
        // A field that the schema does not flag may hold a secret all the same.
        Exposure::Value if problem.involves_secret() || problem.field.contains(SECRET_NAME) => Exposure::Key,
        exposure => exposure,
    };
    let level = if problem.is_error() { Level::ERROR } else { Level::WARNING };
    Some(draw(level, at, safe_line(&lines[at], &problem.field, exposure)?))
}

pub fn of_error(error: &SourceError) -> Option<String> {
    let (lines, at) = locate(&error.location).filter(|(lines, at)| !may_be_secret(lines, *at))?;
    Some(draw(Level::ERROR, at, safe_line(&lines[at], &error.field, exposure(&error.field, None))?))
}

/// For a line of unknown meaning: whether it is too long to tell, in a Secret, near what sounds like one, or perhaps
/// inside a text.
fn may_be_secret(lines: &[String], at: usize) -> bool {
    let is_inside = |line: &&String| !line.starts_with("---");
    let above = || lines[..at].iter().rev().take_while(is_inside);
    let opens_text = |line: &String| {
        TEXT_OPENER.is_match(line) || ['"', '\''].iter().any(|quote| line.matches(*quote).count() % 2 == 1)
    };
    lines[at].len() > MAX_LINE
        || above().chain(lines[at..].iter().take_while(is_inside)).any(|line| SECRET_KIND.is_match(line))
        || above().take(NEAR).chain([&lines[at]]).any(|line| SECRET_WORD.is_match(line))
        || above().filter(|line| !line.trim_start().starts_with('#')).any(opens_text)
}

fn exposure(field: &str, block: Option<&Block>) -> Exposure {
    if OPEN_FIELDS.iter().any(|open| field == *open || open.ends_with('.') && field.starts_with(open)) {
        return Exposure::Value;
    }
    let path: Path = field.parse().unwrap_or_default();
    let inner = match Vec::from_iter(path.iter().take(3).map(Step::text))[..] {
        [Some("spec"), Some("forProvider"), _] => Path(path[2..].to_vec()),
        [Some("spec"), Some("expressions"), Some(target)] => target.parse().unwrap_or_default(),
        _ => return Exposure::Key,
    };
    let Some(block) = block else { return Exposure::Key };
    let known = (1..=inner.len()).rev().find_map(|end| Some((end, block.wire_path(&inner[..end]).ok()?.1)));
    match known {
        Some((_, fields)) if fields.iter().any(|field| field.sensitive || field.write_only) => Exposure::Nothing,
        // Text in the place of a block may spell out the block's secrets.
        Some((end, fields)) if end == inner.len() && fields.last().is_some_and(|it| it.nested().is_none()) => {
            Exposure::Value
        }
        _ => Exposure::Key,
    }
}

/// What may be shown of a line, and the part to point at.
fn safe_line(line: &str, field: &str, exposure: Exposure) -> Option<(String, Range<usize>)> {
    if exposure == Exposure::Nothing {
        return None;
    }
    let is_whole = line.len() <= MAX_LINE;
    let line = line[..line.floor_char_boundary(MAX_LINE)].trim_end();
    let indent = line.len() - line.trim_start_matches([' ', '\t', '-']).len();
    let name = field.parse::<Path>().ok().and_then(|path| Some(path.last()?.text()?.to_owned())).unwrap_or_default();
    let keys = Vec::from_iter(KEY.find_iter(line).filter(|key| word(key).len() <= MAX_KEY));
    let named = Vec::from_iter(keys.iter().copied().filter(|key| word(key) == name || names::camel(word(key)) == name));
    let leading = keys.first().copied().filter(|key| key.start() == indent);
    let Some(key) = named.first().copied().or(leading) else {
        let header = BLOCK_HEADER.captures(line)?;
        return Some((header[0].to_owned(), header.get(1)?.range()));
    };
    let is_leading = key.start() == indent;
    let rest = &line[key.end()..];
    let is_open = exposure == Exposure::Value && is_whole && is_leading && named.len() == 1;
    let value = if is_open { SCALAR.find(rest).map_or("", |value| value.as_str()) } else { "" };
    let tail = match &rest[value.len()..] {
        punctuation @ ("" | "," | "{" | "[") => punctuation.to_owned(),
        _ if value.is_empty() => HIDDEN.to_owned(),
        _ => format!(" {HIDDEN}"),
    };
    let lead = if is_leading { line[..indent].replace('\t', "  ") } else { format!("{HIDDEN} ") };
    let pointed = harmless(&format!("{}{}", key.as_str(), clipped(value, MAX_VALUE)));
    Some((format!("{lead}{pointed}{tail}"), lead.len()..lead.len() + pointed.trim_end().len()))
}

/// A key without its quotes and its separator.
fn word<'a>(key: &Match<'a>) -> &'a str {
    key.as_str().trim_matches(|c: char| c.is_whitespace() || "\":=".contains(c))
}

fn draw(level: Level, at: usize, (line, span): (String, Range<usize>)) -> String {
    let snippet = Snippet::source(line).line_start(at + 1).annotation(AnnotationKind::Primary.span(span));
    Renderer::styled().render(&[Group::with_level(level).element(snippet)])
}

#[cfg(test)]
mod tests {
    use super::{Exposure::*, *};

    #[test]
    fn a_line_keeps_only_what_is_known_to_be_safe() {
        for (line, field, exposure, expected) in [
            ("  length: abc", "a.length", Value, Some("  length: abc")),
            ("  length: abc # was hunter2", "a.length", Value, Some("  length: abc …")),
            ("  min_upper = \"é\"", "a.minUpper", Value, Some("  min_upper = \"é\"")),
            ("\t\"length\": 3,", "a.length", Value, Some("  \"length\": 3,")),
            ("- name: a, b: {name: hunter2}", "b.name", Value, Some("- name: …")),
            ("a: {password: hunter2, length: x}", "a.length", Value, Some("… length: …")),
            ("tags: {a: hunter2}", "tags", Value, Some("tags: …")),
            ("password: hunter2", "length", Value, Some("password: …")),
            ("pasword: hunter2", "pasword", Key, Some("pasword: …")),
            ("password: hunter2", "password", Nothing, None),
            ("module \"a\" { b = \"hunter2\" }", "", Key, Some("module \"a\" {")),
            ("aHVudGVyMg==", "", Key, None),
            ("- \"hunter2: x\"", "a[0]", Key, None),
            ("user:hunter2", "", Key, None),
        ] {
            assert_eq!(safe_line(line, field, exposure).map(|(text, _)| text).as_deref(), expected, "{line}");
        }
    }

    #[test]
    fn only_the_start_of_a_long_line_is_looked_at() {
        let shown = |line: String| safe_line(&line, "a.length", Value).map(|(text, _)| text);
        let padding = "é".repeat(MAX_LINE);
        assert_eq!(shown(format!("length: hunter2, b: {padding}, c: {{length: 1}}")).as_deref(), Some("length: …"));
        assert_eq!(shown(format!(r#"{{"b": "{padding}", "length": 1}}"#)), None);
        assert_eq!(shown(format!("{}: 1", "x".repeat(MAX_KEY + 1))), None);
        assert!(may_be_secret(&[format!("a: {padding}")], 0));
    }

    #[test]
    fn broken_syntax_in_or_near_a_secret_is_not_shown() {
        for (text, at, expected) in [
            ("a: 1\n b: 2", 1, false),
            ("kind: Secret\n---\na: 1\n b: 2", 3, false),
            ("a: 1\n b: 2\nkind: Secret", 1, true),
            ("password: a\n b: 2", 1, true),
            ("a: |\n  1\n  2\n  3\n  4\n b: 2", 5, true),
            ("a: \"open\n b: 2", 1, true),
            ("a = <<EOT\nb = 2", 1, true),
        ] {
            assert_eq!(may_be_secret(&Vec::from_iter(text.lines().map(str::to_owned)), at), expected, "{text}");
        }
    }
}
