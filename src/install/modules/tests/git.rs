use std::{
    os::unix::fs::symlink,
    process::{Command, Stdio},
};

use super::*;

impl Site {
    fn git_with(&self, repository: &str, words: &[&str], input: &str) -> String {
        let mut command = Command::new("git");
        command.args(["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"]);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.args(words).current_dir(self.path(repository));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn git(&self, repository: &str, words: &[&str]) -> String {
        self.git_with(repository, words, "")
    }

    /// Returns the commit.
    fn commit(&self, repository: &str, main: &str) -> String {
        self.write(&format!("{repository}/main.tf"), main);
        for words in [&["init", "--initial-branch=main"][..], &["add", "."], &["commit", "--message=m"]] {
            self.git(repository, words);
        }
        self.git(repository, &["rev-parse", "HEAD"])
    }

    fn repository(&self) -> String {
        format!("git::file://{}", self.path("r").display())
    }
}

#[tokio::test]
async fn a_ref_is_a_branch_a_tag_or_a_commit() {
    let site = Site::new();
    let first = site.commit("r", "one");
    site.git("r", &["tag", "--annotate", "--message=m", "v1"]);
    site.git("r", &["branch", "old/one"]);
    site.commit("r", "two");
    let (run, source) = (site.offline(), site.repository());
    for name in ["v1", "v1&depth=1", "old/one", "origin/old/one", &first, &first[..8]] {
        assert_eq!(run.main(&format!("{source}?ref={name}"), None).await, "one", "{name}");
    }
    assert_eq!(run.main(&source, None).await, "two");
    assert!(!run.package(&source, None).await.unwrap().root.join(".git").exists());
    run.refuses(&format!("{source}?ref=v9"), None, "no branch, tag or commit \"v9\"").await;
    run.refuses(&format!("{source}-absent"), None, "git fetch failed").await;
}

#[tokio::test]
async fn a_branch_that_moved_takes_an_upgrade() {
    let site = Site::new();
    site.commit("r", "one");
    let source = site.repository();
    site.run().main(&source, None).await;
    site.commit("r", "two");
    assert_eq!(site.run().main(&source, None).await, "one");
    site.empty_cache();
    site.run().refuses(&source, None, "has changed since it was pinned").await;
    assert_eq!(site.upgrading().main(&source, None).await, "two");
    assert_eq!(site.run().main(&source, None).await, "two");
}

#[tokio::test]
async fn a_registry_may_name_a_repository_with_submodules() {
    let site = Site::new();
    site.commit("inner", "inner");
    site.commit("r", "one");
    site.git("r", &["submodule", "add", "../inner", "sub"]);
    site.commit("r", "two");
    let source = site.publish(&["1.0.0"]);
    site.server.point("/m/a/b/c/1.0.0/download", &format!("{}//sub?ref=main", site.repository()));
    assert_eq!(site.run().main(&source, None).await, "inner");
}

#[tokio::test]
async fn a_source_gives_git_no_option_and_no_other_protocol() {
    let site = Site::new();
    site.commit("r", "one");
    let (source, host) = (site.repository(), &site.server.host);
    for (source, words) in [
        (format!("{source}?ref=--upload-pack=true"), "is not a branch"),
        (format!("{source}?ref=main:other"), "is not a branch"),
        (format!("{source}?depth=--all"), "whole number"),
        (format!("git::ssh://%2DV@{host}/r"), "cannot start with -"),
        (format!("git::http://me:hunter2@{host}/r"), "only used over HTTPS or SSH"),
        (format!("git://{host}/r"), "only used over HTTPS or SSH"),
        ("git::ext://true".into(), "only used over HTTPS or SSH"),
    ] {
        site.run().refuses(&source, None, words).await;
    }
    site.offline().refuses(&format!("git::https://{host}/r"), None, "--offline").await;
}

#[tokio::test]
async fn a_repository_is_held_to_the_rules_of_an_archive() {
    let site = Site::new();
    site.commit("r", "one");
    let mut entry = format!("100644 blob {}", site.git("r", &["rev-parse", "HEAD:main.tf"]));
    for _ in 0..6 {
        let listing: String = (0..10).map(|name| format!("{entry}\t{name}\n")).collect();
        entry = format!("040000 tree {}", site.git_with("r", &["mktree"], &listing));
    }
    let million = site.git("r", &["commit-tree", "-m", "m", entry.rsplit(' ').next().unwrap()]);
    site.git("r", &["tag", "million", &million]);
    site.run().refuses(&format!("{}?ref=million", site.repository()), None, "limit of 50000 files").await;

    symlink("../outside", site.path("r/link")).unwrap();
    site.commit("r", "two");
    site.run().refuses(&site.repository(), None, "\"link\" leads out of the package").await;
}
