//! What users write: objects, their specs, and the way from a spec to a provider's configuration.

pub mod config;
pub mod expression;
pub mod fields;
pub mod limits;
mod object;
mod references;
mod spec;

pub use object::{Class, DEFAULT_NAMESPACE, ObjectRef, annotation, approvals, generation, is_flagged};
pub use references::{find_cycle, inputs_of, needs, needs_of};
pub use spec::*;

pub const APPROVE_ANNOTATION: &str = "tfbridge.dev/approve";
pub const PREVENT_DESTROY_ANNOTATION: &str = "tfbridge.dev/prevent-destroy";
pub const PAUSED_ANNOTATION: &str = "tfbridge.dev/paused";
