//! Drives unmodified Terraform providers from Kubernetes custom resources.
//!
//! The product's interfaces are its commands, its CRDs and its gRPC API. Each group of modules
//! below imports only from the groups above it.

// Pure rules.
mod claim;
mod crd;
mod graph;
mod import_id;
mod manifest;
mod plan;
mod schema;
mod statefile;
mod status;
mod value;

// Providers.
mod install;
mod plugin;

// The engine.
mod engine;

// Terraform's language.
mod terraform;

// Probes and metrics.
mod telemetry;

// Its uses.
mod cli;
mod compat;
mod controller;
mod local;
mod sidecar;

/// Runs the command line of this process and returns its exit status.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
