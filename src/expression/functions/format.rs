//! `format` and `formatlist`.

use std::{num::NonZeroU64, sync::LazyLock};

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero, num_bigint::BigInt};
use regex::{Captures, Regex};
use unicode_segmentation::UnicodeSegmentation;

use super::{Arguments, Function, MANY, computing, json, tolerating};
use crate::{
    expression::{
        ExpressionError, Result,
        budget::{Budget, STEP_BYTES},
        convert,
        error::fail,
        marks::Influence,
        types,
    },
    value::{Type, Value},
};

pub const FUNCTIONS: &[Function] =
    &[computing("format", 1, MANY, format), tolerating("formatlist", 1, MANY, format_list)];

const MAX_DECIMALS: usize = 1000;
/// Of a fraction in OpenTofu.
const MANTISSA_BITS: u64 = 512;

/// Flags, width, precision, argument number and letter. It matches at every `%`.
static VERB: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"%([-+# 0]*)([0-9]+)?(?:\.([0-9]*))?(?:\[([1-9][0-9]*)\])?([a-zA-Z%]?)"));

fn format(args: &Arguments) -> Result<Value> {
    formatted(&args.text(0)?, &args.values[1..].iter().collect::<Vec<_>>(), args.budget)
}

fn format_list(args: &Arguments) -> Result<Value> {
    let (template, values) = (args.text(0)?, &args.values[1..]);
    let mut lengths = values.iter().filter_map(Value::items).map(<[Value]>::len);
    let length = lengths.next().unwrap_or(1);
    if lengths.any(|other| other != length) {
        return fail("the lists differ in length");
    }
    let has_unknown_part = values.iter().any(|value| value.items().is_none() && !value.is_known());
    let rows = (0..length).map(|row| {
        let cells: Vec<&Value> = values.iter().map(|value| value.items().map_or(value, |items| &items[row])).collect();
        args.budget.spend(template.len() + cells.len())?;
        let unknown = has_unknown_part || values.iter().filter_map(Value::items).any(|items| !items[row].is_known());
        Influence { secret: false, unknown }.on_typed(|| Type::String, || formatted(&template, &cells, args.budget))
    });
    rows.collect::<Result<_>>().map(|rows| types::list(Type::String, rows))
}

fn formatted(template: &str, values: &[&Value], budget: &Budget) -> Result<Value> {
    let verbs = VERB.as_ref().map_err(|error| ExpressionError::new(error.to_string()))?;
    let (mut out, mut copied, mut next, mut used) = (String::new(), 0, 1, 0);
    for found in verbs.captures_iter(template) {
        out += &template[copied..found.get_match().start()];
        copied = found.get_match().end();
        let text = if &found[0] == "%%" {
            "%".to_owned()
        } else {
            let position = amount(&found, 4).unwrap_or(next);
            let value = position.checked_sub(1).and_then(|index| values.get(index));
            let value = value.ok_or_else(|| ExpressionError::new("no value is left for a verb").quoting(&found[0]))?;
            (next, used) = (position + 1, used.max(position));
            let (flags, width, precision) = (&found[1], amount(&found, 2).unwrap_or(0), amount(&found, 3));
            budget.check_size(width)?;
            Verb { flags, width, precision, letter: &found[5] }.apply(value)?
        };
        budget.spend(2 * STEP_BYTES + text.len())?;
        out += &text;
        budget.check_size(out.len())?;
    }
    if used < values.len() {
        return fail("there are more values than the format uses");
    }
    Ok(Value::String(out + &template[copied..]))
}

fn amount(found: &Captures, group: usize) -> Option<usize> {
    found.get(group).map(|digits| if digits.is_empty() { 0 } else { digits.as_str().parse().unwrap_or(usize::MAX) })
}

struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    letter: &'a str,
}

impl Verb<'_> {
    fn apply(&self, value: &Value) -> Result<String> {
        let text = match (self.letter, value.bare()) {
            ("v", Value::String(text)) if !self.flags.contains('#') => text.clone(),
            ("v", Value::Number(_)) if !self.flags.contains('#') => general_number(&convert::decimal(value)?, None),
            ("v", _) => json::encode(value)?,
            ("t", _) => return Ok(convert::boolean(value)?.to_string()),
            ("s", _) => self.cut(convert::text(value)?),
            ("q", _) => json::encode(&Value::String(self.cut(convert::text(value)?)))?,
            ("b" | "d" | "o" | "x" | "X" | "e" | "E" | "f" | "g" | "G", _) => return self.number(value),
            _ => {
                return Err(
                    ExpressionError::new("a % starts no known verb (write %% for the sign)").quoting(self.letter)
                );
            }
        };
        Ok(self.padded(text, if self.flags.contains('0') { "0" } else { " " }))
    }

    fn cut(&self, text: String) -> String {
        match self.precision {
            Some(length @ 1..) => text.graphemes(true).take(length).collect(),
            _ => text,
        }
    }

    fn padded(&self, text: String, filler: &str) -> String {
        let padding = filler.repeat(self.width - text.graphemes(true).take(self.width).count());
        if self.flags.contains('-') { text + &padding } else { padding + &text }
    }

    fn number(&self, value: &Value) -> Result<String> {
        if self.precision.is_some_and(|precision| precision > MAX_DECIMALS) {
            return Err(ExpressionError::limit(format!("a precision passes the limit of {MAX_DECIMALS} digits")));
        }
        let number = convert::decimal(value)?;
        let (size, decimals) = (number.abs(), self.precision.unwrap_or(6));
        let (prefix, digits) = match self.letter {
            "f" => ("", in_binary(&size).with_scale_round(decimals as i64, RoundingMode::HalfEven).to_plain_string()),
            "e" | "E" => ("", scientific(&in_binary(&size), decimals + 1)),
            "g" | "G" => ("", compact(&size, self.precision)),
            _ if !size.is_integer() => return Err(convert::mismatch("a whole number", value)),
            _ if self.precision == Some(0) && size.is_zero() => return Ok(String::new()),
            _ => self.whole(&size),
        };
        let sign = ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or_default();
        let start = format!("{}{prefix}", if number.is_negative() { "-" } else { sign });
        let has_least_digits = self.precision.is_some() && "bdoxX".contains(self.letter);
        let zero_filled = self.flags.contains('0') && !self.flags.contains('-') && !has_least_digits;
        let zeros = if zero_filled { self.width.saturating_sub(start.len() + digits.len()) } else { 0 };
        let text = self.padded(start + &"0".repeat(zeros) + &digits, " ");
        Ok(if matches!(self.letter, "X" | "E" | "G") { text.to_uppercase() } else { text })
    }

    /// The prefix that `#` asks for, and the digits.
    fn whole(&self, size: &BigDecimal) -> (&'static str, String) {
        let (prefix, radix) = match self.letter {
            "b" => ("0b", 2),
            "o" => ("0", 8),
            "d" => ("", 10),
            _ => ("0x", 16),
        };
        let digits = size.with_scale(0).into_bigint_and_scale().0.to_str_radix(radix);
        (if self.flags.contains('#') { prefix } else { "" }, format!("{digits:0>0$}", self.precision.unwrap_or(0)))
    }
}

/// The binary fraction that OpenTofu has for a number. It decides a tie: 2.675 is a little less there, and rounds down.
fn in_binary(size: &BigDecimal) -> BigDecimal {
    let (digits, scale) = size.as_bigint_and_scale();
    let divisor = BigInt::from(10).pow(scale.unsigned_abs() as u32);
    let shift = (MANTISSA_BITS + divisor.bits()).saturating_sub(digits.bits());
    if size.is_integer() || shift == 0 {
        return size.clone();
    }
    let shifted = |bits: u64| (&*digits << bits) / &divisor;
    let shift = shift - (shifted(shift).bits() - MANTISSA_BITS);
    let mantissa = (shifted(shift + 1) + 1_u8) >> 1_u8;
    BigDecimal::new(mantissa * BigInt::from(5).pow(shift as u32), shift as i64)
}

/// A number rounded to so many digits, and the power of ten of the first.
fn significant(size: &BigDecimal, digits: usize) -> (BigDecimal, i64) {
    let digits = NonZeroU64::new(digits as u64).unwrap_or(NonZeroU64::MIN);
    let rounded = size.with_precision_round(digits, RoundingMode::HalfEven).normalized();
    let exponent = if rounded.is_zero() { 0 } else { rounded.digits() as i64 - 1 - rounded.fractional_digit_count() };
    (rounded, exponent)
}

fn scientific(size: &BigDecimal, digits: usize) -> String {
    let (rounded, exponent) = significant(size, digits);
    let mantissa = format!("{:0<digits$}", rounded.into_bigint_and_scale().0.to_string());
    let point = if digits > 1 { "." } else { "" };
    format!("{}{point}{}e{exponent:+03}", &mantissa[..1], &mantissa[1..])
}

/// Go's `%g`: plain digits, unless the number is very large or very small.
fn compact(size: &BigDecimal, precision: Option<usize>) -> String {
    let (rounded, exponent) = match precision {
        Some(digits) => significant(&in_binary(size), digits),
        None => significant(size, size.digits() as usize),
    };
    if (-4..precision.unwrap_or(6).max(1) as i64).contains(&exponent) {
        return rounded.to_plain_string();
    }
    scientific(&rounded, rounded.digits() as usize)
}

/// Go's `%g` for a number of either sign.
pub fn general_number(number: &BigDecimal, precision: Option<usize>) -> String {
    format!("{}{}", if number.is_negative() { "-" } else { "" }, compact(&number.abs(), precision))
}
