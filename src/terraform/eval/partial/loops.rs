//! `for` expressions.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    Evaluator, Result, Scope, Term, gathered,
    holes::{pairs, secret_if, tuple},
    nodes::{self, attribute, call, comprehension, splat},
    operators::truth,
    shapes::Form,
};
use crate::{
    expression::tree::{For, Loop, Node},
    schema::Shape,
    value::{Type, Value},
};

/// What one turn of a `for` adds, unless its filter drops it.
struct Turn {
    filter: Option<Term>,
    /// Absent if the filter is known to drop it.
    entry: Option<(Option<Term>, Term)>,
}

impl Evaluator<'_> {
    pub fn loop_variable(&mut self, name: &str) -> String {
        self.loops += 1;
        format!("{name}#{}", self.loops)
    }

    pub fn for_expression(&mut self, parts: &For, scope: &Scope) -> Result<Term> {
        let collection = self.evaluate(&parts.head.collection, scope)?;
        if !collection.is_known() && pairs(&collection).is_none() {
            return self.open_for(parts, &collection, scope);
        }
        self.closed_for(parts, &collection, scope)
    }

    fn closed_for(&mut self, parts: &For, collection: &Term, scope: &Scope) -> Result<Term> {
        let Some(pairs) = pairs(collection) else {
            let refused =
                |mut nodes: Vec<Node>| Node::For(Box::new(comprehension("item#", nodes.remove(0), nodes::text(""))));
            return self.reduce(std::slice::from_ref(collection), refused);
        };
        let turns =
            gathered(pairs.into_iter().map(|(key, value)| self.turn(parts, &bound(scope, &parts.head, key, value))))?;
        let mut steering =
            turns.iter().flat_map(|turn| turn.filter.iter().chain(turn.entry.iter().flat_map(|(key, _)| key)));
        let is_secret = matches!(**collection, Value::Secret(_)) || steering.any(|term| term.has_secret());
        let result = match settled(&turns, parts) {
            Some(result) => result,
            None => {
                let written_out = self.unsettled(&turns, parts);
                self.of(written_out, Type::Dynamic)?
            }
        };
        Ok(secret_if(is_secret, result))
    }

    fn turn(&mut self, parts: &For, scope: &Scope) -> Result<Turn> {
        let filter = parts.filter.as_ref().map(|filter| self.evaluate(filter, scope)).transpose()?;
        let evaluate = match filter.as_deref().map(truth) {
            Some(Some(false)) => return Ok(Turn { filter, entry: None }),
            Some(None) => Self::lazily,
            _ => Self::evaluate,
        };
        let key = parts.key.as_ref().map(|key| evaluate(self, key, scope)).transpose()?;
        Ok(Turn { filter, entry: Some((key, evaluate(self, &parts.value, scope)?)) })
    }

    /// The turns written out, for when a filter or a key is left for later.
    fn unsettled(&mut self, turns: &[Turn], parts: &For) -> Node {
        let (once, entry) = (self.loop_variable("once"), self.loop_variable("entry"));
        let lists = turns.iter().filter_map(|Turn { filter, entry }| {
            let (key, value) = entry.as_ref()?;
            let pair = |key: &Term| nodes::object([("key", self.node(key)), ("value", self.node(value))]);
            let element = key.as_ref().map_or_else(|| self.node(value), pair);
            let Some(filter) = filter.as_ref().filter(|it| truth(it).is_none()) else {
                return Some(Node::List(vec![element]));
            };
            let turn = comprehension(&once, Node::List(vec![Node::Literal(Value::Null)]), element);
            Some(Node::For(Box::new(For { filter: Some(self.node(filter)), ..turn })))
        });
        let all = call("concat", lists.collect());
        let part = |name| attribute(Node::Variable(entry.clone()), name);
        if parts.key.is_none() {
            return all;
        }
        let entries = comprehension(&entry, all, part("value"));
        Node::For(Box::new(For { key: Some(part("key")), grouped: parts.grouped, ..entries }))
    }

    /// The head of a loop over a collection whose outline is open, and the holes for its key and its value.
    pub fn open_loop(&mut self, name: &str, collection: &Value) -> (Loop, Value, Value) {
        let (key, value) = (self.loop_variable("key"), self.loop_variable(name));
        let item = Node::Variable(value.clone());
        let (collection, item) = match self.hole(collection).and_then(|hole| Some((hole.node.clone(), hole.form?))) {
            Some((node, Form::Single(block))) => (splat(node), self.view(item, Form::Object(block), true)),
            Some((node, form)) if let Some(Shape::List(inner) | Shape::Map(inner)) = form.shape() => {
                (node, self.view(item, Form::of_element(inner), true))
            }
            _ => (self.loose_node(collection), self.open(item)),
        };
        let key_hole = self.open(Node::Variable(key.clone()));
        [&key_hole, &item].into_iter().for_each(|hole| self.make_certain(hole));
        (Loop { key: Some(key), value, collection }, key_hole, item)
    }

    fn open_for(&mut self, parts: &For, collection: &Term, scope: &Scope) -> Result<Term> {
        let (mut head, key, value) = self.open_loop(&parts.head.value, collection);
        head.key.take_if(|_| parts.head.key.is_none());
        let (inner, outer) = (bound(scope, &parts.head, key, value), std::mem::take(&mut self.has_forced_loop));
        let mut lower = |node: &Node| self.lazily(node, &inner).map(|term| self.node(&term));
        let (key, filter) =
            (parts.key.as_ref().map(&mut lower).transpose()?, parts.filter.as_ref().map(&mut lower).transpose()?);
        let whole = For { head, key, filter, value: lower(&parts.value)?, grouped: parts.grouped };
        // A function such as `file` cannot be left for later, so the loop has to be unrolled once its elements are known.
        if std::mem::replace(&mut self.has_forced_loop, outer) {
            let forced = self.force(collection)?;
            return if forced.is_known() {
                self.closed_for(parts, &forced.into(), scope)
            } else {
                Ok(self.unknown().into())
            };
        }
        self.of(Node::For(Box::new(whole)), Type::Dynamic)
    }
}

fn bound(scope: &Scope, head: &Loop, key: Value, value: Value) -> Scope {
    let inner = scope.with(&head.value, value.into());
    head.key.as_ref().map_or_else(|| inner.clone(), |name| inner.with(name, key.into()))
}

/// The result, if every filter and key is known and no key is repeated by mistake.
fn settled(turns: &[Turn], parts: &For) -> Option<Term> {
    if turns.iter().any(|turn| turn.filter.as_ref().is_some_and(|filter| truth(filter).is_none())) {
        return None;
    }
    let entries = turns.iter().filter_map(|turn| turn.entry.as_ref());
    if parts.key.is_none() {
        return Some(tuple(entries.map(|(_, value)| value.clone()).collect()));
    }
    let mut groups: BTreeMap<String, Vec<Term>> = BTreeMap::new();
    for (key, value) in entries {
        groups.entry(key.as_ref()?.to_text()?).or_default().push(value.clone());
    }
    let entries = groups.into_iter().map(|(key, mut group)| match group.len() {
        _ if parts.grouped => Some((key, Rc::unwrap_or_clone(tuple(group)))),
        1 => Some((key, Rc::unwrap_or_clone(group.pop()?))),
        _ => None,
    });
    Some(Value::Object(entries.collect::<Option<_>>()?).into())
}
