//! The functions under `provider::terraform::`, which turn values into HCL and back.

use std::collections::BTreeMap;

use crate::{
    expression::Expression,
    value::{Entries, Type, Value},
};

/// Each has one parameter and a result.
pub const SIGNATURES: [(&str, Type, Type); 3] = [
    ("decode_tfvars", Type::String, Type::Dynamic),
    ("encode_expr", Type::Dynamic, Type::String),
    ("encode_tfvars", Type::Dynamic, Type::String),
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Value, String> {
    let mut lines = Lines(vec![Line::default()]);
    match (name, arguments) {
        ("decode_tfvars", [text]) => return decode(text.as_str().ok_or("expected a string")?),
        ("encode_expr", [value]) => lines.value(value),
        ("encode_tfvars", [value]) => {
            let entries = value.entries().ok_or("expected an object")?;
            if !entries.keys().all(|key| is_identifier(key)) {
                return Err("every key must be the name of a variable".to_owned());
            }
            lines.entries(entries);
        }
        _ => return Err(format!("{name} takes one argument")),
    }
    Ok(Value::String(lines.text()))
}

/// A file of assignments is the inside of an object.
fn decode(text: &str) -> Result<Value, String> {
    let value = Expression::parse(&format!("{{{text}\n}}")).and_then(|object| object.evaluate(&BTreeMap::new()));
    let value = value.map_err(|error| error.to_string())?;
    if value.entries().is_some() { Ok(value.into_dynamic()) } else { Err("expected assignments".to_owned()) }
}

fn is_identifier(key: &str) -> bool {
    key.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '\n' | '\r' | '\t' | '"' | '\\' => c.escape_default().to_string(),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>().replace("${", "$${").replace("%{", "%%{"))
}

#[derive(Default)]
struct Line {
    key: Option<String>,
    rest: String,
    /// The brackets that it opens, less those that it closes.
    opens: isize,
}

/// Laid out as `tofu fmt` would.
struct Lines(Vec<Line>);

impl Lines {
    fn write(&mut self, text: &str, opens: isize) {
        if let Some(line) = self.0.last_mut() {
            line.rest.push_str(text);
            line.opens += opens;
        }
    }

    fn value(&mut self, value: &Value) {
        if let Some(items) = value.items() {
            self.write("[", 1);
            for (index, item) in items.iter().enumerate() {
                self.write(if index == 0 { "" } else { ", " }, 0);
                self.value(item);
            }
            self.write("]", -1);
        } else if let Some(entries) = value.entries() {
            self.write("{", 1);
            self.0.extend((!entries.is_empty()).then(Line::default));
            self.entries(entries);
            self.write("}", -1);
        } else {
            self.write(&value.as_str().map(quoted).or_else(|| value.to_text()).unwrap_or_else(|| "null".to_owned()), 0);
        }
    }

    /// Begins and ends on an empty line.
    fn entries(&mut self, entries: &Entries) {
        for (key, item) in entries {
            if let Some(line) = self.0.last_mut() {
                line.key = Some(if is_identifier(key) { key.clone() } else { quoted(key) });
            }
            self.value(item);
            self.0.push(Line::default());
        }
    }

    fn text(&self) -> String {
        let is_aligned = |line: &Line| line.key.is_some() && line.opens == 0;
        // For each level of indentation, the brackets that are open on it.
        let (mut levels, mut shown) = (Vec::new(), Vec::new());
        for group in self.0.chunk_by(|a, b| is_aligned(a) && is_aligned(b)) {
            let width = group.iter().flat_map(|line| &line.key).map(|key| key.chars().count()).max().unwrap_or(0);
            for line in group {
                let mut closes = -line.opens;
                while closes > 0
                    && let Some(open) = levels.pop()
                {
                    levels.extend((open > closes).then_some(open - closes));
                    closes -= open;
                }
                let key = line.key.as_ref().map(|key| format!("{key:width$} = ")).unwrap_or_default();
                shown.push(format!("{}{key}{}", "  ".repeat(levels.len()), line.rest));
                levels.extend((line.opens > 0).then_some(line.opens));
            }
        }
        shown.join("\n")
    }
}
