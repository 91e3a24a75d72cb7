//! Plugin protocols 5 and 6, and the schemas that they carry.

pub mod cache;
pub mod client;
pub mod handshake;
pub mod proto;
pub mod schema;
pub mod schemas;
pub mod value;
