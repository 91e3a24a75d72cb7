//! What users write: objects, their specs, and the way from a spec to a provider's configuration.

pub mod annotations;
pub mod approver;
pub mod compiled;
pub mod config;
pub mod document;
pub mod fields;
pub mod input_grant;
pub mod interface;
pub mod limits;
pub mod module;
pub mod moved_from;
pub mod object;
pub mod references;
pub mod spec;
pub mod stack;
pub mod typed;
pub mod write_secret;

pub use annotations::*;
pub use approver::FIELD_MANAGER;
pub use compiled::{Compiled, Expressions, Trees};
pub use object::{Class, Coordinates, DEFAULT_NAMESPACE, ObjectRef, annotation};
pub use references::{config_needs, find_cycle, with_needs_of_configs, written_by};
pub use spec::*;
pub use typed::Manifest;
pub use write_secret::WriteSecret;
