//! Evaluates blocks as far as the files alone allow.

pub mod draft;
pub mod fields;
pub mod lifecycle;
pub mod partial;
