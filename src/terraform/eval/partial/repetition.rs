//! `count`, `for_each` and `enabled`.

use super::{
    Evaluator, Failure, Named, Result, Scope, Term,
    holes::{pairs, public},
    operators::truth,
};
use crate::{
    expression::types::is_set,
    statefile::address::Key,
    terraform::{
        Purpose,
        config::syntax::{Body, Item},
    },
    value::Value,
};

const MAX_INSTANCES: usize = 10_000;

/// Keys with their values.
type Pairs = Vec<(Value, Value)>;
/// What a generated block counts towards the limit on work.
const BLOCK_WORK: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Single,
    Count,
    ForEach,
}

/// The instances of a resource or a module call.
pub struct Repetition {
    kind: Kind,
    /// Sorted by key.
    pub iterations: Vec<(Option<Key>, Scope)>,
    /// The argument that is known only after an apply. A validation then has one iteration, with unknown bindings.
    pub deferring: Option<&'static str>,
    pub named: Named,
}

impl Repetition {
    pub fn has_keys(&self) -> bool {
        self.kind != Kind::Single
    }

    pub fn position(&self, key: &Value) -> Option<usize> {
        let text = public(key)?.to_text()?;
        let key = Some(if self.kind == Kind::Count { Key::Index(text.parse().ok()?) } else { Key::Name(text) });
        self.iterations.binary_search_by(|(own, _)| own.cmp(&key)).ok()
    }

    /// What the block's address means in an expression, given a value for each iteration.
    pub fn collect(&self, mut values: Vec<Value>) -> Value {
        match self.kind {
            Kind::Single => values.pop().unwrap_or_default(),
            Kind::Count => Value::List(values),
            Kind::ForEach => {
                let keys = self.iterations.iter().filter_map(|(key, _)| key.as_ref().map(Key::text));
                Value::Object(keys.zip(values).collect())
            }
        }
    }
}

type Iterations = Option<Vec<(Option<Key>, Scope)>>;

impl Evaluator<'_> {
    pub fn repeat(&mut self, body: &Body, scope: &Scope) -> Result<Repetition> {
        let lifecycle = body.only_block("lifecycle")?.map(|it| it.body).unwrap_or_default();
        let given = [body.get("count"), body.get("for_each"), lifecycle.get("enabled")];
        let (found, named) = self.naming(|this| match given {
            [None, None, None] => Ok((Kind::Single, "", Some(vec![(None, scope.clone())]))),
            [Some(item), None, None] => Ok((Kind::Count, "count", this.counted(item, scope)?)),
            [None, Some(item), None] => Ok((Kind::ForEach, "for_each", this.keyed(item, scope)?)),
            [None, None, Some(item)] => Ok((Kind::Single, "enabled", this.enabled(item, scope)?)),
            [Some(item), ..] | [_, Some(item), _] => {
                Err(Failure::from(item.error("a block takes only one of count, for_each and lifecycle.enabled")))
            }
        });
        self.named.add(&named);
        let (kind, argument, iterations) = found?;
        let deferring = iterations.is_none().then_some(argument);
        let iterations = match iterations {
            None if self.facts.purpose == Purpose::Validate => {
                let count = Value::Object([("index".to_owned(), self.unknown())].into());
                vec![(None, scope.with("count", count.into()).iterating("each", self.unknown(), self.unknown()))]
            }
            iterations => iterations.unwrap_or_default(),
        };
        Ok(Repetition { kind, iterations, deferring, named })
    }

    fn admit(&mut self, count: usize, item: &Item) -> Result<()> {
        if count > MAX_INSTANCES - self.repetitions {
            return Err(item
                .error(format!("count and for_each make more than the limit of {MAX_INSTANCES} instances"))
                .into());
        }
        self.repetitions += count;
        Ok(())
    }

    fn counted(&mut self, item: &Item, scope: &Scope) -> Result<Iterations> {
        let count = self.forced_argument(item, scope)?;
        if count.is_unknown() {
            return Ok(None);
        }
        let count = count.to_text().and_then(|text| text.parse().ok());
        let count = count.ok_or_else(|| item.error("expected a whole number, zero or more"))?;
        self.admit(count, item)?;
        let iteration = |index: usize| {
            let count = Value::Object([("index".to_owned(), Value::Number((index as u64).into()))].into());
            (Some(Key::Index(index)), scope.with("count", count.into()))
        };
        Ok(Some((0..count).map(iteration).collect()))
    }

    fn enabled(&mut self, item: &Item, scope: &Scope) -> Result<Iterations> {
        let flag = self.forced_argument(item, scope)?;
        match public(&flag).and_then(truth) {
            None if flag.is_unknown() => Ok(None),
            None => Err(item.error("expected true or false, and not sensitive").into()),
            Some(is_on) => Ok(Some(Vec::from_iter(is_on.then(|| (None, scope.clone()))))),
        }
    }

    fn keyed(&mut self, item: &Item, scope: &Scope) -> Result<Iterations> {
        let term = self.argument(item, scope)?;
        let expected = || item.error("expected a map, or a set of strings such as toset([\"a\", \"b\"])");
        let Some((outline, elements)) = self.elements(&term, item)? else { return Ok(None) };
        if matches!(*outline, Value::Secret(_)) {
            return Err(item.error("is sensitive, and its keys would show in the names of the instances").into());
        }
        if outline.entries().is_none() && !is_set(&outline) {
            return Err(expected().into());
        }
        self.admit(elements.len(), item)?;
        let iterations = elements.into_iter().map(|(key, value)| match &key {
            Value::String(name) => Ok((Some(Key::Name(name.clone())), scope.iterating("each", key, value))),
            _ => Err(expected().into()),
        });
        iterations.collect::<Result<_>>().map(Some)
    }

    /// The collection as far as it is known, with the keys and values that a block repeats for.
    /// `None` if only an apply can tell the keys.
    pub fn elements(&mut self, term: &Term, item: &Item) -> Result<Option<(Term, Pairs)>> {
        let is_open = |value: &Value| value.is_unknown() || (is_set(value) && !value.is_known());
        let outline =
            if is_open(term) { self.force(term).map_err(|failure| failure.at(item))?.into() } else { term.clone() };
        if is_open(&outline) {
            return Ok(None);
        }
        let mut elements = pairs(&outline).ok_or_else(|| item.error("expected a list, a set or a map"))?;
        if elements.len() > MAX_INSTANCES {
            return Err(item.error(format!("has more than the limit of {MAX_INSTANCES} elements")).into());
        }
        self.spend(elements.len() * BLOCK_WORK).map_err(|failure| failure.at(item))?;
        if is_open(term) && !is_set(&outline) {
            // Only the keys are fixed. A converted manifest goes on reading the values, and so does one that waits.
            let is_live = self.facts.purpose == Purpose::Convert;
            for (key, value) in elements.iter_mut().filter(|(_, value)| is_live || !value.is_known()) {
                *value = Value::clone(&*self.select(term, key, false).map_err(|failure| failure.at(item))?);
            }
        }
        elements.iter().for_each(|(_, value)| self.make_certain(value));
        Ok(Some((outline, elements)))
    }
}
