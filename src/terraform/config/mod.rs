//! What the files declare, before anything but constants is evaluated.
//!
//! `syntax` finds a module's files and parses both of HCL's syntaxes to one kind of body. `module` sorts the blocks by
//! kind and refuses what is not supported. `variables` gives each input a value of its type (`types`), and `providers`
//! says which providers are wanted and finds each block's schema.

pub mod module;
pub mod providers;
pub mod syntax;
pub mod types;
pub mod variables;
