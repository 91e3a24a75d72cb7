//! Writes what partial evaluation left as the text of an expression.

use std::collections::BTreeMap;

use super::nodes::{self, call};
use crate::{
    expression::tree::{Access, For, Node, Part},
    value::Value,
};

const KEYWORDS: [&str; 6] = ["true", "false", "null", "for", "if", "in"];

/// `wanted`, or the same with a number, that can be a variable and is not taken.
pub fn unused_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{wanted}{number}"));
    let mut candidates = std::iter::once(wanted.to_owned()).chain(numbered);
    candidates.find(|name| !KEYWORDS.contains(&name.as_str()) && !is_taken(name)).unwrap_or_default()
}

pub struct Printer<'p> {
    /// The name of the input for each address.
    pub inputs: &'p BTreeMap<String, String>,
    /// Stores a text in a Secret, and returns the expression that reads it.
    pub hide: &'p mut dyn FnMut(String) -> String,
    /// The name of that Secret's input.
    pub secret_input: &'p str,
    /// The variables of the loops around the current node, and their names in the text.
    pub bound: Vec<(String, String)>,
}

impl Printer<'_> {
    pub fn print(&mut self, node: &Node) -> String {
        match node {
            Node::Literal(value) => self.value(value),
            Node::Variable(variable) => {
                let bound = self.bound.iter().rev().find(|(own, _)| own == variable).map(|(_, name)| name);
                bound.or_else(|| self.inputs.get(variable)).unwrap_or(variable).clone()
            }
            Node::List(items) => format!("[{}]", self.list(items)),
            Node::Object(entries) => {
                let entries: Vec<_> =
                    entries.iter().map(|(key, value)| format!("{} = {}", self.key(key), self.print(value))).collect();
                format!("{{{}}}", entries.join(", "))
            }
            Node::Template(parts) => self.template(parts),
            Node::Unary(operator, operand) => format!("{operator}{}", self.operand(operand)),
            Node::Binary(operator, both) => format!("{} {operator} {}", self.operand(&both[0]), self.operand(&both[1])),
            Node::Conditional(parts) => {
                let [condition, then, otherwise] = parts.each_ref().map(|part| match part {
                    Node::Conditional(_) => self.operand(part),
                    _ => self.print(part),
                });
                format!("{condition} ? {then} : {otherwise}")
            }
            Node::Traversal(root, accesses) => self.traversal(root, accesses),
            Node::For(parts) => self.for_expression(parts),
            Node::Call { function, arguments, expand_last } => {
                format!("{}({}{})", function.name, self.list(arguments), if *expand_last { " ..." } else { "" })
            }
        }
    }

    fn list(&mut self, nodes: &[Node]) -> String {
        nodes.iter().map(|node| self.print(node)).collect::<Vec<_>>().join(", ")
    }

    fn operand(&mut self, node: &Node) -> String {
        let text = self.print(node);
        let is_compound = matches!(node, Node::Unary(..) | Node::Binary(..) | Node::Conditional(_));
        if is_compound || text.starts_with('-') { format!("({text})") } else { text }
    }

    fn key(&mut self, key: &Node) -> String {
        match key {
            Node::Literal(Value::String(name)) if is_word(name) => name.clone(),
            Node::Literal(Value::String(_)) | Node::Template(_) => self.print(key),
            _ => format!("({})", self.print(key)),
        }
    }

    fn value(&mut self, value: &Value) -> String {
        let literals = |items: &[Value]| Node::List(items.iter().cloned().map(Node::Literal).collect());
        match value {
            Value::Secret(_) => match value.bare() {
                Value::String(text) => (self.hide)(text.clone()),
                Value::Number(number) => format!("tonumber({})", (self.hide)(number.to_string())),
                Value::Set(_) => format!("toset(jsondecode({}))", (self.hide)(value.reveal().to_string())),
                _ => format!("jsondecode({})", (self.hide)(value.reveal().to_string())),
            },
            Value::String(text) => format!("\"{}\"", escaped(text, false)),
            Value::List(items) => self.print(&literals(items)),
            Value::Set(items) => self.print(&call("toset", vec![literals(items)])),
            Value::Map(entries) | Value::Object(entries) => self
                .print(&nodes::object(entries.iter().map(|(key, item)| (key.as_str(), Node::Literal(item.clone()))))),
            other => other.to_text().unwrap_or_else(|| "null".to_owned()),
        }
    }

    fn template(&mut self, parts: &[Part]) -> String {
        let mut text = String::new();
        let parts: Vec<_> = parts.iter().filter(|part| !matches!(part, Part::Text(text) if text.is_empty())).collect();
        for (position, part) in parts.iter().enumerate() {
            text += &match part {
                Part::Text(literal) => escaped(literal, position + 1 < parts.len()),
                other => format!("${{{}}}", self.print(&nodes::part_as_expression(other))),
            };
        }
        // A lone interpolation would keep its type.
        let padding = if matches!(parts[..], [Part::Value(_)]) { "${\"\"}" } else { "" };
        format!("\"{text}{padding}\"")
    }

    fn traversal(&mut self, root: &Node, accesses: &[Access]) -> String {
        let mut text = match root {
            Node::Traversal(..) | Node::Literal(Value::Number(_)) => format!("({})", self.print(root)),
            _ => self.operand(root),
        };
        for access in accesses {
            text += &match access {
                Access::Attribute(name) => format!(".{name}"),
                Access::Index(index) => format!("[{}]", self.print(index)),
                Access::Splat(_) => "[*]".to_owned(),
            };
        }
        text
    }

    fn for_expression(&mut self, parts: &For) -> String {
        let collection = self.operand(&parts.head.collection);
        let outer = self.bound.len();
        let names: Vec<_> = parts.head.key.iter().chain([&parts.head.value]).map(|it| self.bind(it)).collect();
        let head = format!("for {} in {collection} :", names.join(", "));
        let value = self.print(&parts.value);
        let filter = parts.filter.as_ref().map(|filter| format!(" if {}", self.print(filter))).unwrap_or_default();
        let text = match &parts.key {
            Some(key) => {
                format!("{{{head} {} => {value}{}{filter}}}", self.print(key), if parts.grouped { " ..." } else { "" })
            }
            None => format!("[{head} {value}{filter}]"),
        };
        self.bound.truncate(outer);
        text
    }

    fn bind(&mut self, variable: &str) -> String {
        let name = unused_name(variable.split('#').next().unwrap_or_default(), |name| {
            let mut taken = self.inputs.values().chain(self.bound.iter().map(|(_, name)| name));
            name == self.secret_input || taken.any(|taken| taken == name)
        });
        self.bound.push((variable.to_owned(), name.clone()));
        name
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !KEYWORDS.contains(&text)
}

/// Text as it stands between quotes, perhaps right before an interpolation.
fn escaped(text: &str, is_followed: bool) -> String {
    let mut out = String::new();
    for (offset, c) in text.char_indices() {
        let opens = c == '{' && text[..offset].ends_with(['$', '%']);
        let would_escape = c == '$' && is_followed && offset + 1 == text.len();
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            _ if c.is_control() || opens || would_escape => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out
}
