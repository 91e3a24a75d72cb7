//! Regular expressions, in the syntax that Terraform has from Go.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use regex::{Captures, Regex, RegexBuilder};

use super::{Arguments, Function, computing};
use crate::{
    expression::{
        ExpressionError, Result,
        budget::{Budget, STEP_BYTES},
        error::fail,
        types::{self, annotated},
    },
    value::{Type, Value},
};

pub const FUNCTIONS: &[Function] = &[
    computing("regex", 2, 2, first_match),
    computing("regexall", 2, 2, all_matches),
    computing("replace", 3, 3, replace),
];

const MAX_PATTERN_BYTES: usize = 4 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// What compiling a pattern costs, whatever its size.
const COMPILE_BYTES: usize = 128 << 10;
/// Searching so many bytes costs as much as making one.
const SEARCH_DISCOUNT: usize = 16;

/// Compiled patterns by their text, so that a loop compiles each once.
#[derive(Default)]
pub struct Patterns(RefCell<BTreeMap<String, Rc<Regex>>>);

fn compiled(pattern: &str, budget: &Budget) -> Result<Rc<Regex>> {
    if let Some(known) = budget.patterns.0.borrow().get(pattern) {
        return Ok(known.clone());
    }
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(ExpressionError::limit(format!("the pattern passes the limit of {} KiB", MAX_PATTERN_BYTES >> 10)));
    }
    budget.spend(COMPILE_BYTES)?;
    let built = RegexBuilder::new(&translated(pattern)).size_limit(MAX_COMPILED_BYTES).build();
    let regex = Rc::new(built.map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => ExpressionError::limit("the pattern passes the limit on repetition".into()),
        _ => ExpressionError::new("not a valid regular expression").quoting(pattern),
    })?);
    budget.patterns.0.borrow_mut().insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

/// Go's classes are ASCII only, and it reads as plain text some things that are syntax to the regex crate.
fn translated(pattern: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let length = token_length(rest, in_class).unwrap_or(first.len_utf8());
        let (token, after) = rest.split_at(length);
        match token {
            r"\d" => out += "[0-9]",
            r"\D" => out += "[^0-9]",
            r"\w" => out += "[[:word:]]",
            r"\W" => out += "[[:^word:]]",
            r"\s" => out += r"[\t\n\f\r ]",
            r"\S" => out += r"[^\t\n\f\r ]",
            r"\b" | r"\B" => out += &format!("(?-u:{token})"),
            r"\<" | r"\>" => out += &token[1..],
            "{" => out += r"\{",
            "[" | "&" | "~" if in_class => out += &regex::escape(token),
            _ if token.starts_with(r"\Q") => out += &regex::escape(token[2..].trim_end_matches(r"\E")),
            _ => {
                in_class = if in_class { token != "]" } else { first == '[' };
                out += token;
            }
        }
        rest = after;
    }
    out
}

/// The length of the token that starts the text, where that is more than one character.
fn token_length(text: &str, in_class: bool) -> Option<usize> {
    let through = |end: &str| text.find(end).map(|at| at + end.len());
    match text.as_bytes() {
        [b'\\', b'Q', ..] => through(r"\E").or(Some(text.len())),
        [b'\\', b'p' | b'P' | b'x', b'{', ..] => through("}"),
        [b'\\', ..] => text[1..].chars().next().map(|escaped| 1 + escaped.len_utf8()),
        [b'[', b':', ..] if in_class => through(":]"),
        [b'[', ..] if !in_class => {
            ["[^]", "[]"].iter().find(|start| text.starts_with(**start)).map(|start| start.len())
        }
        [b'{', b'0'..=b'9', ..] => {
            through("}").filter(|end| text[1..end - 1].bytes().all(|byte| byte.is_ascii_digit() || byte == b','))
        }
        _ => None,
    }
}

/// Each search is paid for first, and as if it read the rest of the text, because it may.
fn each_match<'t>(
    regex: &Regex,
    text: &'t str,
    budget: &Budget,
    mut visit: impl FnMut(Captures<'t>) -> Result<bool>,
) -> Result<()> {
    let (mut matches, mut position) = (regex.captures_iter(text), 0);
    budget.spend(text.len() * regex.as_str().len() / SEARCH_DISCOUNT)?;
    loop {
        budget.spend(STEP_BYTES + (text.len() - position) / SEARCH_DISCOUNT)?;
        let Some(found) = matches.next() else { return Ok(()) };
        position = found.get_match().end();
        if !visit(found)? {
            return Ok(());
        }
    }
}

/// Up to so many matches, each as a string, a list of groups or an object of named groups, and their type.
fn matches(args: &Arguments, most: usize) -> Result<(Type, Vec<Value>)> {
    let (regex, text) = (compiled(&args.text(0)?, args.budget)?, args.text(1)?);
    let names: Vec<&str> = regex.capture_names().flatten().collect();
    if !names.is_empty() && names.len() + 1 != regex.captures_len() {
        return fail("the pattern mixes named and unnamed groups");
    }
    let mut results = Vec::new();
    each_match(&regex, &text, args.budget, |found| {
        args.budget.spend(found.get_match().len() * found.len())?;
        let groups = found
            .iter()
            .skip(1)
            .map(|group| group.map_or_else(|| annotated(Type::String, Value::Null), |group| group.as_str().into()));
        results.push(args.budget.admit(match found.len() {
            1 => found[0].into(),
            _ if names.is_empty() => Value::List(groups.collect()),
            _ => Value::Object(names.iter().map(|name| (*name).to_owned()).zip(groups).collect()),
        })?);
        Ok(results.len() < most)
    })?;
    let ty = match regex.captures_len() {
        1 => Type::String,
        count if names.is_empty() => Type::Tuple(vec![Type::String; count - 1]),
        _ => Type::Object(names.iter().map(|name| ((*name).to_owned(), Type::String)).collect()),
    };
    Ok((ty, results))
}

fn first_match(args: &Arguments) -> Result<Value> {
    matches(args, 1)?.1.pop().ok_or_else(|| ExpressionError::new("the pattern matches nothing in the string"))
}

fn all_matches(args: &Arguments) -> Result<Value> {
    matches(args, usize::MAX).map(|(ty, all)| types::list(ty, all))
}

fn replace(args: &Arguments) -> Result<Value> {
    let (text, search, replacement) = (args.text(0)?, args.text(1)?, args.text(2)?);
    let Some(pattern) = search.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) else {
        args.budget.check_size(text.matches(&search).count().saturating_mul(replacement.len()))?;
        return Ok(Value::String(text.replace(&search, &replacement)));
    };
    let (mut out, mut copied) = (String::new(), 0);
    let references = replacement.matches('$').count();
    each_match(&*compiled(pattern, args.budget)?, &text, args.budget, |found| {
        let whole = found.get_match();
        args.budget.spend(replacement.len())?;
        args.budget.check_size(out.len() + references * whole.len())?;
        out += &text[copied..whole.start()];
        found.expand(&replacement, &mut out);
        copied = whole.end();
        Ok(true)
    })?;
    Ok(Value::String(out + &text[copied..]))
}
