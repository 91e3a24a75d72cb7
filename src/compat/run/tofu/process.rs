//! Running OpenTofu in a folder of its own, on the very binary that the engine used.

use std::{
    env, fs, io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{self, Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;
use tokio::{process::Command, signal::ctrl_c};
use tokio_util::sync::CancellationToken;

use super::{Replay, config};
use crate::{
    status::{Secrets, clipped},
    ui::terminal::shell_word,
    value::json,
};

const FOLDER: &str = "tofu";
const STATE: &str = "terraform.tfstate";
const SETTINGS: &str = "tofurc";
const MAX_ERROR: usize = 500;
/// Prefixes of variables that would have it work on other state, with other providers, or log secrets.
const WITHHELD: [&str; 6] = ["TF_CLI_", "TF_LOG", "TF_WORKSPACE", "TF_DATA_DIR", "TF_REATTACH_", "TF_ENCRYPTION"];

pub struct Tofu {
    program: PathBuf,
}

impl Tofu {
    /// A bare name is looked for on PATH.
    pub fn find(program: &Path) -> Result<Self> {
        let is_runnable =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        let candidates = match program.components().count() {
            1 => env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|dir| dir.join(program)).collect(),
            _ => vec![program.to_owned()],
        };
        let found = candidates.into_iter().find(is_runnable);
        let advice = "install OpenTofu, or give the path of its binary with --tofu";
        Ok(Self {
            program: path::absolute(found.with_context(|| format!("cannot find {}: {advice}", program.display()))?)?,
        })
    }

    pub(super) fn workspace<'a>(&'a self, bench: &Path, insisted: &'a CancellationToken) -> Workspace<'a> {
        Workspace { program: &self.program, folder: bench.join(FOLDER), insisted }
    }

    /// The command that destroys what its state in that scenario's folder still holds.
    pub fn unfinished(&self, bench: &Path) -> Option<String> {
        let folder = bench.join(FOLDER);
        holds_objects(&folder).then(|| self.destroy_command(&folder))
    }

    /// A line of shell that does the same, whatever its state holds by the time it is run.
    pub fn script(&self, bench: &Path) -> String {
        let folder = bench.join(FOLDER);
        format!("[ ! -s {} ] || {} || exit\n", shell_word(&folder.join(STATE)), self.destroy_command(&folder))
    }

    fn destroy_command(&self, folder: &Path) -> String {
        let [settings, program, chdir] = [&folder.join(SETTINGS), &self.program, folder].map(shell_word);
        format!("TF_CLI_CONFIG_FILE={settings} {program} -chdir={chdir} destroy -auto-approve")
    }
}

fn state(folder: &Path) -> io::Result<Json> {
    Ok(serde_json::from_slice(&fs::read(folder.join(STATE))?)?)
}

/// State that cannot be read may hold some.
fn holds_objects(folder: &Path) -> bool {
    match state(folder) {
        Ok(state) => state["resources"][0]["instances"][0].is_object(),
        Err(_) => {
            folder.join(STATE).metadata().is_ok_and(|file| file.len() > 0) || folder.join("errored.tfstate").exists()
        }
    }
}

pub(super) struct Failure {
    /// Without secrets.
    pub errors: String,
    /// Whether it blames a place in the configuration, and not a crash or a provider that does not start.
    pub is_refusal: bool,
}

pub(super) struct Workspace<'a> {
    program: &'a Path,
    folder: PathBuf,
    insisted: &'a CancellationToken,
}

impl Workspace<'_> {
    pub fn holds_objects(&self) -> bool {
        holds_objects(&self.folder)
    }

    /// A development override needs no `init`, and so no network.
    pub fn configure(&self, turn: &Replay) -> io::Result<()> {
        let (name, version) = (&turn.binary.name, &turn.binary.version);
        let plugins = self.folder.join("plugins").join(version);
        if !plugins.exists() {
            fs::create_dir_all(&plugins)?;
            symlink(path::absolute(&turn.binary.path)?, plugins.join(format!("terraform-provider-{name}")))?;
        }
        // The path is relative to the folder in which it runs.
        let overrides = format!("dev_overrides {{\n    {:?} = \"plugins/{version}\"\n  }}", config::source(name));
        fs::write(self.folder.join(SETTINGS), format!("provider_installation {{\n  {overrides}\n}}\n"))?;
        fs::write(self.folder.join("main.tf.json"), turn.file.to_string())
    }

    /// Its standard output, or why it failed. Interrupts reach it from the second on.
    pub async fn run(&self, turn: &Replay, arguments: &[&str]) -> Result<Result<Vec<u8>, Failure>> {
        let mut command = Command::new(self.program);
        for (name, _) in
            env::vars_os().filter(|(name, _)| WITHHELD.iter().any(|it| name.to_string_lossy().starts_with(it)))
        {
            command.env_remove(name);
        }
        command.args(arguments).current_dir(&self.folder).process_group(0);
        command
            .env("TF_CLI_CONFIG_FILE", self.folder.join(SETTINGS))
            .env("TF_INPUT", "0")
            .env("CHECKPOINT_DISABLE", "1");
        let mut secrets = turn.secrets.clone();
        self.learn_state(turn, &mut secrets);
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let child = child.with_context(|| format!("cannot run {}", self.program.display()))?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let mut output = std::pin::pin!(child.wait_with_output());
        let output = match self.insisted.run_until_cancelled(&mut output).await {
            Some(output) => output?,
            None => loop {
                pid.map(|pid| kill_process(pid, Signal::INT));
                tokio::select! { output = &mut output => break output?, signal = ctrl_c() => signal? }
            },
        };
        if output.status.success() {
            return Ok(Ok(output.stdout));
        }
        self.learn_state(turn, &mut secrets);
        let errors = errors(&output.stdout);
        // Their details quote the configuration.
        let text = match Vec::from_iter(errors.iter().filter_map(|error| error["summary"].as_str())) {
            none if none.is_empty() => format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr)),
            summaries => summaries.join("; "),
        };
        let is_refusal = errors.iter().any(|error| error["range"].is_object());
        Ok(Err(Failure { errors: clipped(secrets.scrub(&text).trim(), MAX_ERROR), is_refusal }))
    }

    /// Its objects have secrets of their own, which their provider may quote.
    fn learn_state(&self, turn: &Replay, secrets: &mut Secrets) {
        let (state, schema) = (state(&self.folder).unwrap_or_default(), &turn.schema.state);
        for instance in state["resources"][0]["instances"].as_array().into_iter().flatten() {
            let attributes = &instance["attributes"];
            match json::decode(attributes.to_string().as_bytes(), &schema.ty) {
                Ok(object) => secrets.learn(&schema.block.view(&object)),
                Err(_) => secrets.learn(&crate::value::Value::from(attributes).secret()),
            }
        }
    }
}

/// Those in its `-json` output.
fn errors(output: &[u8]) -> Vec<Json> {
    let messages = output.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Json>(line).ok());
    messages.map(|message| message["diagnostic"].clone()).filter(|it| it["severity"] == "error").collect()
}
