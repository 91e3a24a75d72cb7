//! From the names in a manifest to values and a running provider.

pub mod data;
pub mod desired;
pub mod evaluate;
pub mod inputs;
pub mod provider;
pub mod settings;
pub mod target;
pub mod write_secret;
