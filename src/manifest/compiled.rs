//! The expressions of a spec.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};

use crate::expression::Expression;

/// By the path that each one sets.
pub type Expressions = BTreeMap<String, Compiled>;

/// The expressions of an object that was generated from .tf files, by their text.
pub type Trees = Arc<BTreeMap<String, Expression>>;

/// An expression that is compiled when it is first needed, since the controller reads specs and evaluates none.
/// Clones share the result.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Compiled(Arc<Source>);

#[derive(Debug)]
struct Source {
    text: String,
    trees: Option<Trees>,
    parsed: OnceLock<Result<Expression, String>>,
}

impl Compiled {
    pub fn get(&self) -> Result<&Expression, &String> {
        let Source { text, trees, parsed } = &*self.0;
        match trees.as_ref().and_then(|trees| trees.get(text)) {
            Some(tree) => Ok(tree),
            None => parsed.get_or_init(|| Expression::parse(text).map_err(|error| error.to_string())).as_ref(),
        }
    }

    /// Its text is then parsed only if `trees` lacks it.
    pub(super) fn take_tree_from(&mut self, trees: &Trees) {
        self.0 = Arc::new(Source { text: self.0.text.clone(), trees: Some(trees.clone()), parsed: OnceLock::new() });
    }

    /// Whether it may call `sensitive` or `nonsensitive`. It goes by the text, which need not compile.
    pub fn may_mark_secrets(&self) -> bool {
        self.0.text.contains("sensitive")
    }

    /// The names that it reads. None if it does not compile.
    pub fn variables(&self) -> BTreeSet<String> {
        self.get().map(Expression::variables).unwrap_or_default()
    }
}

impl From<String> for Compiled {
    fn from(text: String) -> Self {
        Self(Arc::new(Source { text, trees: None, parsed: OnceLock::new() }))
    }
}

impl From<Compiled> for String {
    fn from(compiled: Compiled) -> Self {
        compiled.0.text.clone()
    }
}

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        self.0.text == other.0.text
    }
}
