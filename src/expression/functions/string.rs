//! Functions of strings. Positions and lengths count characters as a reader sees them.

use std::collections::BTreeSet;

use unicode_segmentation::UnicodeSegmentation;

use super::{Arguments, Function, MANY, computing, list_of, texts};
use crate::{
    expression::{Result, budget::VALUE_BYTES},
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    computing("basename", 1, 1, |args| edit(args, basename)),
    computing("chomp", 1, 1, |args| edit(args, |text| text.trim_end_matches(['\r', '\n']).to_owned())),
    computing("dirname", 1, 1, |args| edit(args, dirname)),
    computing("endswith", 2, 2, |args| Ok(Value::Bool(args.text(0)?.ends_with(&args.text(1)?)))),
    computing("indent", 2, 2, indent),
    computing("join", 2, MANY, join),
    computing("lower", 1, 1, |args| edit(args, |text| text.chars().map(lower).collect())),
    computing("split", 2, 2, split),
    computing("startswith", 2, 2, |args| Ok(Value::Bool(args.text(0)?.starts_with(&args.text(1)?)))),
    computing("strcontains", 2, 2, |args| Ok(Value::Bool(args.text(0)?.contains(&args.text(1)?)))),
    computing("strrev", 1, 1, |args| edit(args, |text| text.graphemes(true).rev().collect())),
    computing("substr", 3, 3, substr),
    computing("title", 1, 1, |args| edit(args, title)),
    computing("trim", 2, 2, trim),
    computing("trimprefix", 2, 2, |args| strip(args, |text, prefix| text.strip_prefix(prefix))),
    computing("trimspace", 1, 1, |args| edit(args, |text| text.trim().to_owned())),
    computing("trimsuffix", 2, 2, |args| strip(args, |text, suffix| text.strip_suffix(suffix))),
    computing("upper", 1, 1, |args| edit(args, |text| text.chars().map(upper).collect())),
];

fn edit(args: &Arguments, change: fn(&str) -> String) -> Result<Value> {
    Ok(Value::String(change(&args.text(0)?)))
}

fn strip(args: &Arguments, without: for<'a> fn(&'a str, &str) -> Option<&'a str>) -> Result<Value> {
    let text = args.text(0)?;
    Ok(without(&text, &args.text(1)?).unwrap_or(&text).into())
}

/// Terraform maps one letter to one letter, so ß stays.
fn upper(letter: char) -> char {
    let mut capitals = letter.to_uppercase();
    match (capitals.next(), capitals.next()) {
        (Some(capital), None) => capital,
        // Greek letters with an iota below have a single capital too.
        _ => match letter {
            'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(letter, 8),
            'ᾳ' | 'ῃ' | 'ῳ' => shifted(letter, 9),
            _ => letter,
        },
    }
}

fn shifted(letter: char, by: u32) -> char {
    char::from_u32(u32::from(letter) + by).unwrap_or(letter)
}

/// The form of a letter at the start of a word, which for digraphs and for Georgian is not its capital.
fn initial(letter: char) -> char {
    match upper(letter) {
        digraph @ ('Ǆ' | 'Ǉ' | 'Ǌ' | 'Ǳ') => shifted(digraph, 1),
        _ if ('ა'..='ჿ').contains(&letter) => letter,
        capital => capital,
    }
}

fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn title(text: &str) -> String {
    let separates = |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    let previous = std::iter::once(' ').chain(text.chars());
    text.chars()
        .zip(previous)
        .map(|(letter, before)| if separates(before) { initial(letter) } else { letter })
        .collect()
}

fn trim(args: &Arguments) -> Result<Value> {
    let unwanted: BTreeSet<char> = args.text(1)?.chars().collect();
    Ok(args.text(0)?.trim_matches(|c| unwanted.contains(&c)).into())
}

fn indent(args: &Arguments) -> Result<Value> {
    let (width, text) = (args.size(0)?, args.text(1)?);
    args.budget.check_size(width.saturating_mul(text.split('\n').count()))?;
    Ok(Value::String(text.replace('\n', &format!("\n{}", " ".repeat(width)))))
}

fn join(args: &Arguments) -> Result<Value> {
    let (separator, parts) = (args.text(0)?, args.read_from(1, texts)?.concat());
    args.budget.check_size(separator.len().saturating_mul(parts.len()))?;
    Ok(Value::String(parts.join(&separator)))
}

fn split(args: &Arguments) -> Result<Value> {
    let (separator, text) = (args.text(0)?, args.text(1)?);
    args.budget.check_size(text.matches(&separator).count() * VALUE_BYTES)?;
    Ok(if separator.is_empty() { list_of(text.chars()) } else { list_of(text.split(&separator)) })
}

fn substr(args: &Arguments) -> Result<Value> {
    let (text, offset, length) = (args.text(0)?, args.integer(1)?, args.integer(2)?);
    let from_end = || text.graphemes(true).count().saturating_sub(offset.unsigned_abs() as usize);
    let start = usize::try_from(offset).unwrap_or_else(|_| from_end());
    // From a negative offset, OpenTofu takes a length of zero for all the rest.
    let length = usize::try_from(length).ok().filter(|length| *length > 0 || offset >= 0);
    Ok(Value::String(text.graphemes(true).skip(start).take(length.unwrap_or(usize::MAX)).collect()))
}

fn basename(path: &str) -> String {
    let last = path.split('/').rfind(|part| !part.is_empty());
    last.unwrap_or(if path.is_empty() { "." } else { "/" }).to_owned()
}

/// All before the last slash, with `.` and `..` resolved.
fn dirname(path: &str) -> String {
    let rooted = path.starts_with('/');
    let mut kept = Vec::new();
    for part in path.rsplit_once('/').map_or("", |(folder, _)| folder).split('/') {
        match part {
            ".." if kept.last().is_some_and(|last| *last != "..") => drop(kept.pop()),
            ".." if rooted => {}
            "" | "." => {}
            _ => kept.push(part),
        }
    }
    match kept.join("/") {
        joined if rooted => format!("/{joined}"),
        joined if joined.is_empty() => ".".to_owned(),
        joined => joined,
    }
}
