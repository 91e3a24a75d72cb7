//! The rules of planning, as functions of values.

pub mod action;
pub mod changes;
pub mod checks;
pub mod gate;
pub mod id;
pub mod ignore;
pub mod ownership;
#[cfg(test)]
mod properties;
pub mod proposed;
pub mod reviewed;
pub mod skew;
pub mod triggers;
