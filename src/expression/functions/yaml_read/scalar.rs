//! What a YAML scalar stands for.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use regex::Regex;
use serde_saphyr::granit_parser::ScalarStyle;

use crate::{
    expression::{ExpressionError, Result, functions::encoding::from_base64, types},
    value::{Number, Type, Value},
};

static TIMESTAMP: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let time = r"([Tt]| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,]\d+)?(Z|[-+](?:[01]\d|2[0-4]):[0-5]\d)?";
    Regex::new(&format!(r"^(?-u)(\d{{4}})-(\d\d?)-(\d\d?)(?:{time})?$"))
});

pub fn unsupported(tag: &str) -> ExpressionError {
    ExpressionError::new("a tag is not supported").quoting(tag)
}

/// A standard tag comes without its prefix. OpenTofu heeds one only where the text does not speak for itself.
pub fn scalar(text: &str, style: ScalarStyle, tag: Option<&str>) -> Result<Value> {
    let is_quoted = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
    let found = match tag {
        Some("str") => Some(text.into()),
        Some("binary") => from_base64(text).ok().map(|_| text.into()),
        None | Some("bool" | "int" | "float" | "null" | "timestamp") if is_quoted => Some(text.into()),
        None if style == ScalarStyle::Plain => Some(untagged(text)?),
        // A block is read like a plain scalar, and then made a string again.
        None => Some(types::convert(untagged(text)?, &Type::String)?),
        Some("bool") => evident(text)?,
        Some("int" | "float") => evident(text)?.or(evident(&text.replace('_', ""))?).or_else(|| whole(text, "0b", 2)),
        Some("null") => evident(text)?.or(Some(Value::Null)),
        Some("timestamp") => timestamp(text),
        Some(other) => return Err(unsupported(other)),
    };
    found.ok_or_else(|| ExpressionError::new("a value does not fit its tag").quoting(text))
}

fn untagged(text: &str) -> Result<Value> {
    Ok(evident(text)?.or_else(|| timestamp(text)).unwrap_or_else(|| text.into()))
}

/// A null, a bool or a number.
fn evident(text: &str) -> Result<Option<Value>> {
    let unfit = || ExpressionError::new("a number is out of range; put it in quotes if it is text").quoting(text);
    let is_in_base = |prefix, base| {
        text.strip_prefix(prefix).is_some_and(|digits| !digits.is_empty() && digits.chars().all(|c| c.is_digit(base)))
    };
    Ok(Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Value::Bool(false),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Value::Number(Number::Infinity),
        "-.inf" | "-.Inf" | "-.INF" => Value::Number(Number::NegativeInfinity),
        ".nan" | ".NaN" | ".NAN" => return Err(unfit()),
        _ if is_in_base("0x", 16) => whole(text, "0x", 16).ok_or_else(unfit)?,
        _ if is_in_base("0o", 8) => whole(text, "0o", 8).ok_or_else(unfit)?,
        _ if Number::is_decimal(text) => Value::Number(text.parse().map_err(|_| unfit())?),
        _ => return Ok(None),
    }))
}

fn whole(text: &str, prefix: &str, base: u32) -> Option<Value> {
    u64::from_str_radix(text.strip_prefix(prefix)?, base).ok().map(|number| Value::Number(number.into()))
}

/// Dates and times come out in RFC 3339 form, to the second.
fn timestamp(text: &str) -> Option<Value> {
    let found = TIMESTAMP.as_ref().ok()?.captures(text)?;
    let part = |group| found.get(group).map_or("", |part| part.as_str());
    let [month, day, hour, minute, second] = [2, 3, 5, 6, 7].map(|group| part(group).parse().unwrap_or(0));
    let time = DateTime::new(part(1).parse().ok()?, month, day, hour, minute, second, 0).ok()?;
    let zone = if matches!(part(8), "" | "+00:00" | "-00:00") { "Z" } else { part(8) };
    // A time has a zone if and only if it follows a T.
    (part(4).eq_ignore_ascii_case("t") != part(8).is_empty()).then(|| Value::String(format!("{time}{zone}")))
}
