//! Writes what partial evaluation left as the text of an expression.

use std::collections::BTreeMap;

use super::nodes::{self, call};
use crate::{
    expression::{
        tree::{Access, For, Node, Part},
        types::{Constraint, is_set, untyped},
    },
    value::{Type, Value},
};

/// A list or an object that is longer gets a line for each element.
const WIDTH: usize = 80;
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
    /// The text is for people to read and for a cluster to parse. Otherwise the engine is given the tree beside it.
    pub is_for_manifest: bool,
}

impl Printer<'_> {
    /// Over several lines, where that reads better.
    pub fn laid_out(&mut self, node: &Node) -> String {
        match node {
            _ if !self.is_for_manifest => self.print(node),
            Node::Template(parts) => self.heredoc(parts).unwrap_or_else(|| self.print(node)),
            Node::Call { function, arguments, expand_last: false }
                if let [only @ Node::Template(_)] = &arguments[..] =>
            {
                format!("{}({})", function.name, self.laid_out(only))
            }
            _ => self.indented(node, ""),
        }
    }

    fn indented(&mut self, node: &Node, indent: &str) -> String {
        let (line, inner) = (self.print(node), format!("{indent}  "));
        let lines = |open, lines: Vec<String>, close| {
            format!("{open}\n{inner}{}\n{indent}{close}", lines.join(&format!("\n{inner}")))
        };
        match node {
            _ if indent.len() + line.len() <= WIDTH => line,
            Node::List(items) => lines("[", items.iter().map(|item| self.indented(item, &inner) + ",").collect(), "]"),
            Node::Object(entries) => {
                let entries =
                    entries.iter().map(|(key, item)| format!("{} = {}", self.key(key), self.indented(item, &inner)));
                lines("{", entries.collect(), "}")
            }
            Node::Literal(value @ (Value::List(_) | Value::Object(_))) => self.indented(&spelt_out(value), indent),
            Node::Call { function, arguments, expand_last: false } if function.name != "nonsensitive" => {
                let arguments = Vec::from_iter(arguments.iter().map(|argument| self.indented(argument, indent)));
                format!("{}({})", function.name, arguments.join(", "))
            }
            _ => line,
        }
    }

    /// `None` unless the text is whole lines, and has nothing that only an escape can say.
    fn heredoc(&mut self, parts: &[Part]) -> Option<String> {
        let mut text = String::new();
        for part in parts {
            text += &match part {
                Part::Text(literal)
                    if literal.ends_with(['$', '%']) || literal.contains("$${") || literal.contains("%%{") =>
                {
                    return None;
                }
                Part::Text(literal) => literal.replace("${", "$${").replace("%{", "%%{"),
                other => format!("${{{}}}", self.print(&nodes::part_as_expression(other))),
            };
        }
        let is_plain =
            !text.contains(|c: char| c.is_control() && c != '\n') && !text.lines().any(|line| line.trim() == "EOT");
        (is_plain && text.ends_with('\n') && text.lines().count() > 1).then(|| format!("<<EOT\n{text}EOT\n"))
    }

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
            Node::Convert(operand, constraint) => format!("convert({}, {constraint})", self.print(operand)),
            // A manifest cannot make a secret public, so there it stays one.
            Node::Call { function, arguments, .. } if self.is_for_manifest && function.name == "nonsensitive" => {
                format!("({})", self.list(arguments))
            }
            Node::ProviderCall { provider, name, arguments, .. } => {
                format!("provider::{provider}::{name}({})", self.list(arguments))
            }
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
        match value {
            Value::Secret(inner) => match value.bare() {
                Value::String(text) => (self.hide)(text.clone()),
                Value::Number(number) => format!("tonumber({})", (self.hide)(number.to_string())),
                _ if is_set(inner) => format!("toset(jsondecode({}))", (self.hide)(value.reveal().to_string())),
                _ => format!("jsondecode({})", (self.hide)(value.reveal().to_string())),
            },
            Value::Dynamic(typed) => self.typed(&typed.0, &untyped(typed.1.clone())),
            Value::String(text) => format!("\"{}\"", escaped(text, false)),
            Value::List(_) | Value::Set(_) | Value::Map(_) | Value::Object(_) => self.print(&spelt_out(value)),
            Value::Unknown => "(unknown)".to_owned(),
            other => other.to_text().unwrap_or_else(|| "null".to_owned()),
        }
    }

    fn typed(&mut self, ty: &Type, plain: &Value) -> String {
        let shows_type = |item: &Type| {
            matches!(item, Type::String | Type::Number | Type::Bool) && !plain.is_blank() && !plain.any(&Value::is_null)
        };
        let (name, plain) = match ty {
            Type::List(item) if shows_type(item) => ("tolist", plain),
            Type::Set(item) if shows_type(item) => ("toset", plain),
            Type::Map(item) if shows_type(item) => ("tomap", plain),
            _ => return format!("convert({}, {})", self.value(plain), Constraint::from(ty)),
        };
        self.print(&call(name, vec![Node::Literal(plain.clone())]))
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

/// A list or an object, with a node for each element.
fn spelt_out(value: &Value) -> Node {
    match value.entries() {
        Some(entries) => nodes::object(entries.iter().map(|(key, item)| (key.as_str(), Node::Literal(item.clone())))),
        None => Node::List(value.items().unwrap_or_default().iter().cloned().map(Node::Literal).collect()),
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
