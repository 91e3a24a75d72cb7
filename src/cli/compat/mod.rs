//! `tfbridge compat`.

mod check;
mod diff;
mod run;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::{Common, Format};
use crate::{compat::report::Report, ui::terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Check that every resource type of a provider works as a Kubernetes kind, with no credentials and no network
    Check(check::Check),
    /// List what a change of version does to manifests, and rehearse it on your objects. Writes nothing
    Diff(diff::Diff),
    /// Take real objects through the steps of scenarios, and destroy them again
    Run(run::Run),
}

impl Command {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let report: Report = match self {
            Self::Check(check) => check.run(common).await?,
            Self::Diff(diff) => diff.run(common).await?,
            Self::Run(run) => run.run(common).await?,
        };
        match common.output {
            Format::Text | Format::Dot | Format::Mermaid => terminal::print(&report.text())?,
            Format::Json => terminal::print_json(&report.json)?,
            Format::Junit => terminal::print(&report.junit()?)?,
            Format::Markdown => terminal::print(&report.markdown())?,
        }
        Ok(if report.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
