//! What the files declare, before anything but constants is evaluated.
//!
//! `syntax` finds a module's files and parses both of HCL's syntaxes to one kind of body. `module` sorts the blocks by
//! kind, with `overrides` merged in, and `tree` joins the modules that call each other. `variables` gives the root's
//! inputs their values, `providers` finds each block's provider config and schema, and `refactoring` reads `moved` and
//! `removed`.

pub mod module;
mod overrides;
pub mod providers;
pub mod refactoring;
pub mod syntax;
pub mod tree;
pub mod variables;
