//! CSV as strictly as Go reads it.

use std::{collections::BTreeSet, sync::LazyLock};

use csv::{ReaderBuilder, Terminator};
use regex::Regex;

use crate::{
    expression::{ExpressionError, Result, budget::Budget, error::fail, types},
    value::{Entries, Type, Value},
};

/// The crate makes a guess at any misplaced quote.
static WELL_QUOTED: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let field = r#"(?:"(?:[^"]|"")*"|[^",\n]*)"#;
    Regex::new(&format!(r"^{field}(?:[,\n]{field})*$"))
});

pub fn decode(text: &str, budget: &Budget) -> Result<Value> {
    // After a blank line, the crate leaves a byte order mark in the first name, as Go does.
    let start = if text.starts_with('\u{feff}') { "\n" } else { "" };
    let text = format!("{start}{}", text.strip_suffix('\r').unwrap_or(text).replace("\r\n", "\n"));
    if !WELL_QUOTED.as_ref().is_ok_and(|pattern| pattern.is_match(&text)) {
        return fail("not valid CSV: a quote is misplaced or not closed");
    }
    let reader =
        ReaderBuilder::new().has_headers(false).terminator(Terminator::Any(b'\n')).from_reader(text.as_bytes());
    let mut records = reader.into_records();
    let Some(Ok(header)) = records.next() else { return fail("the header line is missing") };
    if header.iter().collect::<BTreeSet<_>>().len() < header.len() {
        return fail("two columns have the same name");
    }
    let rows = records.map(|record| {
        let record = record.map_err(|error| ExpressionError::new("not valid CSV").detailed(error.to_string()))?;
        let row: Entries = header.iter().map(str::to_owned).zip(record.iter().map(Value::from)).collect();
        budget.admit(Value::Object(row))
    });
    let row = Type::Object(header.iter().map(|name| (name.to_owned(), Type::String)).collect());
    rows.collect::<Result<_>>().map(|rows| types::list(row, rows))
}
