//! What a scalar without quotes means.
//!
//! It becomes a number or a bool only if that prints as the same text, so a string field never gets
//! anything but what was typed. `1.10`, `0644` and `on` stay text until a schema says otherwise.

use serde_json::Value as Json;

use crate::value::Value;

pub fn plain(text: &str) -> Json {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "true" => true.into(),
        "false" => false.into(),
        _ => exact_number(text).unwrap_or_else(|| text.into()),
    }
}

fn exact_number(text: &str) -> Option<Json> {
    let number = text.starts_with(|c: char| c.is_ascii_digit() || c == '-').then(|| text.parse().ok())??;
    let number = Json::Number(number);
    let printed = number.to_string();
    (printed == text && Value::from(&number).to_text()? == text).then_some(number)
}

/// Whether YAML 1.1, which kubectl reads, might see a number or a bool in this text.
pub fn is_doubtful(text: &str) -> bool {
    flag(text).is_some() || looks_numeric(text)
}

pub fn flag(text: &str) -> Option<bool> {
    match text {
        "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

/// The decimal text of a number. `None` if a leading zero makes it octal to some readers and decimal to others.
pub fn decimal(text: &str) -> Option<String> {
    let text = radix_integer(text).map_or_else(|| text.replace('_', ""), |integer| integer.to_string());
    let digits = text.trim_start_matches(['-', '+']);
    let is_octal = digits.starts_with('0') && u128::from_str_radix(digits, 8).is_ok_and(|octal| octal > 7);
    (!is_octal).then_some(text)
}

fn looks_numeric(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+']);
    digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && (digits.replace('_', "").parse::<f64>().is_ok() || radix_integer(text).is_some())
}

fn radix_integer(text: &str) -> Option<i64> {
    let (prefix, digits) = text.split_at_checked(2)?;
    let (_, radix) = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(known, _)| *known == prefix)?;
    i64::from_str_radix(&digits.replace('_', ""), radix).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_prints_the_same_stops_being_text() {
        let typed =
            [("12", json!(12)), ("-0.25", json!(-0.25)), ("9007199254740993", json!(9_007_199_254_740_993_u64))];
        for (text, expected) in typed {
            assert_eq!(plain(text), expected);
        }
        for text in ["1.10", "1.0", "0644", "1e3", "-0", "+1", "0x1F", "1_000", "on", "True", "0.1000000000000000001"] {
            assert_eq!((plain(text), is_doubtful(text)), (json!(text), true));
        }
        for text in ["1.2.3", "10.0.0.0/8", "2026-01-02", "12:30", "only", "-", ".", "inf"] {
            assert_eq!((plain(text), is_doubtful(text)), (json!(text), false));
        }
    }
}
