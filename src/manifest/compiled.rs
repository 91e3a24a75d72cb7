//! The expressions of a spec.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};

use crate::expression::Expression;

/// By the path that each one sets.
pub type Expressions = BTreeMap<String, Compiled>;

/// An expression that is compiled when it is first needed, since the controller reads specs and evaluates none.
/// Clones share the result.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Compiled(Arc<(String, OnceLock<Result<Expression, String>>)>);

impl Compiled {
    pub fn get(&self) -> Result<&Expression, &String> {
        let (text, compiled) = &*self.0;
        compiled.get_or_init(|| Expression::parse(text).map_err(|error| error.to_string())).as_ref()
    }

    /// Whether it may call `sensitive` or `nonsensitive`. It goes by the text, which need not compile.
    pub fn may_mark_secrets(&self) -> bool {
        self.0.0.contains("sensitive")
    }

    /// The names that it reads. None if it does not compile.
    pub fn variables(&self) -> BTreeSet<String> {
        self.get().map(Expression::variables).unwrap_or_default()
    }
}

impl From<String> for Compiled {
    fn from(text: String) -> Self {
        Self(Arc::new((text, OnceLock::new())))
    }
}

impl From<Compiled> for String {
    fn from(compiled: Compiled) -> Self {
        compiled.0.0.clone()
    }
}

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}
