//! Where records are kept: in Secrets, or in a folder.

pub mod access;
pub mod envelope;
pub mod folder;
pub mod secrets;
