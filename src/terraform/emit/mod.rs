//! Writes evaluated blocks as manifests.
//!
//! `names` gives each instance its resource, `manifests` turns each draft into an object that remembers the lines of its
//! block, and `yaml` prints objects for `convert`.

pub mod manifests;
pub mod names;
pub mod yaml;
