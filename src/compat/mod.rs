//! The compatibility harness: what a provider, or a change of its version, does to manifests.

pub mod check;
pub mod diff;
pub mod probe;
pub mod report;
pub mod run;
