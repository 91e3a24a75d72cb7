//! Building and inspecting expression trees.

use std::collections::BTreeSet;

use crate::{
    expression::tree::{self, Access, For, Function, Loop, Node, Part},
    value::Value,
};

/// So much text weighs as much as one value.
const BYTES_PER_VALUE: usize = 32;

pub fn text(text: &str) -> Node {
    Node::Literal(text.into())
}

pub fn object<'k>(entries: impl IntoIterator<Item = (&'k str, Node)>) -> Node {
    Node::Object(entries.into_iter().map(|(key, value)| (text(key), value)).collect())
}

pub fn call(name: &str, arguments: Vec<Node>) -> Node {
    static MISSING: Function = Function::external("missing", 0, 0);
    Node::Call { function: tree::function(name).unwrap_or(&MISSING), arguments, expand_last: false }
}

pub fn access(node: Node, next: Access) -> Node {
    match node {
        Node::Traversal(root, mut accesses) if !accesses.iter().any(|it| matches!(it, Access::Splat(_))) => {
            accesses.push(next);
            Node::Traversal(root, accesses)
        }
        other => Node::Traversal(Box::new(other), vec![next]),
    }
}

pub fn attribute(node: Node, name: &str) -> Node {
    let is_bare = hcl::edit::Ident::try_new(name).is_ok();
    access(node, if is_bare { Access::Attribute(name.to_owned()) } else { Access::Index(text(name)) })
}

/// `node[*]`
pub fn splat(node: Node) -> Node {
    access(node, Access::Splat(0))
}

/// `[for variable in collection : value]`
pub fn comprehension(variable: &str, collection: Node, value: Node) -> For {
    let head = Loop { key: None, value: variable.to_owned(), collection };
    For { head, key: None, value, filter: None, grouped: false }
}

/// A part of a template as an expression of its own.
pub fn part_as_expression(part: &Part) -> Node {
    let template = |parts: &[Part]| Node::Template(parts.to_vec());
    match part {
        Part::Text(literal) => text(literal),
        Part::Value(node) => node.clone(),
        Part::If(condition, then, otherwise) => {
            Node::Conditional(Box::new([condition.clone(), template(then), template(otherwise)]))
        }
        Part::For(head, body) => {
            let pieces = For { head: head.clone(), key: None, value: template(body), filter: None, grouped: false };
            call("join", vec![text(""), Node::For(Box::new(pieces))])
        }
    }
}

/// The names in a path such as `aws.west`, if it has nothing else.
pub fn names_in(node: &Node) -> Option<Vec<String>> {
    match node {
        Node::Variable(name) => Some(vec![name.clone()]),
        Node::Traversal(root, accesses) => {
            let rest =
                accesses.iter().map(|it| if let Access::Attribute(name) = it { Some(name.clone()) } else { None });
            names_in(root)?.into_iter().map(Some).chain(rest).collect()
        }
        _ => None,
    }
}

/// Partial evaluation leaves no directives in a template, so they are not looked into.
fn children(node: &Node) -> Vec<&Node> {
    match node {
        Node::Literal(_) | Node::Variable(_) => Vec::new(),
        Node::List(items) | Node::Call { arguments: items, .. } | Node::ProviderCall { arguments: items, .. } => {
            items.iter().collect()
        }
        Node::Object(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
        Node::Template(parts) => {
            parts.iter().filter_map(|part| if let Part::Value(node) = part { Some(node) } else { None }).collect()
        }
        Node::Unary(_, operand) | Node::Convert(operand, _) => vec![operand],
        Node::Binary(_, operands) => operands.iter().collect(),
        Node::Conditional(parts) => parts.iter().collect(),
        Node::Traversal(root, accesses) => {
            let indexes =
                accesses.iter().filter_map(|it| if let Access::Index(index) = it { Some(index) } else { None });
            [&**root].into_iter().chain(indexes).collect()
        }
        Node::For(it) => [&it.head.collection, &it.value].into_iter().chain(&it.key).chain(&it.filter).collect(),
    }
}

pub fn free_variables(node: &Node) -> BTreeSet<String> {
    match node {
        Node::Variable(name) => BTreeSet::from([name.clone()]),
        Node::For(it) => {
            let inside = [&it.value].into_iter().chain(&it.key).chain(&it.filter).flat_map(free_variables);
            let unbound = inside.filter(|name| *name != it.head.value && Some(name) != it.head.key.as_ref());
            unbound.chain(free_variables(&it.head.collection)).collect()
        }
        _ => children(node).into_iter().flat_map(free_variables).collect(),
    }
}

/// Whether a part of it is known only to an expansion after the apply.
pub fn has_unknown(node: &Node) -> bool {
    matches!(node, Node::Literal(value) if !value.is_known()) || children(node).into_iter().any(has_unknown)
}

/// With each variable replaced for which `replace` has something.
pub fn rewritten(node: &Node, replace: &mut impl FnMut(&str) -> Option<Node>) -> Node {
    let mut copy = node.clone();
    rewrite(&mut copy, replace);
    copy
}

fn rewrite(node: &mut Node, replace: &mut impl FnMut(&str) -> Option<Node>) {
    let children: Vec<&mut Node> = match node {
        Node::Variable(name) => return replace(name).into_iter().for_each(|other| *node = other),
        Node::Literal(_) => Vec::new(),
        Node::List(items) | Node::Call { arguments: items, .. } | Node::ProviderCall { arguments: items, .. } => {
            items.iter_mut().collect()
        }
        Node::Object(entries) => entries.iter_mut().flat_map(|(key, value)| [key, value]).collect(),
        Node::Template(parts) => {
            parts.iter_mut().filter_map(|part| if let Part::Value(node) = part { Some(node) } else { None }).collect()
        }
        Node::Unary(_, operand) | Node::Convert(operand, _) => vec![operand],
        Node::Binary(_, operands) => operands.iter_mut().collect(),
        Node::Conditional(parts) => parts.iter_mut().collect(),
        Node::Traversal(root, accesses) => {
            let indexes =
                accesses.iter_mut().filter_map(|it| if let Access::Index(index) = it { Some(index) } else { None });
            [&mut **root].into_iter().chain(indexes).collect()
        }
        Node::For(it) => {
            [&mut it.head.collection, &mut it.value].into_iter().chain(&mut it.key).chain(&mut it.filter).collect()
        }
    };
    children.into_iter().for_each(|child| rewrite(child, replace));
}

pub fn weight(node: &Node) -> usize {
    let own = match node {
        Node::Literal(value) => value_weight(value),
        Node::Template(parts) => {
            parts.iter().map(|part| if let Part::Text(text) = part { text.len() / BYTES_PER_VALUE } else { 1 }).sum()
        }
        _ => 1,
    };
    own + children(node).into_iter().map(weight).sum::<usize>()
}

pub fn value_weight(value: &Value) -> usize {
    let inside = match value.bare() {
        Value::String(text) => text.len() / BYTES_PER_VALUE,
        Value::List(items) | Value::Set(items) => items.iter().map(value_weight).sum(),
        Value::Map(entries) | Value::Object(entries) => entries.values().map(value_weight).sum(),
        _ => 0,
    };
    1 + inside
}
