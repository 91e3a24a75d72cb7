//! Writes an image as one archive in the OCI layout. The same files always give the same digest. Everything here blocks.

use std::{
    fs::File,
    io::{self, BufWriter, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};
use tempfile::NamedTempFile;

use super::{layout, package};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Each file's path in the image, and where it is now.
pub type Layer = Vec<(PathBuf, PathBuf)>;

pub struct Image {
    pub reference: Reference,
    pub layers: Vec<Layer>,
    /// What the OCI calls the execution parameters, such as `Entrypoint`.
    pub config: Json,
}

/// `REPOSITORY:TAG`.
#[derive(Clone)]
pub struct Reference(String);

impl std::str::FromStr for Reference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let part = "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*";
        let pattern = format!(r"^([a-zA-Z0-9.-]+(:[0-9]+)?/)?{part}(/{part})*(?<tag>:(?-u:\w[\w.-]{{0,127}}))?$");
        let found = regex::Regex::new(&pattern).ok().and_then(|pattern| pattern.captures(text));
        let found = found.ok_or("expected a name in lower case and perhaps a tag, such as example.com/providers:1")?;
        Ok(Self(format!("{text}{}", if found.name("tag").is_some() { "" } else { ":latest" })))
    }
}

impl Reference {
    /// containerd finds an image only by this, and a name without a host means one on Docker Hub.
    fn with_host(&self) -> String {
        match self.0.split_once('/') {
            Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => self.0.clone(),
            Some(_) => format!("docker.io/{self}"),
            None => format!("docker.io/library/{self}"),
        }
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

struct Archive<'a>(Builder<BufWriter<&'a File>>);

impl<'a> Archive<'a> {
    fn new(file: &'a File) -> Self {
        Self(Builder::new(BufWriter::new(file)))
    }

    fn add(&mut self, path: &Path, kind: EntryType, mode: u32, size: u64, content: impl Read) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        self.0.append_data(&mut header, path, content)
    }

    fn add_file(&mut self, path: &Path, source: &Path) -> io::Result<u64> {
        let file = File::open(source)?;
        let metadata = file.metadata()?;
        let mode = package::plain_mode(std::os::unix::fs::MetadataExt::mode(&metadata));
        self.add(path, EntryType::Regular, mode, metadata.len(), file).map(|()| metadata.len())
    }

    fn add_text(&mut self, path: &str, text: &str) -> io::Result<()> {
        self.add(Path::new(path), EntryType::Regular, 0o644, text.len() as u64, text.as_bytes())
    }

    fn add_document(&mut self, media_type: &'static str, document: &Json) -> io::Result<Blob> {
        let text = document.to_string();
        let blob = Blob { media_type, sum: hex::encode(Sha256::digest(&text)), size: text.len() as u64 };
        self.add_text(&blob.path(), &text).map(|()| blob)
    }

    /// It is not compressed, since that is done when it is pushed.
    fn add_layer(&mut self, layer: &Layer, scratch: &Path) -> Result<Blob> {
        let packed = NamedTempFile::new_in(scratch)?;
        let mut files = Archive::new(packed.as_file());
        let folders = layer.iter().flat_map(|(path, _)| path.ancestors().skip(1)).filter(|it| *it != Path::new(""));
        for folder in std::collections::BTreeSet::from_iter(folders) {
            files.add(folder, EntryType::Directory, 0o755, 0, io::empty())?;
        }
        for (path, source) in layer {
            files.add_file(path, source).with_context(|| format!("cannot pack {}", source.display()))?;
        }
        files.finish()?;
        let media_type = "application/vnd.oci.image.layer.v1.tar";
        let blob = Blob { media_type, sum: package::sha256(packed.path())?, size: 0 };
        Ok(Blob { size: self.add_file(Path::new(&blob.path()), packed.path())?, ..blob })
    }

    fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
    }
}

struct Blob {
    media_type: &'static str,
    sum: String,
    size: u64,
}

impl Blob {
    fn path(&self) -> String {
        format!("blobs/sha256/{}", self.sum)
    }

    fn digest(&self) -> String {
        format!("sha256:{}", self.sum)
    }

    fn descriptor(&self) -> Json {
        json!({"mediaType": self.media_type, "digest": self.digest(), "size": self.size})
    }
}

impl Image {
    /// Replaces the file in one rename, and returns the digest of the manifest.
    pub fn write(&self, path: &Path) -> Result<String> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let draft = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
        let mut archive = Archive::new(draft.as_file());
        let layers = self.layers.iter().map(|layer| archive.add_layer(layer, folder)).collect::<Result<Vec<_>>>()?;

        let config = json!({
            "architecture": layout::architecture(),
            "os": "linux",
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": Vec::from_iter(layers.iter().map(Blob::digest))},
        });
        let config = archive.add_document("application/vnd.oci.image.config.v1+json", &config)?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": config.descriptor(),
            "layers": Vec::from_iter(layers.iter().map(Blob::descriptor)),
        });
        let manifest = archive.add_document(MANIFEST, &manifest)?;

        let (mut entry, name) = (manifest.descriptor(), &self.reference.0);
        let tag = name.rsplit(':').next();
        entry["annotations"] =
            json!({"io.containerd.image.name": self.reference.with_host(), "org.opencontainers.image.ref.name": tag});
        archive.add_text("index.json", &json!({"schemaVersion": 2, "manifests": [entry]}).to_string())?;
        archive.add_text("oci-layout", &json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
        // `docker load` goes by this one, unless it keeps its images in containerd.
        let paths = Vec::from_iter(layers.iter().map(Blob::path));
        let for_docker = json!([{"Config": config.path(), "RepoTags": [name], "Layers": paths}]);
        archive.add_text("manifest.json", &for_docker.to_string())?;
        archive.finish()?;
        draft.persist(&path)?;
        Ok(manifest.digest())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_gets_a_host_and_a_tag() {
        for (text, expected) in [
            ("providers", Some("docker.io/library/providers:latest")),
            ("acme/providers:1", Some("docker.io/acme/providers:1")),
            ("localhost:5000/a/b-c", Some("localhost:5000/a/b-c:latest")),
            ("example.com/providers:V1.2_x", Some("example.com/providers:V1.2_x")),
            ("example.com/Providers", None),
            ("providers@sha256:00", None),
            ("providers:", None),
            ("", None),
        ] {
            assert_eq!(text.parse::<Reference>().ok().map(|it| it.with_host()).as_deref(), expected, "{text}");
        }
    }
}
