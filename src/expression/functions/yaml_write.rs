//! YAML with the very layout of Terraform's `yamlencode`, so that an imported document shows no change.

use crate::{
    expression::{Result, budget::Budget},
    value::Value,
};

const INDENT: usize = 2;
/// A quoted string is folded at the first space past this column.
const WIDTH: usize = 80;
const MAX_SIMPLE_KEY_BYTES: usize = 128;

pub fn encode(value: &Value, budget: &Budget) -> Result<String> {
    let mut writer = Writer { text: String::new(), column: 0, budget };
    writer.node(value, 0, Position::Root)?;
    writer.start_line(0)?;
    if matches!(value.bare(), Value::Null | Value::Bool(_) | Value::Number(_)) {
        writer.push("...\n");
    }
    Ok(writer.text)
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Root,
    /// After `-`, `?` or a `:` that starts its line, where a collection may begin at once.
    AfterIndicator,
    AfterKey,
}

struct Writer<'a> {
    budget: &'a Budget,
    text: String,
    column: usize,
}

impl Writer<'_> {
    fn push(&mut self, text: &str) {
        self.text += text;
        self.column += text.chars().count();
    }

    fn break_line(&mut self) {
        self.text.push('\n');
        self.column = 0;
    }

    fn start_line(&mut self, indent: usize) -> Result<()> {
        if self.column > 0 {
            self.break_line();
        }
        self.push(&" ".repeat(indent));
        self.budget.check_size(self.text.len())
    }

    /// `outer` is the indentation of the collection that holds the value.
    fn node(&mut self, value: &Value, outer: usize, position: Position) -> Result<()> {
        let inner = if position == Position::Root { 0 } else { outer + INDENT };
        let is_block = value.items().is_some_and(|items| !items.is_empty())
            || value.entries().is_some_and(|entries| !entries.is_empty());
        let below_key = is_block && position == Position::AfterKey;
        if position != Position::Root && !below_key {
            self.push(" ");
        }
        match value.bare() {
            Value::List(items) | Value::Set(items) if is_block => {
                let indent = if below_key { outer } else { inner };
                for (index, item) in items.iter().enumerate() {
                    self.start_entry(indent, below_key || index > 0)?;
                    self.push("-");
                    self.node(item, indent, Position::AfterIndicator)?;
                }
            }
            Value::Map(entries) | Value::Object(entries) if is_block => {
                for (index, (key, item)) in entries.iter().enumerate() {
                    self.start_entry(inner, below_key || index > 0)?;
                    self.entry(key, item, inner)?;
                }
            }
            Value::List(_) | Value::Set(_) => self.push("[]"),
            Value::Map(_) | Value::Object(_) => self.push("{}"),
            Value::String(text) if fits_block(text) => self.block(text, outer + INDENT)?,
            Value::String(text) => self.quoted(text, Some(outer + INDENT))?,
            other => self.push(other.to_text().as_deref().unwrap_or("null")),
        }
        Ok(())
    }

    fn start_entry(&mut self, indent: usize, on_new_line: bool) -> Result<()> {
        if on_new_line { self.start_line(indent) } else { Ok(()) }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) -> Result<()> {
        if key.len() <= MAX_SIMPLE_KEY_BYTES && !key.contains(is_break) {
            self.quoted(key, None)?;
            self.push(":");
            return self.node(value, indent, Position::AfterKey);
        }
        self.push("?");
        self.node(&key.into(), indent, Position::AfterIndicator)?;
        self.start_line(indent)?;
        self.push(":");
        self.node(value, indent, Position::AfterIndicator)
    }

    fn block(&mut self, text: &str, indent: usize) -> Result<()> {
        self.push(if text.starts_with(|c| c == ' ' || is_break(c)) { "|2" } else { "|" });
        match text.strip_suffix(is_break) {
            None => self.push("-"),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.push("+"),
            Some(_) => {}
        }
        self.break_line();
        for line in text.split_inclusive(is_break) {
            self.start_line(if line.starts_with(is_break) { 0 } else { indent })?;
            self.push(line);
            self.column = 0;
        }
        if !text.ends_with(is_break) {
            self.break_line();
        }
        Ok(())
    }

    fn quoted(&mut self, text: &str, fold_to: Option<usize>) -> Result<()> {
        self.push("\"");
        // Go looks for a byte order mark at the start of the text, whichever character it is about to write.
        let escapes_all = text.starts_with('\u{feff}');
        for (at, c) in text.char_indices() {
            let foldable = c == ' ' && at > 0 && at + 1 < text.len() && !text[..at].ends_with(' ');
            match fold_to {
                _ if escapes_all => self.push(&escaped(c)),
                Some(indent) if foldable && self.column > WIDTH => {
                    self.start_line(indent)?;
                    self.push(if text[at + 1..].starts_with(' ') { "\\" } else { "" });
                }
                _ if is_plain(c) && !matches!(c, '"' | '\\') => self.push(c.encode_utf8(&mut [0; 4])),
                _ => self.push(&escaped(c)),
            }
        }
        self.push("\"");
        Ok(())
    }
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_plain(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}' && !is_break(c)
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.split_inclusive(is_break).any(|line| line.trim_end_matches(is_break).ends_with(' '))
        && text.chars().all(|c| matches!(c, '\n' | '\u{2028}' | '\u{2029}') || is_plain(c))
}

fn escaped(c: char) -> String {
    let named = "\"\\\0\x07\x08\t\n\x0b\x0c\r\x1b\u{85}\u{a0}\u{2028}\u{2029}".chars().zip("\"\\0abtnvfreN_LP".chars());
    match (named.into_iter().find(|(plain, _)| *plain == c), u32::from(c)) {
        (Some((_, name)), _) => format!("\\{name}"),
        (_, code @ ..=0xff) => format!("\\x{code:02X}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}
