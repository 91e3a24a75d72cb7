//! Values of which any part may be left for later.
//!
//! Such a part is an unknown that carries the number of a [`Hole`]. So the ordinary evaluator can work on these
//! values: an operation that only moves elements about, such as `merge`, keeps the holes, and any other returns a
//! plain unknown, which becomes a new hole with the whole operation as its expression.

use std::{rc::Rc, sync::Arc};

use super::{
    Evaluator, Failure, Result,
    nodes::{self, call, free_variables},
    shapes::Form,
};
use crate::{
    expression::{
        ExpressionError,
        tree::Node,
        types::{Constraint, is_set, type_of},
    },
    value::{Type, Value},
};

/// Every unknown in it is a hole.
pub type Term = Rc<Value>;

pub struct Hole<'a> {
    pub node: Node,
    /// If it is an input or a part of one, whose fields have the manifest's names.
    pub form: Option<Form<'a>>,
    ty: Type,
    /// It cannot fail, or its failure is not this expression's to catch.
    pub is_certain: bool,
    weight: usize,
}

/// The value, unless it is secret as a whole or a hole.
pub fn public(value: &Value) -> Option<&Value> {
    (!matches!(value, Value::Secret(_)) && !value.is_unknown()).then_some(value)
}

pub fn tuple(items: Vec<Term>) -> Term {
    Value::List(items.into_iter().map(Rc::unwrap_or_clone).collect()).into()
}

pub fn secret_if(is_secret: bool, term: Term) -> Term {
    if is_secret { Rc::unwrap_or_clone(term).secret().into() } else { term }
}

/// The keys and values that a loop visits, if the outline is known. Those of a secret are secret.
pub fn pairs(value: &Value) -> Option<Vec<(Value, Value)>> {
    let hide = |it: Value| if matches!(value, Value::Secret(_)) { it.secret() } else { it };
    let pairs: Vec<(Value, &Value)> = match value.bare() {
        // Its size and its order are still open.
        _ if is_set(value) && !value.is_known() => return None,
        Value::List(items) | Value::Set(items) if is_set(value) => items.iter().map(|it| (it.clone(), it)).collect(),
        Value::List(items) => (0u64..).map(|index| Value::Number(index.into())).zip(items).collect(),
        Value::Object(entries) | Value::Map(entries) => {
            entries.iter().map(|(key, it)| (key.as_str().into(), it)).collect()
        }
        _ => return None,
    };
    Some(pairs.into_iter().map(|(key, item)| (hide(key), hide(item.clone()))).collect())
}

fn number(value: &Value) -> Option<usize> {
    let Value::Dynamic(outer) = value else { return None };
    match &outer.1 {
        Value::Dynamic(marker) if let (Type::Object(number), Value::Unknown) = &**marker => {
            number.keys().next()?.parse().ok()
        }
        _ => None,
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.items().into_iter().flatten().chain(value.entries().into_iter().flat_map(|entries| entries.values()))
}

/// The number of each hole in it. `None` stands for an unknown that is no hole.
fn numbers(value: &Value, found: &mut impl FnMut(Option<usize>)) {
    match value {
        Value::Secret(inner) => numbers(inner, found),
        _ if value.is_unknown() => found(number(value)),
        _ => children(value).for_each(|child| numbers(child, found)),
    }
}

pub fn has_only_holes(value: &Value) -> bool {
    let mut has_only = true;
    numbers(value, &mut |number| has_only &= number.is_some());
    has_only
}

pub fn failure(error: &ExpressionError, replay: impl FnOnce() -> Node) -> Failure {
    match error.to_string() {
        message if error.is_catchable() => {
            Failure::Value { message, replay: Box::new(replay()), is_secret: error.is_secret() }
        }
        message => Failure::Refused(message),
    }
}

impl<'a> Evaluator<'a> {
    fn add_hole(&mut self, node: Node, form: Option<Form<'a>>, ty: Type, is_certain: bool) -> Value {
        let marker = Type::Object([(self.holes.len().to_string(), Type::Dynamic)].into());
        self.holes.push(Hole { weight: nodes::weight(&node), node, form, ty: ty.clone(), is_certain });
        Value::Dynamic(Box::new((ty, Value::Dynamic(Box::new((marker, Value::Unknown))))))
    }

    /// A hole for an expression whose result has Terraform's names.
    pub fn typed(&mut self, node: Node, ty: Type) -> Value {
        self.add_hole(node, None, ty, false)
    }

    pub fn open(&mut self, node: Node) -> Value {
        self.typed(node, Type::Dynamic)
    }

    pub fn view(&mut self, node: Node, form: Form<'a>, is_certain: bool) -> Value {
        self.add_hole(node, Some(form), form.ty(), is_certain)
    }

    /// What no expression can give, but only an expansion after the apply.
    pub fn unknown(&mut self) -> Value {
        self.open(Node::Literal(Value::Unknown))
    }

    /// If the value is a hole as it was made, and has not been converted since.
    pub fn hole(&self, value: &Value) -> Option<&Hole<'a>> {
        self.holes.get(number(value)?).filter(|hole| hole.ty == type_of(value))
    }

    pub fn is_certain(&self, value: &Value) -> bool {
        let mut is_certain = true;
        numbers(value, &mut |number| is_certain &= number.is_some_and(|at| self.holes[at].is_certain));
        is_certain
    }

    /// For a named value. If that fails, the fault is its own, and no `try` around its name could catch it.
    pub fn make_certain(&mut self, value: &Value) {
        numbers(value, &mut |number| number.into_iter().for_each(|at| self.holes[at].is_certain = true));
    }

    /// About one for each value or operation in it.
    pub fn weight(&self, value: &Value) -> usize {
        let mut weight = nodes::value_weight(value);
        numbers(value, &mut |number| weight += number.map_or(0, |at| self.holes[at].weight));
        weight
    }

    /// An expression for the value as Terraform has it.
    pub fn node(&self, value: &Value) -> Node {
        let converted = |node, ty: &Type| Node::Convert(Box::new(node), Arc::new(Constraint::from(ty)));
        if let Some(hole) = number(value).map(|at| &self.holes[at]) {
            let (node, ty) =
                (hole.form.map_or_else(|| hole.node.clone(), |form| form.rebuilt(hole.node.clone())), type_of(value));
            return if ty == hole.ty || ty == Type::Dynamic { node } else { converted(node, &ty) };
        }
        match value {
            _ if value.is_known() => Node::Literal(value.clone()),
            Value::Secret(inner) => call("sensitive", vec![self.node(inner)]),
            Value::Dynamic(typed) => converted(self.node(&typed.1), &typed.0),
            Value::List(items) | Value::Set(items) => Node::List(items.iter().map(|item| self.node(item)).collect()),
            Value::Object(entries) | Value::Map(entries) => {
                nodes::object(entries.iter().map(|(key, item)| (key.as_str(), self.node(item))))
            }
            _ => Node::Literal(Value::Unknown),
        }
    }

    /// The same for a reader to which a list is as good as a tuple, and a map as an object.
    pub fn loose_node(&self, value: &Value) -> Node {
        match (self.hole(value), value) {
            (Some(Hole { node, form: Some(form), .. }), _) if form.is_plain() => node.clone(),
            (None, Value::Dynamic(typed)) if matches!(typed.0, Type::List(_) | Type::Map(_)) && !value.is_unknown() => {
                self.node(&typed.1)
            }
            _ => self.node(value),
        }
    }

    /// Evaluates the expression if it reads nothing. `ty` is what is known of its type otherwise.
    pub fn of(&mut self, node: Node, ty: Type) -> Result<Term> {
        if !free_variables(&node).is_empty() {
            return Ok(self.typed(node, ty).into());
        }
        match node.constant() {
            Ok(value) if value.is_known() => Ok(value.into()),
            Ok(_) => Ok(self.typed(node, ty).into()),
            Err(error) => Err(failure(&error, || node)),
        }
    }

    /// Applies an operation that computes its result.
    pub fn reduce(&mut self, terms: &[Term], build: impl Fn(Vec<Node>) -> Node) -> Result<Term> {
        self.reduce_by(terms, false, Self::node, build)
    }

    /// With `keeps_holes`, a hole in the result is taken for the argument's own. `write` gives an argument's expression.
    pub fn reduce_by(
        &mut self,
        terms: &[Term],
        keeps_holes: bool,
        write: fn(&Self, &Value) -> Node,
        build: impl Fn(Vec<Node>) -> Node,
    ) -> Result<Term> {
        self.spend(terms.iter().map(|term| nodes::value_weight(term)).sum())?;
        let trial = build(terms.iter().map(|term| Node::Literal(Value::clone(term))).collect());
        let residue = |this: &Self| build(terms.iter().map(|term| write(this, term)).collect());
        match trial.constant() {
            Ok(value) if value.is_known() || (keeps_holes && has_only_holes(&value)) => Ok(value.into()),
            Ok(value) => self.of(residue(self), type_of(&value)),
            Err(error) if keeps_holes || terms.iter().all(|term| term.is_known()) => {
                Err(failure(&error, || residue(self)))
            }
            Err(_) => self.of(residue(self), Type::Dynamic),
        }
    }
}
