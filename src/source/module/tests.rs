use super::*;

fn remote(text: &str) -> RemoteSource {
    match ModuleSource::parse(text) {
        Ok(ModuleSource::Remote(source)) => source,
        other => panic!("{text}: {other:?}"),
    }
}

#[test]
fn a_local_path_is_cleaned() {
    for (text, path) in
        [("./a", "./a"), ("./a//b/../c/", "./a/c"), ("../../a", "../../a"), (".\\a\\b", "./a/b"), ("./a/../..", "../")]
    {
        assert_eq!(ModuleSource::parse(text), Ok(ModuleSource::Local(path.into())));
    }
}

#[test]
fn every_spelling_has_one_form() {
    for (text, form) in [
        ("Acme/vpc/aws", "registry.opentofu.org/Acme/vpc/aws"),
        ("Example.com:443/a/b/c//modules/./x/", "example.com/a/b/c//modules/x"),
        ("127.0.0.1:8443/a/b/c", "127.0.0.1:8443/a/b/c"),
        ("github.com/a/b", "git::https://github.com/a/b.git"),
        ("github.com/a/b/c", "git::https://github.com/a/b.git//c"),
        ("github.com/a/b.git//c?ref=fix/x", "git::https://github.com/a/b.git//c?ref=fix/x"),
        ("bitbucket.org/a/b?ref=v1", "git::https://bitbucket.org/a/b.git?ref=v1"),
        ("git@github.com:a/b.git//c?ref=v1", "git::ssh://git@github.com/a/b.git//c?ref=v1"),
        ("git::me@example.com:b.git", "git::ssh://me@example.com/b.git"),
        ("git::ssh://git@example.com:2222/b", "git::ssh://git@example.com:2222/b"),
        ("git::/srv/b.git//c", "git::file:///srv/b.git//c"),
        ("/srv/my modules//c", "file:///srv/my%20modules//c"),
        ("https://example.com/m//*?archive=tgz", "https://example.com/m//*?archive=tgz"),
        ("https://[::1]/m.zip", "https://[::1]/m.zip"),
        ("hg::http://example.com/m?rev=2", "hg::http://example.com/m?rev=2"),
        ("b.s3-eu-west-1.amazonaws.com/m.zip", "s3::https://s3-eu-west-1.amazonaws.com/b/m.zip"),
        ("b.s3.eu-west-1.amazonaws.com/m.zip", "s3::https://s3.eu-west-1.amazonaws.com/b/m.zip"),
        ("www.googleapis.com/storage/v1/b/m.zip", "gcs::https://www.googleapis.com/storage/v1/b/m.zip"),
        ("oci://example.com/m//c?tag=v1", "oci://example.com/m//c?tag=v1"),
    ] {
        assert_eq!(remote(text).to_string(), form);
        assert_eq!(remote(text), remote(form), "{text}");
        assert_eq!(remote(text).is_registry(), !form.contains("://"), "{text}");
    }
}

#[test]
fn what_is_no_source_is_refused() {
    for text in [
        "",
        "modules/vpc",
        "a/b/c//../d",
        "github.com/a",
        "git::ext::sh -c id",
        "git::-u",
        "ftp://h/m",
        "./a\n",
        "git::./a",
    ] {
        assert!(ModuleSource::parse(text).is_err(), "{text}");
    }
}

#[test]
fn credentials_are_never_shown() {
    for text in [
        "git::https://hunter2@example.com/m?ref=v1",
        "git::ssh://git:hunter2@example.com/m?sshkey=hunter2",
        "https://me:hunter2@example.com/m.zip?token=hunter2#hunter2",
        "s3::https://s3.amazonaws.com/b/m.zip?aws_access_key_secret=hunter2",
    ] {
        let source = remote(text);
        assert!(!format!("{source} {source:?} {}", source.package.identity()).contains("hunter2"), "{text}");
    }
    assert!(!ModuleSource::parse("https://me:hunter2@example.com:x/m").unwrap_err().contains("hunter2"));
}

#[test]
fn a_login_that_would_pass_for_a_path_is_refused() {
    for login in ["ab/hunter2", "me:12/hunter2", "me:/hunter2", "me:12//hunter2", "hunter2?x", "hunter2#x"] {
        let error = ModuleSource::parse(&format!("git::https://{login}@git.example.com/m.git")).unwrap_err();
        assert!(error.contains("%2F") && !error.contains("hunter2"), "{login}: {error}");
    }
    for text in ["https://example.com/u/me@example.com/m.zip", "https://h:8443/m@1.2.0/m.zip", "https://h/@a/m.zip"] {
        assert_eq!(remote(text).to_string(), text);
    }
}

#[test]
fn an_identity_tells_packages_apart_but_not_logins() {
    let identity = |text| remote(text).package.identity();
    assert_eq!(identity("git::https://a:b@h/m//x?depth=1&ref=v1"), identity("git::https://h/m?ref=v1"));
    assert_eq!(identity("https://h/m.zip?a=1&b=2"), identity("https://h/m.zip?b=2&a=1"));
    assert_ne!(identity("https://h/m.zip?release=1"), identity("https://h/m.zip?release=2"));
    assert_ne!(identity("git::https://h/m?ref=v1"), identity("git::https://h/m?ref=v2"));
}
