//! The flags for Terraform files. `--var` and `--var-file` are read by hand, because the order between the two counts.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches, error::ErrorKind, value_parser};

use super::Common;
use crate::{
    runner::load::terraform::Root,
    terraform::{Assignment, Variables},
};

#[derive(Args, Clone, Default)]
pub struct TerraformFlags {
    #[command(flatten)]
    pub variables: Variables,
    /// The state file for the terraform_remote_state of that name or address. Repeatable
    #[arg(long = "remote-state", value_name = "NAME=FILE", value_parser = named_file)]
    pub remote_states: Vec<(String, PathBuf)>,
}

/// A key in the address may have a `=` of its own.
fn named_file(word: &str) -> Result<(String, PathBuf), &'static str> {
    let at = word.find("]=").map(|at| at + 1).or(word.find('=')).ok_or("expected NAME=FILE")?;
    Ok((word[..at].to_owned(), word[at + 1..].into()))
}

impl TerraformFlags {
    pub fn root(self, paths: Vec<PathBuf>, common: &Common) -> anyhow::Result<Root> {
        let Self { variables, remote_states } = self;
        Ok(Root { paths, variables, remote_states, workspace: common.workspace.clone(), modules: common.modules()? })
    }
}

impl Args for Variables {
    fn augment_args(command: Command) -> Command {
        let repeatable = |name: &'static str| Arg::new(name).long(name).action(ArgAction::Append);
        let file = repeatable("var-file").value_name("FILE").value_parser(value_parser!(PathBuf));
        command
            .arg(repeatable("var").value_name("NAME=VALUE").help("Set a variable of the Terraform files. Repeatable"))
            .arg(file.help("Set variables from a .tfvars or .tfvars.json file. Repeatable"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Variables {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let positions = |name| matches.indices_of(name).into_iter().flatten();
        let files = matches.get_many::<PathBuf>("var-file").into_iter().flatten().cloned().map(Assignment::File);
        let mut all: Vec<_> = positions("var-file").zip(files).collect();
        for (position, word) in positions("var").zip(matches.get_many::<String>("var").into_iter().flatten()) {
            let malformed = || Error::raw(ErrorKind::InvalidValue, "--var takes NAME=VALUE");
            let (name, text) = word.split_once('=').ok_or_else(malformed)?;
            all.push((position, Assignment::Value { name: name.to_owned(), text: text.to_owned() }));
        }
        all.sort_by_key(|(position, _)| *position);
        Ok(Self(all.into_iter().map(|(_, assignment)| assignment).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|read| *self = read)
    }
}
