//! Writes evaluated blocks as manifests.
//!
//! `manifests` turns each draft into an object that remembers the lines of its block, and `yaml` prints objects for
//! `convert`. `pairing` finds the object that an instance in a state file belongs to.

pub mod manifests;
pub mod pairing;
pub mod yaml;
