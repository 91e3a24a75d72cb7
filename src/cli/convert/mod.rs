//! `tfbridge convert`.

pub mod export;
mod files;
pub mod heading;
mod module;
pub mod outputs;
pub mod records;
pub mod run;

use std::{path::PathBuf, process::ExitCode};

use clap::Args;

use self::{module::AsModule, run::Conversion};
use super::{Common, Format};
use crate::{
    cli::{setting::Setting, variables::TerraformFlags},
    schema::names,
};

#[derive(Args)]
pub struct Convert {
    /// Terraform files, or a folder of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    terraform: TerraformFlags,
    /// Also write a local record for everything in this state file; - is standard input
    #[arg(long, value_name = "FILE")]
    from_state: Option<PathBuf>,
    /// Write the Secrets to this new file [default: keep them in the state folder]
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
    /// Print a Module of this name that holds the files, and one instance of it
    #[arg(long, value_name = "NAME", value_parser = module_name)]
    as_module: Option<String>,
    /// The namespace of that instance and of its provider configs [default: default]
    #[arg(short, long, value_name = "NS", requires = "as_module", value_parser = label)]
    namespace: Option<String>,
}

fn label(text: &str) -> Result<String, &'static str> {
    names::is_label(text).then(|| text.to_owned()).ok_or("use up to 63 lower-case letters, digits and '-'")
}

/// The kind is made from it.
fn module_name(text: &str) -> Result<String, &'static str> {
    if text.starts_with(|first: char| first.is_ascii_digit()) { Err("begin with a letter") } else { label(text) }
}

impl Convert {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let Self { paths, terraform, from_state, secrets, as_module, namespace } = self;
        let as_module = match as_module {
            Some(name) => Some(AsModule { name, namespace, fetcher: common.fetcher(Setting::Local)? }),
            None => None,
        };
        let (state, json) = (common.state.clone(), common.output == Format::Json);
        run::convert(
            Conversion { root: terraform.root(paths, common)?, state, from_state, secrets, as_module, json },
            common.engine(Setting::Local)?,
        )
        .await
    }
}
