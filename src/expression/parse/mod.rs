//! Text to HCL syntax, with errors that say where.

mod repair;
mod tokens;

use hcl::edit::{expr::Expression, parser, structure::Body};

use super::{Result, error::fail};

const MAX_SOURCE_BYTES: usize = 64 << 10;

/// Also returns the text that the spans refer to, whose lines have the same numbers. The caller provides the stack.
pub fn parse_body(text: &str) -> Result<(Body, String), parser::Error> {
    repair::parsed(text, parser::parse_body)
}

/// Also returns the text that the spans refer to.
///
/// The parser itself refuses more than 64 levels of nesting and more than 128 chained operators.
pub fn parse(text: &str) -> Result<(Expression, String)> {
    if text.len() > MAX_SOURCE_BYTES {
        return fail(format!("the expression is longer than the limit of {} KiB", MAX_SOURCE_BYTES >> 10));
    }
    if text.trim().is_empty() {
        return fail("the expression is empty");
    }
    let bare = match parser::parse_expr(text) {
        Ok(parsed) => return Ok((parsed, text.to_owned())),
        Err(error) => error,
    };
    // Within parentheses HCL allows the line breaks and comments that a YAML block brings.
    let enclosed = format!("({text}\n)");
    let (offset, message) = match repair::parsed(&enclosed, parser::parse_expr) {
        Ok((Expression::Parenthesis(parsed), source)) => return Ok((parsed.into_inner(), source)),
        Err(wrapped) if wrapped.location().offset() > bare.location().offset() + 2 => {
            (wrapped.location().offset() - 1, wrapped.message().to_owned())
        }
        _ => (bare.location().offset(), bare.message().to_owned()),
    };
    let (before, after) = text.split_at(text.floor_char_boundary(offset.min(text.trim_end().len())));
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    fail(format!("syntax error at line {line}, column {column}: {}", explained(after, &message)))
}

/// Replaces the parser's list of expected tokens where the cause is a common one.
fn explained<'a>(rest: &str, message: &'a str) -> &'a str {
    match rest.trim_start() {
        "" => "the expression ends too soon; is a value, a quote or a bracket missing?",
        rest if rest.starts_with("${") => r#"${...} works only inside double quotes, as in "db-${site.name}""#,
        rest if rest.starts_with('\'') => "strings take double quotes",
        _ if message.starts_with("invalid expression") => "expected a value",
        _ => message,
    }
}
