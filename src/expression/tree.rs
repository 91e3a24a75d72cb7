//! Expressions as trees, for a caller that rewrites them before they are evaluated.

use super::{ExpressionError, Result, budget::Budget, marks, walk::Scope};
pub use super::{
    functions::{Function, find as function},
    syntax::{Access, For, Loop, Node, Reader},
    template::Part,
};
use crate::value::{Entries, Value};

impl Node {
    /// The value of a tree that reads no variable. The caller provides the stack.
    pub fn constant(&self) -> Result<Value> {
        Scope::new(&Entries::new(), &Budget::default()).evaluate(self).map(marks::settled)
    }
}

impl ExpressionError {
    /// Whether `try` may recover from it.
    pub fn is_catchable(&self) -> bool {
        !self.fatal
    }

    pub fn is_secret(&self) -> bool {
        self.secret
    }
}
