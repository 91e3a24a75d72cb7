//! HCL expressions, evaluated as Terraform does over views, with their unknowns and secret marks.
//!
//! Evaluation reads nothing but its scope, and its work is bounded: see [`budget`].

mod budget;
mod convert;
mod error;
mod functions;
mod loops;
mod marks;
mod operators;
mod parse;
mod render;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod traverse;
pub mod tree;
mod walk;

use std::collections::{BTreeMap, BTreeSet};

pub use budget::Work;
pub use error::ExpressionError;

use crate::value::Value;

type Result<T, E = ExpressionError> = std::result::Result<T, E>;

/// The parser and the walker recurse. Their limits on nesting keep them within this, whatever thread calls them.
const STACK_BYTES: usize = 16 << 20;

/// The bytes that a result counts for in limits.
pub fn size(result: &Value) -> usize {
    budget::weight(result, 0).unwrap_or(usize::MAX)
}

#[derive(Clone, Debug)]
pub struct Expression {
    root: syntax::Node,
    variables: BTreeSet<String>,
}

impl Expression {
    /// Checks the syntax and the names of functions.
    pub fn parse(text: &str) -> Result<Self> {
        stacker::grow(STACK_BYTES, || {
            parse::parse(text).and_then(|(parsed, source)| Self::from_syntax(&parsed, &source))
        })
    }

    /// Takes an expression that was parsed from `source`, which may be a whole file.
    pub fn from_syntax(parsed: &hcl::edit::expr::Expression, source: &str) -> Result<Self> {
        let mut reader = syntax::Reader::new(source);
        let root = reader.node(parsed)?;
        Ok(Self { root, variables: reader.free })
    }

    /// The names that the expression reads from its scope.
    pub fn variables(&self) -> BTreeSet<String> {
        self.variables.clone()
    }

    /// The scope must hold every one of [`Self::variables`]: not even `try` excuses a missing one.
    pub fn evaluate_within(&self, scope: &BTreeMap<String, Value>, work: &Work) -> Result<Value> {
        if let Some(missing) = self.variables.iter().find(|name| !scope.contains_key(*name)) {
            let hint = error::suggestion(missing, scope.keys().map(String::as_str));
            return Err(ExpressionError::new(format!("there is no input named {missing}{hint}")));
        }
        let budget = budget::Budget::new(work);
        stacker::grow(STACK_BYTES, || walk::Scope::new(scope, &budget).evaluate(&self.root).map(marks::settled))
    }

    /// For an expression that belongs to no object.
    pub fn evaluate(&self, scope: &BTreeMap<String, Value>) -> Result<Value> {
        self.evaluate_within(scope, &Work::default())
    }
}
