//! Drives unmodified Terraform providers from Kubernetes custom resources.
//!
//! The product's interfaces are its commands, its CRDs and its gRPC API. `docs/contributing/architecture.md` has the
//! layers, and `tests/test_layout.py` holds the modules to them.

mod claim;
mod cli;
mod cluster;
mod compat;
mod controller;
mod crd;
mod engine;
mod expression;
mod graph;
mod import_id;
mod install;
mod manifest;
mod module;
mod plan;
mod plugin;
mod runner;
mod schema;
mod sidecar;
#[cfg(test)]
mod simulation;
mod source;
mod statefile;
mod status;
mod store;
mod system;
mod telemetry;
mod terraform;
mod ui;
mod value;

/// Runs the command line of this process and returns its exit status.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
