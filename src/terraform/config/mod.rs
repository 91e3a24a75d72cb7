//! What the files declare, before anything is evaluated.

pub mod module;
pub mod providers;
pub mod syntax;
pub mod types;
pub mod variables;
