//! What users write: objects, their specs, and the way from a spec to a provider's configuration.

mod annotations;
pub mod config;
pub mod expression;
pub mod fields;
pub mod limits;
mod object;
mod references;
mod spec;

pub use annotations::*;
pub use object::{Class, DEFAULT_NAMESPACE, ObjectRef, annotation, approvals, generation, is_flagged};
pub use references::{find_cycle, needs, needs_of, secret_to_write, writer_of, written_by};
pub use spec::*;
