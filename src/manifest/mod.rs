//! What users write: objects, their specs, and the way from a spec to a provider's configuration.

pub mod annotations;
pub mod compiled;
pub mod config;
pub mod document;
pub mod fields;
pub mod limits;
pub mod object;
pub mod references;
pub mod spec;
pub mod stack;
pub mod typed;

pub use annotations::*;
pub use compiled::{Compiled, Expressions, Trees};
pub use object::{Class, DEFAULT_NAMESPACE, ObjectRef, annotation};
pub use references::{find_cycle, written_by};
pub use spec::*;
pub use typed::Manifest;
