//! Regular expressions, in the syntax that Terraform has from Go.

mod syntax;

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

/// Compiled patterns by their text and the alphabet that they are narrowed to, so that a loop compiles each once.
#[derive(Default)]
pub struct Patterns(RefCell<BTreeMap<Key, Rc<Pattern>>>);

type Key = (String, Option<String>);

struct Pattern {
    regex: Regex,
    /// Of each group. Go lets two have the same one.
    names: Vec<Option<String>>,
    written_bytes: usize,
}

/// The pattern, for searching that text.
fn compiled(pattern: &str, text: &str, budget: &Budget) -> Result<Rc<Pattern>> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(ExpressionError::limit(format!("the pattern passes the limit of {} KiB", MAX_PATTERN_BYTES >> 10)));
    }
    let key = (pattern.to_owned(), syntax::alphabet(pattern, text));
    if let Some(known) = budget.patterns.0.borrow().get(&key) {
        return Ok(known.clone());
    }
    budget.spend(COMPILE_BYTES)?;
    let invalid = || ExpressionError::new("not a valid regular expression").quoting(pattern);
    let (source, names) = syntax::translated(pattern, key.1.as_deref()).ok_or_else(invalid)?;
    let regex = RegexBuilder::new(&source).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => ExpressionError::limit("the pattern passes the limit on repetition".into()),
        _ => invalid(),
    })?;
    let compiled = Rc::new(Pattern { regex, names, written_bytes: pattern.len() });
    budget.patterns.0.borrow_mut().insert(key, compiled.clone());
    Ok(compiled)
}

impl Pattern {
    /// Each search is paid for first, and as if it read the rest of the text, because it may.
    fn each_match<'t>(
        &self,
        text: &'t str,
        budget: &Budget,
        mut visit: impl FnMut(Captures<'t>) -> Result<bool>,
    ) -> Result<()> {
        let (mut matches, mut position) = (self.regex.captures_iter(text), 0);
        budget.spend(text.len() * self.written_bytes / SEARCH_DISCOUNT)?;
        loop {
            budget.spend(STEP_BYTES + (text.len() - position) / SEARCH_DISCOUNT)?;
            let Some(found) = matches.next() else { return Ok(()) };
            position = found.get_match().end();
            if !visit(found)? {
                return Ok(());
            }
        }
    }

    /// Writes a replacement with its `$1`, `$name` and `${name}` filled in. The crate reads those a little differently.
    fn expand(&self, found: &Captures, mut replacement: &str, out: &mut String) {
        while let Some((before, after)) = replacement.split_once('$') {
            let (text, rest) = match reference(after) {
                Some((name, rest)) => (self.group(found, name).unwrap_or_default(), rest),
                None => ("$", after.strip_prefix('$').unwrap_or(after)),
            };
            out.extend([before, text]);
            replacement = rest;
        }
        *out += replacement;
    }

    fn group<'t>(&self, found: &Captures<'t>, name: &str) -> Option<&'t str> {
        let group = match name.parse::<usize>() {
            Ok(number) if name == "0" || !name.starts_with('0') => found.get(number),
            _ => (1..).zip(&self.names).filter(|it| it.1.as_deref() == Some(name)).find_map(|it| found.get(it.0)),
        };
        group.map(|group| group.as_str())
    }
}

/// The name that follows a `$`, and the text after it.
fn reference(text: &str) -> Option<(&str, &str)> {
    let (inside, end) = text.strip_prefix('{').map_or((text, ""), |inside| (inside, "}"));
    let rest = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    Some(&inside[..inside.len() - rest.len()]).filter(|name| !name.is_empty()).zip(rest.strip_prefix(end))
}

/// Up to so many matches, each as a string, a list of groups or an object of named groups, and their type.
fn matches(args: &Arguments, most: usize) -> Result<(Type, Vec<Value>)> {
    let text = args.text(1)?;
    let pattern = compiled(&args.text(0)?, &text, args.budget)?;
    let names: Vec<&str> = pattern.names.iter().flatten().map(String::as_str).collect();
    if !names.is_empty() && names.len() != pattern.names.len() {
        return fail("the pattern mixes named and unnamed groups");
    }
    let mut results = Vec::new();
    pattern.each_match(&text, args.budget, |found| {
        args.budget.spend(found.get_match().len() * found.len())?;
        let groups = (1..=pattern.names.len())
            .map(|number| found.get(number))
            .map(|group| group.map_or_else(|| annotated(Type::String, Value::Null), |group| group.as_str().into()));
        results.push(args.budget.admit(match pattern.names.len() {
            0 => found[0].into(),
            _ if names.is_empty() => Value::List(groups.collect()),
            _ => Value::Object(names.iter().map(|name| (*name).to_owned()).zip(groups).collect()),
        })?);
        Ok(results.len() < most)
    })?;
    let ty = match pattern.names.len() {
        0 => Type::String,
        count if names.is_empty() => Type::Tuple(vec![Type::String; count]),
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
    let pattern = compiled(pattern, &text, args.budget)?;
    pattern.each_match(&text, args.budget, |found| {
        let whole = found.get_match();
        args.budget.spend(replacement.len() + references * pattern.names.len())?;
        args.budget.check_size(out.len() + references * whole.len())?;
        out += &text[copied..whole.start()];
        pattern.expand(&found, &replacement, &mut out);
        copied = whole.end();
        Ok(true)
    })?;
    Ok(Value::String(out + &text[copied..]))
}
