//! Fetches from a loopback server and from repositories in a scratch folder.

mod archives;
mod git;
mod initialized;
mod registry;
mod server;

use std::{fs, io::Write};

use tempfile::TempDir;

use self::server::Server;
use super::*;
use crate::source::module::ModuleSource;

struct Site {
    folder: TempDir,
    server: Server,
}

impl Site {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), server: Server::start() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// One command.
    fn run_with(&self, change: impl FnOnce(&mut Settings)) -> Run {
        let (cache, lock_file, data_dir) = (self.path("cache"), self.path("lock"), ".terraform".into());
        let mut settings = Settings {
            cache,
            lock_file: Some(lock_file),
            data_dir: Some(data_dir),
            offline: false,
            upgrade: false,
            notify: |_| {},
            warn: |_| {},
        };
        change(&mut settings);
        let modules = Modules::new(settings).unwrap();
        modules.http.get_or_init(|| self.server.client.clone());
        Run { modules, root: self.folder.path().to_owned() }
    }

    fn run(&self) -> Run {
        self.run_with(|_| {})
    }

    fn offline(&self) -> Run {
        self.run_with(|settings| settings.offline = true)
    }

    fn upgrading(&self) -> Run {
        self.run_with(|settings| settings.upgrade = true)
    }

    fn empty_cache(&self) {
        fs::remove_dir_all(self.path("cache")).unwrap();
    }
}

struct Run {
    modules: Modules,
    root: PathBuf,
}

impl Run {
    async fn package(&self, source: &str, version: Option<&str>) -> Result<Package> {
        let Ok(ModuleSource::Remote(source)) = ModuleSource::parse(source) else { panic!("{source} is not remote") };
        self.modules.package(&self.root, "a.b", &source, version).await
    }

    /// The text of the module's `main.tf`.
    async fn main(&self, source: &str, version: Option<&str>) -> String {
        fs::read_to_string(self.package(source, version).await.unwrap().folder.join("main.tf")).unwrap()
    }

    async fn refuses(&self, source: &str, version: Option<&str>, words: &str) {
        let error = format!("{:#}", self.package(source, version).await.expect_err(source));
        assert!(error.contains(words) && !error.contains("hunter2"), "{source}: {error}");
    }
}

fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[tokio::test]
async fn a_folder_is_copied_and_an_edit_to_it_is_noticed() {
    let site = Site::new();
    site.write("shared/sub/main.tf", "one");
    site.write("shared/.git/HEAD", "");
    let source = format!("{}//sub", site.path("shared").display());
    let package = site.offline().package(&source, None).await.unwrap();
    assert!(package.root.starts_with(site.path("cache")) && !package.root.join(".git").exists());
    // The SHA-256 sum of "sub/main.tf", "file" and the file's sum, each followed by a NUL.
    assert_eq!(package.digest.unwrap(), "sha256:c4c15d0aeb1c5dd74db136b1c94fbbf124b9f211bb4fc3e984b9cef4ef4e7a90");

    site.write("shared/sub/main.tf", "two");
    site.run().refuses(&source, None, "--upgrade-modules accepts").await;
    assert_eq!(site.upgrading().main(&source, None).await, "two");
    site.run().refuses(&source, Some("1.0.0"), "only a module from a registry takes a version").await;
}

#[tokio::test]
async fn other_ways_to_fetch_are_left_to_tofu() {
    let site = Site::new();
    for start in ["hg::https", "s3::https", "gcs::https", "oci"] {
        site.run().refuses(&format!("{start}://{}/m", site.server.host), None, "run `tofu init`").await;
    }
    assert_eq!(site.server.hits(""), 0);
}

#[tokio::test]
async fn a_cached_package_may_gain_build_products_but_not_change() {
    let site = Site::new();
    let source = site.server.serve("/m.zip", zip(&[("main.tf", "one")]));
    let root = site.run().package(&source, None).await.unwrap().root;
    fs::write(root.join("lambda.zip"), "built").unwrap();
    assert_eq!(site.offline().main(&source, None).await, "one");
    for (name, words) in
        [("main.tf", "is not as it was fetched"), ("more.tf", "was added"), ("../inventory.json", "damaged")]
    {
        fs::write(root.join(name), "two").unwrap();
        site.offline().refuses(&source, None, words).await;
        assert_eq!(site.run().main(&source, None).await, "one");
    }
    assert_eq!(site.server.hits("/m.zip"), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_at_the_same_time_share_the_cache_and_lose_no_pin() {
    let site = Site::new();
    let runs = (0..8).map(|number| {
        let (run, source) = (site.run(), site.server.serve(&format!("/{number}.zip"), zip(&[("main.tf", "one")])));
        tokio::spawn(async move { run.main(&source, None).await })
    });
    assert_eq!(futures::future::try_join_all(runs).await.unwrap(), ["one"; 8]);
    assert_eq!(fs::read_to_string(site.path("lock")).unwrap().matches("sha256:").count(), 8);
    assert_eq!(fs::read_dir(site.path("cache")).unwrap().count(), 2, "one package and the index");
}

#[tokio::test]
async fn a_checksum_that_would_check_nothing_is_refused() {
    let site = Site::new();
    site.write("folder.zip/main.tf", "one");
    site.server.serve("/m.zip", zip(&[("main.tf", "one")]));
    let (page, folder) = (site.server.point("/m", "./m.zip"), site.path("folder.zip").display().to_string());
    for source in [page, format!("git::{folder}"), folder] {
        site.run().refuses(&format!("{source}?checksum={}", "00".repeat(32)), None, "only an archive").await;
    }
    assert_eq!(site.server.hits(""), 0);
}
