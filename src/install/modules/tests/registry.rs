use serde_json::json;

use super::*;

impl Site {
    /// Each version's `main.tf` holds the version. Returns the source.
    pub fn publish(&self, versions: &[&str]) -> String {
        let listed = Vec::from_iter(versions.iter().map(|version| json!({"version": version})));
        self.server.serve("/.well-known/terraform.json", r#"{"modules.v1": "/m", "login.v1": {}}"#);
        self.server.serve("/m/a/b/c/versions", json!({"modules": [{"versions": listed}]}).to_string());
        for version in versions {
            self.server.point(&format!("/m/a/b/c/{version}/download"), "./files.zip//*");
            self.replace(version, version);
        }
        format!("{}/a/b/c", self.server.host)
    }

    fn replace(&self, version: &str, text: &str) {
        let files = zip(&[("top/main.tf", text), ("top/sub/main.tf", "inner")]);
        self.server.serve(&format!("/m/a/b/c/{version}/files.zip"), files);
    }
}

#[tokio::test]
async fn the_newest_allowed_version_is_taken() {
    let site = Site::new();
    let source = site.publish(&["1.2.0", "v1.10.0", "2.0", "3.0.0-rc1", "latest"]);
    let run = site.run();
    for (wanted, expected) in
        [(None, "2.0"), (Some("~> 1.2"), "v1.10.0"), (Some("= v1.2.0"), "1.2.0"), (Some("3.0.0-rc1"), "3.0.0-rc1")]
    {
        assert_eq!(run.main(&source, wanted).await, expected);
    }
    assert_eq!(run.package(&source, Some("< 2")).await.unwrap().version.as_deref(), Some("1.10.0"));
    run.refuses(&source, Some("> 4"), "its newest are 3.0.0-rc1, 2.0.0").await;
    run.refuses(&source, Some("very new"), "\"very new\" is neither a version").await;
    run.refuses(&source.replace("/c", "/d"), None, "no such module").await;
    run.refuses(&format!("{source}//absent"), None, "no folder \"top/absent\"").await;
}

#[tokio::test]
async fn calls_at_the_same_time_share_one_fetch_that_outlasts_a_hiccup() {
    let site = Site::new();
    let source = site.publish(&["1.0.0"]);
    site.server.fail_once();
    let (run, inner) = (site.run(), format!("{source}//sub"));
    let texts = tokio::join!(run.main(&source, None), run.main(&source, Some("1.0.0")), run.main(&inner, None));
    assert_eq!(texts, ("1.0.0".into(), "1.0.0".into(), "inner".into()));
    assert_eq!(["terraform.json", "versions", "download", "files.zip"].map(|end| site.server.hits(end)), [2, 1, 1, 1]);
}

#[tokio::test]
async fn a_pin_holds_until_an_upgrade() {
    let site = Site::new();
    let (source, wanted) = (site.publish(&["1.0.0"]), Some("~> 1.0"));
    site.run().main(&source, wanted).await;
    site.publish(&["1.0.0", "1.1.0"]);
    let requests = site.server.hits("");
    assert_eq!(site.run().main(&source, wanted).await, "1.0.0");
    assert_eq!(site.run().main(&source, Some(">= 1")).await, "1.0.0");
    assert_eq!(site.server.hits(""), requests);

    assert_eq!(site.run().main(&source, Some("1.1.0")).await, "1.1.0");
    site.empty_cache();
    assert_eq!(site.run().main(&source, wanted).await, "1.0.0");
    assert_eq!(site.upgrading().main(&source, wanted).await, "1.1.0");
    assert_eq!(site.offline().main(&source, wanted).await, "1.1.0");
}

#[tokio::test]
async fn a_changed_release_is_refused_even_by_an_upgrade() {
    let site = Site::new();
    let source = site.publish(&["1.0.0"]);
    site.run().main(&source, None).await;
    let lock = fs::read(site.path("lock")).unwrap();
    site.replace("1.0.0", "other");
    site.empty_cache();
    for run in [site.run(), site.upgrading()] {
        run.refuses(&source, None, "version 1.0.0 has changed since it was pinned").await;
    }
    assert_eq!(fs::read(site.path("lock")).unwrap(), lock);
    assert_eq!(fs::read_dir(site.path("cache")).unwrap().count(), 0);
}

#[tokio::test]
async fn offline_the_cache_serves_also_without_a_pin() {
    let site = Site::new();
    let source = site.publish(&["1.0.0"]);
    site.offline().refuses(&source, None, "--offline").await;
    assert_eq!(site.server.hits(""), 0);
    site.run().main(&source, None).await;
    let (lock, requests) = (fs::read(site.path("lock")).unwrap(), site.server.hits(""));
    fs::remove_file(site.path("lock")).unwrap();
    assert_eq!(site.offline().main(&source, None).await, "1.0.0");
    assert_eq!(fs::read(site.path("lock")).unwrap(), lock);
    site.empty_cache();
    site.offline().refuses(&source, None, "not in the cache, and --offline is set").await;
    assert_eq!(site.server.hits(""), requests);
}

#[tokio::test]
async fn the_location_in_the_body_wins_and_must_be_safe() {
    let site = Site::new();
    let source = site.publish(&["1.0.0"]);
    let locate = |location: &str| {
        let body = json!({"location": location}).to_string();
        site.server.page("/m/a/b/c/1.0.0/download", "200 OK\r\nX-Terraform-Get: ./files.zip".into(), body.into());
    };
    let url = site.server.serve("/other.zip", zip(&[("main.tf", "other")]));
    for (location, words) in [
        (url.replace("https:", "http:"), "only HTTPS"),
        (format!("file://{}", site.folder.path().display()), "a path on this machine"),
        (format!("{url}//../x"), "leads out of the package"),
    ] {
        locate(&location);
        site.run().refuses(&source, None, words).await;
    }
    locate(&url);
    assert_eq!(site.run().main(&source, None).await, "other");
}
