//! Functions of RFC 3339 timestamps and of Go's durations.

use std::sync::LazyLock;

use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::{SignedDuration, civil::DateTime};
use regex::Regex;

use super::{Arguments, Function, computing};
use crate::{
    expression::{ExpressionError, Result, error::fail},
    value::{Number, Value},
};

pub const FUNCTIONS: &[Function] =
    &[computing("formatdate", 2, 2, format_date), computing("timeadd", 2, 2, add), computing("timecmp", 2, 2, compare)];

static TIMESTAMP: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r"^(?-u)(\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d)(?:\.(\d+))?(?:Z|([-+])([01]\d|2[0-3]):([0-5]\d))$")
});

const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

struct Moment {
    local: DateTime,
    minutes_east: i64,
}

impl Moment {
    fn read(args: &Arguments, index: usize) -> Result<Self> {
        let text = args.text(index)?;
        Self::parse(&text)
            .ok_or_else(|| ExpressionError::new("not a timestamp such as 2026-01-31T09:00:00Z").quoting(&text))
    }

    fn parse(text: &str) -> Option<Self> {
        let found = TIMESTAMP.as_ref().ok()?.captures(text)?;
        let part = |group| found.get(group).map_or("0", |part| part.as_str());
        let local = format!("{}.{:.9}", part(1), part(2)).parse().ok()?;
        let minutes = part(4).parse::<i64>().ok()? * 60 + part(5).parse::<i64>().ok()?;
        Some(Self { local, minutes_east: if part(3) == "-" { -minutes } else { minutes } })
    }

    fn offset(&self, separator: &str) -> String {
        let (sign, minutes) = (if self.minutes_east < 0 { '-' } else { '+' }, self.minutes_east.abs());
        format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60)
    }

    /// What a run of one letter stands for in a format.
    fn field(&self, letters: &str) -> Option<String> {
        let pattern = match letters {
            "Z" if self.minutes_east == 0 => "Z",
            "ZZZ" if self.minutes_east == 0 => "UTC",
            "Z" | "ZZZZZ" => return Some(self.offset(":")),
            "ZZZ" | "ZZZZ" => return Some(self.offset("")),
            "YY" => return Some(format!("{:02}", self.local.year() % 100)),
            "YYYY" => "%Y",
            "M" => "%-m",
            "MM" => "%m",
            "MMM" => "%b",
            "MMMM" => "%B",
            "D" => "%-d",
            "DD" => "%d",
            "EEE" => "%a",
            "EEEE" => "%A",
            "h" => "%-H",
            "hh" => "%H",
            "H" => "%-I",
            "HH" => "%I",
            "AA" => "%p",
            "aa" => "%P",
            "m" => "%-M",
            "mm" => "%M",
            "s" => "%-S",
            "ss" => "%S",
            _ => return None,
        };
        Some(self.local.strftime(pattern).to_string())
    }

    fn formatted(&self, mut format: &str) -> Result<Value> {
        let mut out = String::new();
        while let Some(first) = format.chars().next() {
            let after = &format[first.len_utf8()..];
            format = match first {
                '\'' if after.starts_with('\'') => {
                    out.push('\'');
                    &after[1..]
                }
                '\'' => unquote(after, &mut out)?,
                _ if first.is_ascii_alphabetic() => {
                    let (letters, rest) = format.split_at(format.len() - format.trim_start_matches(first).len());
                    let unknown =
                        || ExpressionError::new("the format has letters that stand for nothing").quoting(letters);
                    out += &self.field(letters).ok_or_else(unknown)?;
                    rest
                }
                _ => {
                    out.push(first);
                    after
                }
            };
        }
        Ok(Value::String(out))
    }
}

/// Copies text up to its closing quote, and returns what follows that. Two quotes stand for one.
fn unquote<'a>(mut text: &'a str, out: &mut String) -> Result<&'a str> {
    loop {
        let Some((literal, rest)) = text.split_once('\'') else { return fail("the format lacks a closing '") };
        *out += literal;
        let Some(more) = rest.strip_prefix('\'') else { return Ok(rest) };
        out.push('\'');
        text = more;
    }
}

fn format_date(args: &Arguments) -> Result<Value> {
    Moment::read(args, 1)?.formatted(&args.text(0)?)
}

fn nanoseconds(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut total) = (unsigned, 0_i64);
    while !rest.is_empty() && unsigned != "0" {
        let (amount, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let (_, size) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let amount = amount.parse::<Number>().ok()?.finite()? * BigDecimal::from(*size);
        (rest, total) = (after, total.checked_add(amount.with_scale(0).to_i64()?)?);
    }
    (!unsigned.is_empty()).then_some(if text.starts_with('-') { -total } else { total })
}

fn add(args: &Arguments) -> Result<Value> {
    let (moment, text) = (Moment::read(args, 0)?, args.text(1)?);
    let duration =
        nanoseconds(&text).ok_or_else(|| ExpressionError::new("not a duration such as 1h30m").quoting(&text))?;
    let Ok(local) = moment.local.checked_add(SignedDuration::from_nanos(duration)) else {
        return fail("the result is past the year 9999");
    };
    Moment { local, ..moment }.formatted("YYYY-MM-DD'T'hh:mm:ssZ")
}

fn compare(args: &Arguments) -> Result<Value> {
    let (a, b) = (Moment::read(args, 0)?, Moment::read(args, 1)?);
    let later_by = a.local.duration_since(b.local) - SignedDuration::from_mins(a.minutes_east - b.minutes_east);
    Ok(Value::Number(i64::from(later_by.signum()).into()))
}
