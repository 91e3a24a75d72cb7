use sha2::{Digest, Sha256};
use tar::EntryType::{self, Char, Link, Regular, Symlink};

use super::*;

/// The text is a file's content or a link's target. Names are written unchecked.
fn tar(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, kind, text) in entries {
        let (content, target) = if kind == Regular { (text, "") } else { ("", text) };
        archive.append(&header(name, kind, target, content.len() as u64), content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn header(name: &str, kind: EntryType, target: &str, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header
}

#[tokio::test]
async fn every_format_gives_the_same_package() {
    let site = Site::new();
    let plain = tar(&[("./main.tf", Regular, "one")]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    let mut bzip = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&plain).and(bzip.write_all(&plain)).unwrap();
    let (gzip, bzip) = (gzip.finish().unwrap(), bzip.finish().unwrap());
    let first = site.run().package(&site.server.serve("/m.zip", zip(&[("main.tf", "one")])), None).await.unwrap();
    for source in [
        site.server.serve("/m.tar", plain),
        site.server.serve("/m.tar.gz", gzip.clone()),
        site.server.serve("/m.tar.bz2", bzip),
        site.server.serve("/m.txz", include_bytes!("../../samples/module.tar.xz")),
        site.server.serve("/m", gzip) + "?archive=tgz&token=hunter2%2f",
    ] {
        assert_eq!(site.run().package(&source, None).await.unwrap(), first, "{source}");
    }
    assert_eq!(site.server.hits("/m?token=hunter2%2f"), 1);
    assert!(!fs::read_to_string(site.path("lock")).unwrap().contains("hunter2"));
}

#[tokio::test]
async fn a_stated_checksum_is_checked() {
    let (site, files) = (Site::new(), zip(&[("main.tf", "one")]));
    let url = site.server.serve("/m.zip", files.clone());
    site.run().refuses(&format!("{url}?checksum=md5:{}", "00".repeat(16)), None, "not that of checksum=").await;
    assert_eq!(
        site.run().main(&format!("{url}?checksum=sha256:{}", hex::encode(Sha256::digest(files))), None).await,
        "one"
    );
}

#[tokio::test]
async fn pages_point_on_but_not_for_ever() {
    let site = Site::new();
    site.server.serve("/m.zip", zip(&[("a/b/c/main.tf", "one")]));
    site.server.serve("/page", r#"<html><meta content="/m.zip//a?x=1&amp;y=2" name="terraform-get"></html>"#);
    let source = site.server.point("/start", "./page//b");
    assert_eq!(site.run().main(&format!("{source}//c"), None).await, "one");
    assert_eq!(["/start?terraform-get=1", "/m.zip?x=1&y=2"].map(|end| site.server.hits(end)), [1, 1]);
    site.run().refuses(&site.server.point("/loop", "/loop"), None, "more than 5 times").await;
    site.run().refuses(&site.server.serve("/plain", "hello"), None, "add ?archive=zip").await;
}

#[tokio::test]
async fn links_within_a_package_are_kept() {
    let site = Site::new();
    let entries =
        [("a/main.tf", Symlink, "../b/x"), ("x", Regular, "one"), ("b/x", Link, "x"), ("c", Symlink, "absent")];
    let source = site.server.serve("/m.tar", tar(&entries)) + "//a";
    assert_eq!(site.run().main(&source, None).await, "one");
    assert_eq!(site.offline().main(&source, None).await, "one");
}

#[tokio::test]
async fn nothing_leads_out_of_a_package() {
    let site = Site::new();
    let (outside, out) = (site.path("outside").display().to_string(), "leads out of the package");
    let cases: [(&[_], _); 10] = [
        (&[("../../../../outside", Regular, "x")], out),
        (&[(&outside, Regular, "x")], out),
        (&[("a", Symlink, &outside)], out),
        (&[("a/b", Symlink, "../../files")], out),
        (&[("a", Symlink, "."), ("b", Symlink, "a/..")], out),
        (&[("a", Link, "../inventory.json")], out),
        (&[("a", Symlink, "../../../.."), ("a/outside", Regular, "x")], "the link \"a\""),
        (&[("a", Symlink, "../../../.."), ("a/outside", Symlink, "x")], "the link \"a\""),
        (&[("a", Symlink, "b"), ("b", Symlink, "a")], "more than 40 links"),
        (&[("a", Char, "")], "not a file, a folder or a link"),
    ];
    for (entries, words) in cases {
        site.run().refuses(&site.server.serve("/m.tar", tar(entries)), None, words).await;
    }
    site.run().refuses(&site.server.serve("/m.zip", zip(&[("../../../../outside", "x")])), None, out).await;
    assert_eq!(fs::read_dir(site.folder.path()).unwrap().count(), 1, "only the cache");
    assert_eq!(fs::read_dir(site.path("cache")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_package_past_a_limit_is_refused_before_it_is_unpacked() {
    let site = Site::new();
    let stating = |size: u32| {
        let mut bytes = zip(&[("main.tf", &"0".repeat(100_000))]);
        // The size after unpacking, in the central directory.
        let at = bytes.windows(4).rposition(|it| it == b"PK\x01\x02").unwrap() + 24;
        bytes[at..at + 4].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    let names = Vec::from_iter((0..=tree::MAX_ENTRIES).map(|number| number.to_string()));
    let mut many = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    names.iter().for_each(|name| many.add_directory(name, zip::write::SimpleFileOptions::default()).unwrap());
    for (path, bytes, words) in [
        ("/m.zip", stating(1 << 30), "limit of 256 MiB"),
        ("/m.zip", stating(10), "the entry \"main.tf\""),
        ("/m.zip", many.finish().unwrap().into_inner(), "limit of 50000 files"),
        ("/m.tar", header("main.tf", Regular, "", 1 << 40).as_bytes().to_vec(), "limit of 256 MiB"),
    ] {
        site.run().refuses(&site.server.serve(path, bytes), None, words).await;
    }
}
