//! What users write: objects, their specs, and the way from a spec to a provider's configuration.

pub mod annotations;
pub mod config;
pub mod document;
pub mod fields;
pub mod limits;
pub mod object;
pub mod references;
pub mod spec;
pub mod stack;

pub use annotations::*;
pub use object::{Class, DEFAULT_NAMESPACE, ObjectRef, annotation, approvals, generation, is_flagged};
pub use references::{find_cycle, needs, needs_of, secret_to_write, writer_of, written_by};
pub use spec::*;
