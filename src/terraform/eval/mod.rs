//! Evaluates blocks as far as the files and the facts allow.
//!
//! The attributes of resources are not known before a run, so `partial` leaves an expression wherever one is read.
//! `fields` and `dynamic` sort a body into literals and such expressions by the provider's schema. `lifecycle`,
//! `conditions` and `imports` read those parts, and `draft` joins them for each instance, with what the instance has to
//! wait for. `data` decides when a data source is read, and `walk` goes through all of it.

pub mod conditions;
mod data;
pub mod draft;
mod dynamic;
pub mod fields;
pub mod imports;
pub mod lifecycle;
pub mod partial;
pub mod walk;
