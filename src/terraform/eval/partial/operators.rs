//! Objects, templates, operators and conditionals.

use std::rc::Rc;

use hcl::edit::expr::BinaryOperator;

use super::{
    Evaluator, Failure, Result, Scope, Term, gathered,
    holes::{failure, has_only_holes, public, secret_if},
    nodes,
    shapes::Form,
};
use crate::{
    expression::{
        tree::{Node, Part},
        types::{convert, type_of},
    },
    value::{Type, Value},
};

/// Whether a condition holds, if that is known.
pub fn truth(value: &Value) -> Option<bool> {
    match convert(value.clone(), &Type::Bool).ok()?.bare() {
        Value::Bool(holds) => Some(*holds),
        _ => None,
    }
}

impl Evaluator<'_> {
    pub fn object(&mut self, entries: &[(Node, Node)], scope: &Scope) -> Result<Term> {
        let pairs = gathered(
            entries.iter().map(|(key, value)| Ok((self.evaluate(key, scope)?, self.evaluate(value, scope)?))),
        )?;
        match pairs.iter().map(|(key, _)| key.to_text()).collect::<Option<Vec<_>>>() {
            Some(keys) => {
                let is_secret = pairs.iter().any(|(key, _)| key.has_secret());
                let entries = keys.into_iter().zip(pairs.into_iter().map(|(_, value)| Rc::unwrap_or_clone(value)));
                Ok(secret_if(is_secret, Value::Object(entries.collect()).into()))
            }
            None => {
                let pairs = pairs.iter().map(|(key, value)| (self.node(key), self.node(value)));
                self.of(Node::Object(pairs.collect()), Type::Dynamic)
            }
        }
    }

    pub fn template(&mut self, parts: &[Part], scope: &Scope) -> Result<Term> {
        let mut left: Vec<Part> = Vec::new();
        for part in parts {
            let term = match part {
                Part::Value(node) => self.evaluate(node, scope)?,
                _ => self.evaluate(&nodes::part_as_expression(part), &scope.transient())?,
            };
            let pieces = match (public(&term).and_then(Value::to_text), self.node(&term)) {
                (Some(text), _) => vec![Part::Text(text)],
                (_, Node::Template(inner)) => inner,
                (_, node) => vec![Part::Value(node)],
            };
            for piece in pieces {
                match (left.last_mut(), piece) {
                    (Some(Part::Text(text)), Part::Text(more)) => text.push_str(&more),
                    (_, piece) => left.push(piece),
                }
            }
        }
        self.of(Node::Template(left), Type::String)
    }

    pub fn binary(&mut self, operator: BinaryOperator, operands: &[Node; 2], scope: &Scope) -> Result<Term> {
        use BinaryOperator::{And, Eq, NotEq, Or};
        let evaluate = if matches!(operator, And | Or) { Self::lazily } else { Self::evaluate };
        let terms = gathered(operands.iter().map(|operand| evaluate(self, operand, scope)))?;
        // A comparison with null looks at nothing inside the other operand, however large that is.
        let is_never_null = |term: &Term| match self.hole(term) {
            Some(hole) => {
                matches!((&hole.node, hole.form), (Node::Template(_), _) | (Node::Variable(_), Some(Form::Object(_))))
            }
            None => public(term).is_some_and(|value| !value.is_null()),
        };
        let is_null = |term: &Term| public(term).is_some_and(Value::is_null);
        if matches!(operator, Eq | NotEq) && terms.iter().any(is_null) && terms.iter().any(is_never_null) {
            return Ok(Value::Bool(operator == NotEq).into());
        }
        let write = if terms.iter().any(is_null) { Self::loose_node } else { Self::node };
        self.reduce_by(&terms, false, write, |mut nodes| {
            Node::Binary(operator, Box::new([nodes.remove(0), nodes.remove(0)]))
        })
    }

    pub fn conditional(&mut self, [condition, then, otherwise]: &[Node; 3], scope: &Scope) -> Result<Term> {
        let choice = |nodes: Vec<Node>| Node::Conditional(Box::new([0, 1, 2].map(|at| nodes[at].clone())));
        let condition = self.evaluate(condition, scope)?;
        let Some(holds) = truth(&condition) else {
            let terms = [condition, self.lazily(then, scope)?, self.lazily(otherwise, scope)?];
            return self.reduce(&terms, choice);
        };
        let (taken, other) = if holds { (then, otherwise) } else { (otherwise, then) };
        let taken = self.evaluate(taken, scope)?;
        // The other branch lends only its type.
        let other = match self.evaluate(other, scope) {
            Err(Failure::Value { .. }) => Term::default(),
            other => other?,
        };
        Ok(secret_if(condition.has_secret(), self.unified_with(taken, &other)?))
    }

    fn unified_with(&mut self, taken: Term, other: &Value) -> Result<Term> {
        if matches!(other, Value::Null) || type_of(&taken) == type_of(other) {
            return Ok(taken);
        }
        let choice =
            Node::Conditional(Box::new([Value::Bool(true), Value::clone(&taken), other.clone()].map(Node::Literal)));
        match choice.constant() {
            Ok(value) if has_only_holes(&value) => Ok(value.into()),
            Err(error) if taken.is_known() && other.is_known() => Err(failure(&error, || choice)),
            // A hole does not state all of its type, so the branches may agree after all.
            _ => Ok(taken),
        }
    }
}
