//! Writes evaluated blocks as manifests.

pub mod manifests;
pub mod pairing;
pub mod yaml;
