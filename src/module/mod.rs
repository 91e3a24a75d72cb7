//! A Terraform module as a kind, with a managed resource for each of its resources.
//!
//! A Module comes to a `revision`, which holds all of its files. An instance expands one to the `child`ren that it wants,
//! and keeps in its `inventory` those that it has. `rollout` takes it from the one to the other, as far as `approval` lets it.

pub mod approval;
pub mod child;
pub mod inventory;
pub mod revision;
pub mod rollout;
