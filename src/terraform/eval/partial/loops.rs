//! `count`, `for_each` and `for` expressions.

use std::collections::BTreeMap;

use super::{
    Evaluator, Result, Scope, Term,
    nodes::{self, attribute, call, comprehension, splat},
    shapes::Form,
};
use crate::{
    expression::tree::{For, Loop, Node},
    schema::Shape,
    source::SourceError,
    statefile::address::{Address, Key},
    terraform::config::syntax::{Body, Item},
    value::Value,
};

const MAX_INSTANCES: usize = 10_000;
/// What a generated block counts towards the limit on work.
const BLOCK_WORK: usize = 100;

pub struct Iteration<'a> {
    pub key: Option<Key>,
    pub scope: Scope<'a>,
}

impl Iteration<'_> {
    /// `block` is `TYPE.NAME` or `data.TYPE.NAME`.
    pub fn address(&self, block: &str) -> String {
        let (type_name, name) = block.rsplit_once('.').unwrap_or_default();
        Address { type_name: type_name.to_owned(), name: name.to_owned(), key: self.key.clone() }.to_string()
    }
}

impl<'a> Scope<'a> {
    /// Binds a name such as `each` to an object of `key` and `value`.
    pub fn iterating(&self, name: &str, key: Value, value: Term<'a>) -> Self {
        self.with(name, Term::object(BTreeMap::from([("key".into(), key.into()), ("value".into(), value)])))
    }
}

/// What one turn of a `for` adds, unless a filter that is still open drops it.
struct Turn<'a> {
    filter: Option<Term<'a>>,
    key: Option<Term<'a>>,
    value: Term<'a>,
}

impl<'a> Evaluator<'a> {
    pub fn instances(&mut self, body: &Body) -> Result<Vec<Iteration<'a>>, SourceError> {
        match (body.get("count"), body.get("for_each")) {
            (Some(count), Some(_)) => Err(count.error("a block takes count or for_each, not both")),
            (Some(count), None) => self.counted(count),
            (None, Some(for_each)) => self.keyed(for_each),
            (None, None) => Ok(vec![Iteration { key: None, scope: Scope::default() }]),
        }
    }

    fn admit(&mut self, count: usize, item: &Item) -> Result<(), SourceError> {
        if count > MAX_INSTANCES - self.instances {
            return Err(item.error(format!("count and for_each make more than the limit of {MAX_INSTANCES} instances")));
        }
        self.instances += count;
        Ok(())
    }

    fn counted(&mut self, item: &Item) -> Result<Vec<Iteration<'a>>, SourceError> {
        let count = self.known(item, &Scope::default())?.to_text().and_then(|text| text.parse().ok());
        let count = count.ok_or_else(|| item.error("expected a whole number, zero or more"))?;
        self.admit(count, item)?;
        let instance = |index: usize| {
            let count = Value::Object([("index".to_owned(), Value::Number((index as u64).into()))].into());
            Iteration { key: Some(Key::Index(index)), scope: Scope::default().with("count", count.into()) }
        };
        Ok((0..count).map(instance).collect())
    }

    fn keyed(&mut self, item: &Item) -> Result<Vec<Iteration<'a>>, SourceError> {
        let term = self.argument(item, &Scope::default())?;
        let expected = || item.error("expected a map, or a set of strings such as toset([\"a\", \"b\"])");
        let pairs = match (&term, term.pairs()) {
            (_, Some(pairs)) if term.entries().is_some() || matches!(term.value(), Some(Value::Set(_))) => pairs,
            (Term::Open(_) | Term::View(..), _) => return Err(item.error(term.why_unknown())),
            (Term::Known(_), None) if term.public().is_none() => {
                return Err(item.error("is sensitive, and its keys would show in the names of the instances"));
            }
            _ => return Err(expected()),
        };
        self.admit(pairs.len(), item)?;
        let instances = pairs.into_iter().map(|(key, value)| match &key {
            Value::String(name) => Ok(Iteration {
                key: Some(Key::Name(name.clone())),
                scope: Scope::default().iterating("each", key, value),
            }),
            _ => Err(expected()),
        });
        instances.collect()
    }

    /// The keys and values that a `dynamic` or an `import` block repeats for. Those of a secret are secret.
    pub fn elements(&mut self, item: &Item, scope: &Scope<'a>) -> Result<Vec<(Value, Term<'a>)>, SourceError> {
        let term = self.argument(item, scope)?;
        let Some(whole) = term.value() else { return term.pairs().ok_or_else(|| item.error(term.why_unknown())) };
        let pairs = Term::from(whole.bare().clone()).pairs().ok_or_else(|| item.error("expected a list or a map"))?;
        self.spend(pairs.len() * BLOCK_WORK).map_err(|failure| failure.at(item))?;
        if pairs.len() > MAX_INSTANCES {
            return Err(item.error(format!("has more than the limit of {MAX_INSTANCES} elements")));
        }
        let hide =
            |(key, value): (Value, Term)| (key.secret(), value.value().cloned().unwrap_or_default().secret().into());
        Ok(if term.public().is_some() { pairs } else { pairs.into_iter().map(hide).collect() })
    }

    pub fn loop_variable(&mut self, name: &str) -> String {
        self.loops += 1;
        format!("{name}#{}", self.loops)
    }

    pub fn for_expression(&mut self, parts: &For, scope: &Scope<'a>) -> Result<Term<'a>> {
        let collection = self.evaluate(&parts.head.collection, scope)?;
        let Some(pairs) = collection.pairs() else { return self.open_loop(parts, &collection, scope) };
        let mut turns = Vec::new();
        for (key, value) in pairs {
            let inner = bound(scope, &parts.head, key.into(), value);
            let filter = parts.filter.as_ref().map(|filter| self.evaluate(filter, &inner)).transpose()?;
            if filter.as_ref().and_then(Term::truth) == Some(false) {
                continue;
            }
            let filter = filter.filter(|filter| filter.truth().is_none());
            let evaluate = if filter.is_some() { Self::lazily } else { Self::evaluate };
            let key = parts.key.as_ref().map(|key| evaluate(self, key, &inner)).transpose()?;
            turns.push(Turn { filter, key, value: evaluate(self, &parts.value, &inner)? });
        }
        settled(&turns, parts).map_or_else(|| Term::of(self.unsettled(&turns, parts)), Ok)
    }

    /// The turns written out, for when a filter or a key is left for later.
    fn unsettled(&mut self, turns: &[Turn], parts: &For) -> Node {
        let (once, entry) = (self.loop_variable("once"), self.loop_variable("entry"));
        let lists = turns.iter().map(|Turn { filter, key, value }| {
            let pair = |key: &Term| nodes::object([("key", key.node()), ("value", value.node())]);
            let element = key.as_ref().map_or_else(|| value.node(), pair);
            let Some(filter) = filter else { return Node::List(vec![element]) };
            let turn = comprehension(&once, Node::List(vec![Node::Literal(Value::Null)]), element);
            Node::For(Box::new(For { filter: Some(filter.node()), ..turn }))
        });
        let all = call("concat", lists.collect());
        let part = |name| attribute(Node::Variable(entry.clone()), name);
        if parts.key.is_none() {
            return all;
        }
        let entries = comprehension(&entry, all, part("value"));
        Node::For(Box::new(For { key: Some(part("key")), grouped: parts.grouped, ..entries }))
    }

    fn open_loop(&mut self, parts: &For, collection: &Term<'a>, scope: &Scope<'a>) -> Result<Term<'a>> {
        let key = parts.head.key.as_ref().map(|name| self.loop_variable(name));
        let value = self.loop_variable(&parts.head.value);
        let item = Node::Variable(value.clone()).into();
        let (collection, item) = match collection {
            Term::View(node, Form::Single(block)) => (splat(Node::clone(node)), Term::View(item, Form::Object(block))),
            Term::View(node, form) if let Some(Shape::List(inner) | Shape::Map(inner)) = form.shape() => {
                (Node::clone(node), Term::View(item, Form::of_element(inner)))
            }
            _ => (collection.node(), Term::Open(item)),
        };
        let inner = bound(scope, &parts.head, Term::Open(Node::Variable(key.clone().unwrap_or_default()).into()), item);
        let mut lower = |node: &Node| self.lazily(node, &inner).map(|term| term.node());
        Term::of(Node::For(Box::new(For {
            head: Loop { key, value, collection },
            key: parts.key.as_ref().map(&mut lower).transpose()?,
            filter: parts.filter.as_ref().map(&mut lower).transpose()?,
            value: lower(&parts.value)?,
            grouped: parts.grouped,
        })))
    }
}

fn bound<'a>(scope: &Scope<'a>, head: &Loop, key: Term<'a>, value: Term<'a>) -> Scope<'a> {
    let mut inner = scope.with(&head.value, value);
    inner.bound.extend(head.key.clone().map(|name| (name, key)));
    inner
}

/// The result, if every filter and key is known and no key is repeated by mistake.
fn settled<'a>(turns: &[Turn<'a>], parts: &For) -> Option<Term<'a>> {
    if turns.iter().any(|turn| turn.filter.is_some()) {
        return None;
    }
    if parts.key.is_none() {
        return Some(Term::list(turns.iter().map(|turn| turn.value.clone()).collect()));
    }
    let mut groups: BTreeMap<String, Vec<Term>> = BTreeMap::new();
    for turn in turns {
        groups.entry(turn.key.as_ref()?.public()?.to_text()?).or_default().push(turn.value.clone());
    }
    let entries = groups.into_iter().map(|(key, group)| match &group[..] {
        _ if parts.grouped => Some((key, Term::list(group))),
        [only] => Some((key, only.clone())),
        _ => None,
    });
    entries.collect::<Option<_>>().map(Term::object)
}
