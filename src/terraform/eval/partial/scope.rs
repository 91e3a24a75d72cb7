//! Where an expression is evaluated.

use std::rc::Rc;

use super::Term;
use crate::value::Value;

/// A module instance, and the names that loops, `count`, `for_each` and `dynamic` bind in it.
#[derive(Clone, Default)]
pub struct Scope {
    pub frame: usize,
    innermost: Option<Rc<Binding>>,
    /// A template file sees nothing but its bindings.
    pub is_sealed: bool,
    /// The expression may be dropped before the expansion ends, so its address in memory does not identify it.
    pub is_transient: bool,
    /// The address of the instance or the named value that is being evaluated.
    pub owner: Rc<str>,
}

struct Binding {
    name: String,
    term: Term,
    /// How many bindings lie outside it.
    depth: usize,
    outer: Option<Rc<Binding>>,
}

impl Scope {
    pub fn of(frame: usize, owner: &str) -> Self {
        Self { frame, owner: owner.into(), ..Self::default() }
    }

    pub fn owned_by(&self, owner: &str) -> Self {
        Self { owner: owner.into(), ..self.clone() }
    }

    pub fn transient(&self) -> Self {
        Self { is_transient: true, ..self.clone() }
    }

    pub fn sealed(&self) -> Self {
        Self { is_sealed: true, ..self.transient() }.hiding()
    }

    /// The depth goes on counting, so that what is bound from here on is not taken for an outer binding.
    fn hiding(self) -> Self {
        let wall = Binding { name: String::new(), term: Term::default(), depth: self.depth(), outer: None };
        Self { innermost: Some(Rc::new(wall)), ..self }
    }

    pub fn with(&self, name: &str, term: Term) -> Self {
        let binding = Binding { name: name.to_owned(), term, depth: self.depth(), outer: self.innermost.clone() };
        Self { innermost: Some(Rc::new(binding)), ..self.clone() }
    }

    /// Binds a name such as `each` to an object of `key` and `value`.
    pub fn iterating(&self, name: &str, key: Value, value: Value) -> Self {
        self.with(name, Value::Object([("key".into(), key), ("value".into(), value)].into()).into())
    }

    pub fn depth(&self) -> usize {
        self.innermost.as_ref().map_or(0, |binding| binding.depth + 1)
    }

    fn bindings(&self) -> impl Iterator<Item = &Binding> {
        std::iter::successors(self.innermost.as_deref(), |binding| binding.outer.as_deref())
    }

    /// With its depth.
    pub fn get(&self, name: &str) -> Option<(&Term, usize)> {
        self.bindings().find(|binding| binding.name == name).map(|binding| (&binding.term, binding.depth))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.bindings().map(|binding| &binding.name)
    }
}
