//! What a person asked of a local run.

use std::path::PathBuf;

use crate::{
    cli::DEFAULT_WORKSPACE,
    install::modules::Fetcher,
    runner::{Goal, load::terraform::Root, preview::Source},
    store::folder::Folder,
    terraform::Assignment,
    ui::terminal,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Validate,
    Plan { detailed_exit_code: bool },
    Apply { yes: bool },
}

pub struct RunOptions {
    pub task: Task,
    /// Its paths may be those of manifests too.
    pub root: Root,
    /// A state file that takes the place of the records.
    pub from_state: Option<PathBuf>,
    pub state: Folder,
    pub key_files: Vec<PathBuf>,
    /// As `--state` gave it.
    pub named_state: Option<PathBuf>,
    pub cache: PathBuf,
    /// Delete the resources in the files.
    pub destroy: bool,
    /// Delete those that have a record and no manifest.
    pub prune: bool,
    pub approvals: Vec<String>,
    pub parallelism: usize,
    pub json: bool,
    pub markdown: bool,
    pub fetcher: Fetcher,
    /// Plan against this cluster.
    pub cluster: Option<Source>,
}

impl RunOptions {
    /// The command that would carry out this run's plans, as a shell takes it.
    pub fn command(&self) -> String {
        let word = |path: &PathBuf| terminal::shell_word(path);
        let mut words = vec![format!("tfbridge {}", if self.destroy { "destroy" } else { "apply" })];
        words.extend(self.root.paths.iter().map(word));
        words.extend(self.root.variables.0.iter().map(|assignment| match assignment {
            // The value may be secret.
            Assignment::Value { name, .. } => format!("--var {name}=..."),
            Assignment::File(path) => format!("--var-file {}", word(path)),
        }));
        words.extend(
            self.root
                .remote_states
                .iter()
                .map(|(name, path)| format!("--remote-state {}", word(&format!("{name}={}", path.display()).into()))),
        );
        words.join(" ") + &self.state_flags() + if self.prune { " --prune" } else { "" }
    }

    /// Those that say where the records are and what opens them, each after a space.
    pub fn state_flags(&self) -> String {
        let word = |path: &PathBuf| terminal::shell_word(path);
        let state = self.named_state.iter().map(|state| format!(" --state {}", word(state)));
        let keys = self.key_files.iter().map(|file| format!(" --state-key-file {}", word(file)));
        let workspace =
            (self.root.workspace != DEFAULT_WORKSPACE).then(|| format!(" --workspace {}", self.root.workspace));
        state.chain(keys).chain(workspace).collect()
    }

    /// The goal of the records that have no manifest.
    pub fn unwanted(&self) -> Goal {
        if self.prune { Goal::Delete } else { Goal::LeaveAlone }
    }
}
