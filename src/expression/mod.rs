//! HCL expressions, evaluated as Terraform does over views, with their unknowns and secret marks.
//!
//! Evaluation reads nothing but its scope, and its work is bounded: see [`budget`].

mod budget;
mod conditional;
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
pub mod types;
mod walk;

use std::collections::{BTreeMap, BTreeSet};

pub use budget::Work;
pub use error::ExpressionError;
pub use parse::parse_body;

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
    is_tree: bool,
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
        let root = syntax::Reader::new(source).node(parsed)?;
        Ok(Self { variables: root.free_variables(), root, is_tree: false })
    }

    /// Has the limits of [`tree::Node::evaluate`], and takes nothing from the work that an object's expressions share.
    pub fn from_tree(root: tree::Node) -> Self {
        Self { variables: root.free_variables(), root, is_tree: true }
    }

    /// Whether it only spells a value out, so that no rule of the language has a say in the result.
    pub fn is_literal(&self) -> bool {
        self.root.is_literal()
    }

    pub fn root(&self) -> &tree::Node {
        &self.root
    }

    pub fn is_tree(&self) -> bool {
        self.is_tree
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
        let budget = if self.is_tree { budget::Budget::generous() } else { budget::Budget::new(work) };
        stacker::grow(STACK_BYTES, || walk::Scope::of_views(scope, &budget).evaluate(&self.root).map(marks::settled))
    }

    /// For an expression that belongs to no object.
    pub fn evaluate(&self, scope: &BTreeMap<String, Value>) -> Result<Value> {
        self.evaluate_within(scope, &Work::default())
    }
}
