//! Just enough of HCL's lexical rules to find brackets and keywords outside comments and literal text.

use std::ops::Range;

/// What the scanner is inside of.
enum Mode<'a> {
    Braces,
    Quotes,
    Heredoc(&'a str),
}

/// The spans of the tokens, including those inside a template's tags, which open with `${` or `%{` and close with `}`.
/// A string or a heredoc gives one token where it starts and one where it ends.
pub fn scan(text: &str) -> Vec<Range<usize>> {
    let (mut tokens, mut modes, mut at) = (Vec::new(), Vec::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let (length, is_token) = match modes.last() {
            None | Some(Mode::Braces) => code(rest, first, &mut modes),
            Some(Mode::Heredoc(end)) if text[..at].ends_with('\n') && line(rest).trim() == *end => {
                modes.pop();
                (line(rest).len().max(1), true)
            }
            Some(Mode::Quotes) if first == '"' => {
                modes.pop();
                (1, true)
            }
            Some(Mode::Quotes) if rest.starts_with("\\\"") || rest.starts_with("\\\\") => (2, false),
            _ if rest.starts_with("$${") || rest.starts_with("%%{") => (3, false),
            _ if rest.starts_with("${") || rest.starts_with("%{") => {
                modes.push(Mode::Braces);
                (2, true)
            }
            _ => (first.len_utf8(), false),
        };
        tokens.extend(is_token.then_some(at..at + length));
        at += length;
    }
    tokens
}

fn line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

fn word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').next().unwrap_or_default()
}

/// The length of what starts the text, and whether that is a token.
fn code<'a>(text: &'a str, first: char, modes: &mut Vec<Mode<'a>>) -> (usize, bool) {
    if first == '#' || text.starts_with("//") {
        return (line(text).len(), false);
    }
    if let Some(comment) = text.strip_prefix("/*") {
        return (comment.find("*/").map_or(text.len(), |end| end + 4), false);
    }
    if let Some(name) = text.strip_prefix("<<-").or_else(|| text.strip_prefix("<<")) {
        modes.push(Mode::Heredoc(word(name)));
        return (text.len() - name.len() + word(name).len(), true);
    }
    match first {
        '"' => modes.push(Mode::Quotes),
        '{' => modes.push(Mode::Braces),
        '}' => drop(modes.pop()),
        _ if first.is_alphanumeric() || first == '_' => return (word(text).len(), true),
        _ => {}
    }
    let long = ["...", "=>", "==", "!=", "<=", ">=", "::"].into_iter().find(|token| text.starts_with(token));
    (long.map_or(first.len_utf8(), str::len), !first.is_whitespace())
}
