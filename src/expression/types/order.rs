//! cty's equality, and its order for the elements of a set.

use std::fmt::Write;

use super::{annotation, type_of, untyped};
use crate::{
    expression::{functions::general_number, marks::is_pending},
    value::{Type, Value},
};

/// Any two nulls are equal, and otherwise the types must be. `None` if that depends on an unknown.
pub fn equal(a: &Value, b: &Value) -> Option<bool> {
    if differ(a, b) {
        return Some(false);
    }
    (a.is_known() && b.is_known()).then(|| a.is_null() || type_of(a) == type_of(b))
}

/// Whether the contents differ, whatever their unknowns turn out to be.
fn differ(a: &Value, b: &Value) -> bool {
    match (a.bare(), b.bare()) {
        (Value::Unknown, _) | (_, Value::Unknown) => false,
        (Value::List(_), Value::List(_)) if is_pending(a) || is_pending(b) => false,
        (Value::List(a), Value::List(b)) => a.len() != b.len() || a.iter().zip(b).any(|(a, b)| differ(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.0 != b.0 || differ(a.1, b.1))
        }
        (a, b) => a != b,
    }
}

/// Values of one type in a set's order, each once. Those that hold an unknown may turn out to differ, so they all stay.
pub fn ordered(mut items: Vec<Value>) -> Vec<Value> {
    items.sort_by_cached_key(|item| {
        let mut bytes = String::new();
        if item.items().is_some() || item.entries().is_some() {
            hash_bytes(item, &mut bytes);
        }
        // Numbers have only ten digits in the bytes, so equal bytes need the values too.
        (item.is_null(), item.is_unknown(), bytes, untyped(item.clone()))
    });
    items.dedup_by(|later, kept| {
        let same = !differ(later, kept) && kept.is_known() && later.is_known();
        if same && later.has_secret() {
            *kept = std::mem::take(kept).secret();
        }
        same
    });
    items
}

/// What cty hashes for a value, which it also sorts by.
fn hash_bytes(value: &Value, out: &mut String) {
    let is_collection = annotation(value).and_then(Type::element).is_some();
    let mut enclosed = |brackets: [char; 2], parts: &mut dyn Iterator<Item = (Option<&String>, &Value)>| {
        out.push(brackets[0]);
        for (key, item) in parts {
            if let Some(key) = key {
                quote(key, out);
                out.push(':');
            }
            hash_bytes(item, out);
            out.push(';');
        }
        out.push(brackets[1]);
    };
    match value.bare() {
        Value::List(items) => {
            enclosed(if is_collection { ['[', ']'] } else { ['<', '>'] }, &mut items.iter().map(|item| (None, item)))
        }
        Value::Object(entries) => enclosed(
            if is_collection { ['{', '}'] } else { ['<', '>'] },
            &mut entries.iter().map(|(key, item)| (is_collection.then_some(key), item)),
        ),
        Value::String(text) => quote(text, out),
        Value::Number(number) => {
            *out += &number.finite().map_or_else(|| number.to_string(), |it| general_number(it, Some(10)))
        }
        Value::Bool(flag) => out.push(if *flag { 'T' } else { 'F' }),
        Value::Null => out.push('~'),
        _ => out.push('?'),
    }
}

/// As Go's `%q`.
fn quote(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        let named = "\"\\\x07\x08\x0c\n\r\t\x0b".find(c).map(|at| char::from(b"\"\\abfnrtv"[at]));
        let is_invisible = matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}');
        // Writing to a string cannot fail.
        let _ = match named {
            Some(name) => write!(out, "\\{name}"),
            None if c.is_ascii_control() => write!(out, "\\x{:02x}", u32::from(c)),
            None if c.is_control() || is_invisible || c != ' ' && c.is_whitespace() => {
                write!(out, "\\u{:04x}", u32::from(c))
            }
            None => out.write_char(c),
        };
    }
    out.push('"');
}
