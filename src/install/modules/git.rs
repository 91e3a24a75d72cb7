//! Checks out one commit by running `git`, which brings the user's credential helpers, keys and proxies.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    select,
    task::spawn_blocking,
    time,
};
use walkdir::WalkDir;

use super::tree;
use crate::{source::module::Locator, status::clipped};

const DEADLINE: Duration = Duration::from_secs(600);
const MEASURE_EVERY: Duration = Duration::from_millis(500);
/// The files, and the history that came with them.
const MAX_ON_DISK: u64 = 4 * tree::MAX_BYTES;
const MAX_MESSAGE_BYTES: usize = 1000;
const NOT_RUN: &str = "cannot run git; install it, or run `tofu init` where it is installed";

/// The files must not depend on the user's settings, and nothing may go on running afterwards.
const SETTINGS: [&str; 8] = [
    "core.autocrlf=false",
    "core.eol=lf",
    "core.symlinks=true",
    "core.attributesFile=/dev/null",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
];
/// A Git hook that runs tfbridge has most of these set, for the user's own repository.
const UNSET: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_ALLOW_PROTOCOL",
];
/// ssh would ask on the terminal. This sends its questions to a program that fails, and leaves its command line alone.
const NO_PROMPTS: [(&str, &str); 4] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];

struct Repository {
    folder: PathBuf,
    is_local: bool,
    offline: bool,
    key: Option<PathBuf>,
}

/// Ends a command that is given up, with its helpers: these would go on downloading without it.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // An error means that they have all ended.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// Returns a folder in `staging` with the files of the source's `ref`, and those of its submodules.
pub async fn check_out(source: &Locator, staging: &Path, offline: bool) -> Result<PathBuf> {
    check_arguments(source)?;
    let key = source.argument("sshkey").map(|key| write_key(&key, staging)).transpose()?;
    let repository = Repository { folder: staging.join("git"), is_local: source.url.scheme() == "file", offline, key };
    fs::create_dir(&repository.folder)?;
    select! {
        outcome = repository.fill(source) => outcome.map(|()| repository.folder.clone()),
        error = outgrown(repository.folder.clone()) => Err(error),
        () = time::sleep(DEADLINE) => bail!("git did not finish in {} minutes", DEADLINE.as_secs() / 60),
    }
}

fn check_arguments(source: &Locator) -> Result<()> {
    let url = &source.url;
    ensure!(["https", "ssh", "file"].contains(&url.scheme()), "Git is only used over HTTPS or SSH, or on a path");
    let is_option = |word: &str| percent_encoding::percent_decode_str(word).next() == Some(b'-');
    ensure!(!is_option(url.username()) && !url.host_str().is_some_and(is_option), "a user or host cannot start with -");
    if let Some(name) = source.argument("ref") {
        // These would make an option, a refspec or a search of it.
        let is_special = |c: char| c.is_control() || " :*?[\\^~".contains(c);
        ensure!(!name.starts_with(['-', '+']) && !name.contains(is_special), "{name:?} is not a branch, tag or commit");
    }
    // No history is kept, so any depth gives the same files.
    ensure!(source.argument("depth").is_none_or(|depth| depth.parse::<u32>().is_ok()), "depth= takes a whole number");
    Ok(())
}

fn write_key(encoded: &str, staging: &Path) -> Result<PathBuf> {
    // A query's decoding turns `+` into a space.
    let key = BASE64_STANDARD.decode(encoded.replace(' ', "+")).map_err(|_| anyhow!("sshkey= is not in Base64"))?;
    let path = staging.join("key");
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?.write_all(&key)?;
    Ok(path)
}

/// Git has no limit of its own on what it receives.
async fn outgrown(folder: PathBuf) -> anyhow::Error {
    loop {
        time::sleep(MEASURE_EVERY).await;
        let files = WalkDir::new(&folder).into_iter().flatten();
        let bytes = spawn_blocking(|| files.filter_map(|file| Some(file.metadata().ok()?.len())).sum::<u64>()).await;
        if bytes.is_ok_and(|bytes| bytes > MAX_ON_DISK) {
            return anyhow!("the repository is larger than the limit of {} MiB", MAX_ON_DISK >> 20);
        }
    }
}

impl Repository {
    async fn fill(&self, source: &Locator) -> Result<()> {
        self.run(&["init", "--quiet", "--template="]).await?;
        self.run(&["remote", "add", "--", "origin", source.url_without(&["ref", "depth", "sshkey"]).as_str()]).await?;
        let commit = self.fetch(source.argument("ref").as_deref().unwrap_or("HEAD")).await?;
        self.check_size(&commit).await?;
        self.run(&["checkout", "--quiet", "--detach", &commit]).await?;
        if self.folder.join(".gitmodules").exists() {
            self.run(&["submodule", "--quiet", "update", "--init", "--recursive", "--checkout"]).await?;
        }
        Ok(())
    }

    /// Returns the commit.
    async fn fetch(&self, name: &str) -> Result<String> {
        if self.run(&["fetch", "--quiet", "--no-tags", "--depth=1", "--", "origin", name]).await.is_ok() {
            return self.commit("FETCH_HEAD").await;
        }
        // An abbreviated commit cannot be asked for, and some servers give neither single commits nor shallow copies.
        let mut words = vec!["fetch", "--quiet", "--tags", "--", "origin", "+refs/heads/*:refs/remotes/origin/*"];
        words.extend((name == "HEAD").then_some("+HEAD:refs/remotes/origin/HEAD"));
        self.run(&words).await?;
        for name in [name, &format!("origin/{name}")] {
            if let Ok(commit) = self.commit(name).await {
                return Ok(commit);
            }
        }
        bail!("the repository has no branch, tag or commit {name:?}")
    }

    async fn commit(&self, name: &str) -> Result<String> {
        self.run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")]).await
    }

    /// Before anything is written, because a few small objects can stand for billions of files.
    async fn check_size(&self, commit: &str) -> Result<()> {
        let mut command = self.command(&["ls-tree", "-r", "-t", "-l", commit]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().context(NOT_RUN)?;
        let mut lines = BufReader::new(child.stdout.take().context(NOT_RUN)?).split(b'\n');
        let (mut entries, mut bytes) = (0, 0u64);
        while let Some(line) = lines.next_segment().await? {
            let size = String::from_utf8_lossy(&line).split_whitespace().nth(3).and_then(|size| size.parse().ok());
            (entries, bytes) = (entries + 1, bytes.saturating_add(size.unwrap_or(0)));
            tree::check_size(entries, bytes)?;
        }
        ensure!(child.wait().await?.success(), "git cannot list the files of {commit}");
        Ok(())
    }

    async fn run(&self, words: &[&str]) -> Result<String> {
        let mut command = self.command(words);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn().context(NOT_RUN)?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let output = child.wait_with_output().await?;
        group.0 = None;
        ensure!(output.status.success(), "git {} failed: {}", words[0], message(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    fn command(&self, words: &[&str]) -> Command {
        let network = if self.offline { "never" } else { "always" };
        // `user` keeps a remote repository's submodules from reading the repositories on this machine.
        let file = if self.is_local { "always" } else { "user" };
        let mut command = Command::new("git");
        for setting in SETTINGS.into_iter().chain(["protocol.allow=never"]) {
            command.args(["-c", setting]);
        }
        // A user's setting for one protocol would win over the general one.
        let never = ["ext", "git", "http"].map(|protocol| (protocol, "never"));
        for (protocol, policy) in [("https", network), ("ssh", network), ("file", file)].into_iter().chain(never) {
            command.args(["-c", &format!("protocol.{protocol}.allow={policy}")]);
        }
        for name in UNSET {
            command.env_remove(name);
        }
        if let Some(key) = &self.key {
            command.env("TFBRIDGE_SSH_KEY", key).env("GIT_SSH_COMMAND", r#"ssh -i "$TFBRIDGE_SSH_KEY""#);
        }
        command.args(words).envs(NO_PROMPTS).current_dir(&self.folder).stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}

/// On one line, and without the logins and queries of the URLs that Git repeats.
fn message(stderr: &[u8]) -> String {
    static URL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"://(?:[^/\s]*@)?([^\s?]*)(?:\?[^\s']*)?").expect("the tests compile it"));
    let one_line = Vec::from_iter(String::from_utf8_lossy(stderr).split_whitespace()).join(" ");
    clipped(&URL.replace_all(&one_line, "://$1"), MAX_MESSAGE_BYTES).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_has_no_credentials() {
        let stderr =
            b"fatal: could not read Password for 'https://hunter2@h':\n unable to access 'https://h/m?t=hunter2/'";
        assert_eq!(message(stderr), "fatal: could not read Password for 'https://h': unable to access 'https://h/m'");
    }
}
