//! Expressions as trees, for a caller that rewrites them before they are evaluated.

use std::collections::BTreeSet;

use super::{Result, budget::Budget, marks, walk::Scope};
pub use super::{
    functions::{Function, find as function, internal},
    syntax::{Access, For, Loop, Node, Reader},
    template::Part,
};
use crate::value::{Entries, Value};

impl Node {
    /// The value of a tree that reads no variable. The caller provides the stack.
    pub fn constant(&self) -> Result<Value> {
        self.evaluate(&Entries::new())
    }

    /// Within limits far wider than a manifest's. The caller provides the stack.
    pub fn evaluate(&self, scope: &Entries) -> Result<Value> {
        Scope::new(scope, &Budget::generous()).evaluate(self).map(marks::settled)
    }

    pub(super) fn is_literal(&self) -> bool {
        match self {
            Self::Literal(_) => true,
            Self::List(items) => items.iter().all(Self::is_literal),
            Self::Object(entries) => entries.iter().all(|(key, value)| key.is_literal() && value.is_literal()),
            Self::Template(parts) => parts.iter().all(|part| matches!(part, Part::Text(_))),
            _ => false,
        }
    }

    /// The names that no loop binds.
    pub(super) fn free_variables(&self) -> BTreeSet<String> {
        let mut names = Names::default();
        names.node(self);
        names.free
    }

    /// The names beside a pinned value, as `it` is in `["vpc-1", it][0]`. The value was made from them, and does not follow them.
    pub fn pinned_variables(&self) -> BTreeSet<String> {
        let mut names = Names::default();
        names.node(self);
        names.pinned
    }
}

#[derive(Default)]
struct Names<'a> {
    free: BTreeSet<String>,
    pinned: BTreeSet<String>,
    bound: Vec<&'a String>,
}

impl<'a> Names<'a> {
    fn node(&mut self, node: &'a Node) {
        match node {
            Node::Literal(_) => {}
            Node::Variable(name) => self.free.extend((!self.bound.contains(&name)).then(|| name.clone())),
            Node::List(nodes) | Node::Call { arguments: nodes, .. } | Node::ProviderCall { arguments: nodes, .. } => {
                self.nodes(nodes)
            }
            Node::Object(entries) => self.nodes(entries.iter().flat_map(|(key, value)| [key, value])),
            Node::Template(parts) => self.parts(parts),
            Node::Unary(_, inner) | Node::Convert(inner, _) => self.node(inner),
            Node::Binary(_, nodes) => self.nodes(nodes.iter()),
            Node::Conditional(nodes) => self.nodes(nodes.iter()),
            Node::Traversal(root, accesses) => {
                if let (Node::List(items), Some(Access::Index(Node::Literal(_)))) = (&**root, accesses.first()) {
                    let name = |item: &Node| if let Node::Variable(name) = item { Some(name.clone()) } else { None };
                    self.pinned.extend(items.iter().skip(1).filter_map(name));
                }
                self.node(root);
                self.nodes(accesses.iter().filter_map(|it| if let Access::Index(at) = it { Some(at) } else { None }));
            }
            Node::For(it) => {
                self.looping(&it.head, |names| names.nodes(it.key.iter().chain([&it.value]).chain(&it.filter)))
            }
        }
    }

    fn nodes(&mut self, nodes: impl IntoIterator<Item = &'a Node>) {
        nodes.into_iter().for_each(|node| self.node(node));
    }

    fn parts(&mut self, parts: &'a [Part]) {
        for part in parts {
            match part {
                Part::Text(_) => {}
                Part::Value(node) => self.node(node),
                Part::If(condition, then, otherwise) => {
                    self.node(condition);
                    self.parts(then);
                    self.parts(otherwise);
                }
                Part::For(head, body) => self.looping(head, |names| names.parts(body)),
            }
        }
    }

    fn looping(&mut self, head: &'a Loop, body: impl FnOnce(&mut Self)) {
        self.node(&head.collection);
        let outer = self.bound.len();
        self.bound.extend(head.key.iter().chain([&head.value]));
        body(self);
        self.bound.truncate(outer);
    }
}
