//! Evaluates blocks as far as the files alone allow.
//!
//! The attributes of resources and data sources are not known before a run, so `partial` leaves an expression wherever
//! one is read. `fields` sorts a body into literals and such expressions by the provider's schema, `lifecycle` reads
//! that block, and `draft` joins them for each instance, with what the instance has to wait for.

pub mod draft;
pub mod fields;
pub mod lifecycle;
pub mod partial;
