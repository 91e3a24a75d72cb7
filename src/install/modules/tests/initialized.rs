use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;

impl Site {
    fn initialize(&self, data_dir: &str, source: &str, version: Option<&str>) {
        let entry =
            json!({"Key": "a.b", "Source": source, "Version": version, "Dir": format!("{data_dir}/modules/a.b/sub")});
        let manifest = json!({"Modules": [{"Key": "", "Source": "", "Dir": "."}, entry]});
        self.write(&format!("{data_dir}/modules/modules.json"), &manifest.to_string());
        self.write(&format!("{data_dir}/modules/a.b/sub/main.tf"), "installed");
    }
}

#[tokio::test]
async fn an_entry_is_used_if_its_source_and_version_fit() {
    let site = Site::new();
    for (written, recorded) in [
        ("a/b/c//sub", "registry.opentofu.org/a/b/c//sub"),
        ("a/b/c//sub", "registry.terraform.io/a/b/c//sub"),
        ("git@example.com:r.git//sub?ref=v1&depth=1", "git::ssh://git@example.com/r.git//sub?depth=1&ref=v1"),
        ("b.s3.amazonaws.com/m.zip//sub", "s3::https://s3.amazonaws.com/b/m.zip//sub"),
    ] {
        site.initialize(".terraform", recorded, Some("1.2.0"));
        assert_eq!(site.offline().main(written, None).await, "installed");
    }
    assert!(!site.path("lock").exists());

    site.initialize(".terraform", "registry.opentofu.org/a/b/c//sub", Some("1.2.0"));
    for (source, version) in [("a/b/c//sub", "~> 2.0"), ("a/b/c", "1.2.0"), ("a/b/d//sub", "1.2.0")] {
        site.offline().refuses(source, Some(version), "--offline").await;
    }
    fs::remove_dir_all(site.path(".terraform/modules/a.b/sub")).unwrap();
    site.offline().refuses("a/b/c//sub", None, "--offline").await;
}

#[tokio::test]
async fn paths_stay_relative_to_a_root_that_is() {
    let site = Site::new();
    site.initialize("data", "registry.opentofu.org/a/b/c//sub", Some("1.2.0"));
    let mut run = site.run_with(|settings| (settings.data_dir, settings.offline) = (Some("./data".into()), true));
    let up = "../".repeat(std::env::current_dir().unwrap().components().count() - 1);
    let way = format!("{up}{}", site.folder.path().strip_prefix("/").unwrap().display());
    run.root = format!("./{way}").into();
    let package = run.package("a/b/c//sub", Some("~> 1.0")).await.unwrap();
    assert_eq!(package.root.to_str().unwrap(), format!("{way}/data/modules/a.b"));
    assert_eq!(package.folder.to_str().unwrap(), format!("{way}/data/modules/a.b/sub"));
    assert_eq!((package.version.as_deref(), package.digest), (Some("1.2.0"), None));
}

#[tokio::test]
async fn a_link_out_of_the_package_and_a_torn_manifest_are_refused() {
    let site = Site::new();
    site.initialize(".terraform", "registry.opentofu.org/a/b/c//sub", Some("1.2.0"));
    symlink("../../modules.json", site.path(".terraform/modules/a.b/sub/link")).unwrap();
    site.offline().refuses("a/b/c//sub", None, "leads out of the package").await;
    site.write(".terraform/modules/modules.json", "{");
    site.offline().refuses("a/b/c//sub", None, "modules.json; remove it").await;
}
