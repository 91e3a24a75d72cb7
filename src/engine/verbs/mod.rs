//! The course of a pass for each verb.

pub mod delete;
pub mod deposed;
pub mod eviction;
pub mod reconcile;
pub mod validate;
