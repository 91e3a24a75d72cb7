//! Respells what OpenTofu takes and the parser does not. No line is added or removed.

use hcl::edit::parser::Error;

use super::tokens::scan;

/// The parser names one at a time, so each costs another parse.
const MAX_REPEATED_KEYS: usize = 200;

/// Parses the text, or else a respelling of it, which is returned too.
pub fn parsed<T>(text: &str, parse: fn(&str) -> Result<T, Error>) -> Result<(T, String), Error> {
    let mut text = text.to_owned();
    let (mut before_loops, mut repeated) = (None::<Error>, 0);
    loop {
        let error = match parse(&text) {
            Ok(parsed) => return Ok((parsed, text)),
            Err(error) => error,
        };
        if error.message().contains("redefined object key") && repeated < MAX_REPEATED_KEYS {
            repeated += 1;
            text = with_distinct_key(&text, error.location().offset(), repeated).ok_or(error)?;
        } else if let Some(earlier) = before_loops {
            // Where the parentheses did not help, the complaint should not be about them.
            return Err(if error.location().line() > earlier.location().line() { error } else { earlier });
        } else {
            (text, before_loops) = (with_enclosed_loops(&text), Some(error));
        }
    }
}

fn opens(token: &str) -> bool {
    matches!(token, "(" | "[" | "{" | "${" | "%{")
}

fn closes(token: &str) -> bool {
    matches!(token, ")" | "]" | "}")
}

/// Spells the key at `start` as `"${[KEY, number][0]}"`, which has its value and is like no other.
/// Without the quotes, the parser would take it for an index into a call that ends the line before.
fn with_distinct_key(text: &str, start: usize, number: usize) -> Option<String> {
    let (before, rest) = text.split_at_checked(start)?;
    let mut depth = 0;
    let end = scan(rest).into_iter().find(|span| {
        let token = &rest[span.clone()];
        depth += i64::from(opens(token)) - i64::from(closes(token));
        depth == 0 && matches!(token, "=" | ":")
    })?;
    let (key, after) = rest.split_at(end.start);
    let quote = if hcl::edit::Ident::try_new(key.trim()).is_ok() { "\"" } else { "" };
    Some(format!(r#"{before}"${{[{quote}{}{quote}, {number}][0]}}" {after}"#, key.trim()))
}

/// Where the scan is within one pair of brackets.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    NoLoop,
    Names,
    /// With so many conditionals that still lack their colon.
    Collection(usize),
    Results,
    Filter,
}

/// Puts parentheses around the collection, key and value of each `for`, within which the parser allows line breaks.
fn with_enclosed_loops(text: &str) -> String {
    let (mut out, mut copied, mut places, mut previous) = (String::new(), 0, vec![Place::NoLoop], "");
    for span in scan(text) {
        let token = &text[span.clone()];
        let place = places.last().copied().unwrap_or(Place::NoLoop);
        let (before, after, next) = match (place, token) {
            (Place::NoLoop, "for") if matches!(previous, "{" | "[") => ("", "", Place::Names),
            (Place::Names, "in") if !matches!(previous, "for" | ",") => ("", " (", Place::Collection(0)),
            (Place::Collection(open), "?") => ("", "", Place::Collection(open + 1)),
            (Place::Collection(0), ":") => (")", "(", Place::Results),
            (Place::Collection(open), ":") => ("", "", Place::Collection(open - 1)),
            (Place::Results, "=>") => (")", "(", Place::Results),
            (Place::Results, "..." | "}" | "]") => (")", "", Place::Filter),
            (Place::Results, "if") if previous != "." => (") ", "", Place::Filter),
            _ => ("", "", place),
        };
        out.extend([&text[copied..span.start], before, token, after]);
        (copied, previous) = (span.end, token);
        places.pop();
        places.extend((!closes(token)).then_some(next));
        places.extend(opens(token).then_some(Place::NoLoop));
    }
    out + &text[copied..]
}

#[cfg(test)]
mod tests {
    use crate::expression::{Expression, parse_body};

    #[test]
    fn a_respelt_body_keeps_its_lines_and_its_meaning() {
        let text = r#"# a "stray { quote
a = <<-EOT
  " { for $${ ${ {for k in ["x"] : k =>
  1}.x }
  EOT
b = { for k, v in true ?
  { a = { if = 1 }, a = { if = 2 }, "a" = { if = 3 }, a = { if = 4 } } : {} : "}${k}"
  => v.if // why
  + 1 ... if k
  != "" }
c = {
  a = abs(1)
  a = abs(2)
}
"#;
        let (body, source) = parse_body(text).unwrap();
        assert_eq!(source.lines().count(), text.lines().count());
        let values = body.attributes().map(|it| Expression::from_syntax(&it.value, &source).unwrap());
        let values: Vec<_> = values.map(|it| it.evaluate(&Default::default()).unwrap().reveal()).collect();
        assert_eq!(serde_json::json!(values), serde_json::json!(["\" { for ${ 1\n", {"}a": [5]}, {"a": 2}]));
    }

    #[test]
    fn a_real_fault_is_still_found_on_its_line() {
        let line = |text| parse_body(text).unwrap_err().location().line();
        assert_eq!(line("a = {for k in x : k => 1 +\n  2}\nb = 1 1\n"), 3);
        assert_eq!(line("a = 1\na = 2\n"), 2);
    }
}
