//! A provider's schemas on disk, laid out so that one type is decoded without the rest.
//!
//! A file is a line with the format's name and a CRC-32 of all that follows, a line of JSON (the
//! [`Index`]), and then each schema exactly as the provider encoded it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{handshake::Protocol, proto::tfplugin as wire};
use crate::install::Binary;

const FORMAT: &str = "tfbridge-schemas-4";
/// For each binary. One of aws takes 7 MB.
const MAX_VARIANTS: usize = 8;

/// The offset and length of one schema, counted from the end of the index.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span(usize, usize);

#[derive(Serialize, Deserialize)]
pub struct Index {
    /// Tells the binary from an earlier one at the same path.
    stamp: String,
    pub protocol: Protocol,
    pub plans_destroy: bool,
    pub schema_call_optional: bool,
    pub provider_meta: Option<Span>,
    pub provider: Span,
    pub resources: BTreeMap<String, Span>,
    pub identities: BTreeMap<String, Span>,
    pub data_sources: BTreeMap<String, Span>,
    pub ephemeral_resources: BTreeMap<String, Span>,
    pub functions: BTreeMap<String, Span>,
    pub lists: BTreeMap<String, Span>,
}

pub struct Archive {
    pub index: Index,
    body: Body,
}

enum Body {
    /// Held open, so it outlasts a cache that is cleared or rewritten meanwhile.
    File { file: File, start: usize },
    /// For when the cache cannot be written.
    Memory(Vec<u8>),
}

/// The file for the schemas of one binary in one variant of the environment.
#[derive(Clone)]
pub struct Location {
    dir: PathBuf,
    /// Begins the name of each of the binary's files.
    stem: String,
    variant: Option<String>,
}

impl Location {
    pub fn new(dir: &Path, binary: &Binary, variant: Option<String>) -> Self {
        let path_digest = hex::encode(&Sha256::digest(binary.path.as_os_str().as_bytes())[..8]);
        Self { dir: dir.to_owned(), stem: format!("{}-{}-{path_digest}", binary.name, binary.version), variant }
    }

    fn path(&self) -> PathBuf {
        self.dir.join(self.variant.as_ref().map_or(self.stem.clone(), |variant| format!("{}-{variant}", self.stem)))
    }

    /// Leaves room for one more of the binary's variants.
    fn prune(&self) -> io::Result<()> {
        let prefix = format!("{}-", self.stem);
        let files = fs::read_dir(&self.dir)?.flatten();
        let variants = files.filter(|file| file.file_name().as_bytes().starts_with(prefix.as_bytes()));
        let mut dated =
            Vec::from_iter(variants.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path()))));
        dated.sort();
        for (_, path) in dated.iter().rev().skip(MAX_VARIANTS - 1) {
            // Another process may have been faster.
            let _ = fs::remove_file(path);
        }
        Ok(())
    }
}

impl Archive {
    /// `None` if the file is missing, damaged, in another format or about another binary.
    pub fn open(location: &Location, binary: &Binary) -> Option<Self> {
        let file = File::open(location.path()).ok()?;
        let mut reader = BufReader::new(&file);
        let mut first_line = String::new();
        (&mut reader).take(64).read_line(&mut first_line).ok()?;
        let mut reader = BufReader::with_capacity(64 << 10, flate2::CrcReader::new(reader));
        let mut index_line = String::new();
        reader.read_line(&mut index_line).ok()?;
        io::copy(&mut reader, &mut io::sink()).ok()?;
        if first_line != heading(reader.get_ref().crc()) {
            return None;
        }
        let index: Index = serde_json::from_str(&index_line).ok()?;
        let body = Body::File { file, start: first_line.len() + index_line.len() };
        (index.stamp == stamp(binary)).then_some(Self { index, body })
    }

    /// Without a location it is kept in memory only.
    pub fn create(
        location: Option<&Location>,
        binary: &Binary,
        protocol: Protocol,
        schemas: wire::SchemasReply,
        identities: wire::IdentitySchemasReply,
    ) -> Self {
        let mut body = schemas.provider;
        let provider = Span(0, body.len());
        let provider_meta = schemas.provider_meta.map(|schema| {
            body.extend_from_slice(&schema);
            Span(provider.1, schema.len())
        });
        let mut append = |encoded: BTreeMap<String, Vec<u8>>| {
            let spans = encoded.into_iter().map(|(name, schema)| {
                body.extend_from_slice(&schema);
                (name, Span(body.len() - schema.len(), schema.len()))
            });
            spans.collect()
        };
        let capabilities = schemas.server_capabilities.unwrap_or_default();
        let index = Index {
            stamp: stamp(binary),
            protocol,
            plans_destroy: capabilities.plan_destroy,
            schema_call_optional: capabilities.get_provider_schema_optional,
            provider_meta,
            provider,
            resources: append(schemas.resource_schemas),
            identities: append(identities.identity_schemas),
            data_sources: append(schemas.data_source_schemas),
            ephemeral_resources: append(schemas.ephemeral_resource_schemas),
            functions: append(schemas.functions),
            lists: append(schemas.list_resource_schemas),
        };
        let saved = location.and_then(|location| {
            let dir = location.dir.display();
            save(location, &index, &body)
                .inspect_err(|error| tracing::debug!(%dir, %error, "cannot cache schemas"))
                .ok()
        });
        Self { index, body: saved.unwrap_or(Body::Memory(body)) }
    }

    pub fn read(&self, Span(offset, length): Span) -> io::Result<Vec<u8>> {
        match &self.body {
            Body::Memory(body) => Ok(body[offset..offset + length].to_vec()),
            Body::File { file, start } => {
                let mut schema = vec![0; length];
                file.read_exact_at(&mut schema, (start + offset) as u64)?;
                Ok(schema)
            }
        }
    }
}

/// Not synced: a file torn by a power cut fails its checksum and is fetched again.
fn save(location: &Location, index: &Index, body: &[u8]) -> io::Result<Body> {
    let index_line = serde_json::to_string(index)? + "\n";
    let mut crc = flate2::Crc::new();
    crc.update(index_line.as_bytes());
    crc.update(body);
    let head = heading(&crc) + &index_line;
    fs::create_dir_all(&location.dir)?;
    location.prune()?;
    let mut file = tempfile::NamedTempFile::new_in(&location.dir)?;
    file.write_all(head.as_bytes())?;
    file.write_all(body)?;
    Ok(Body::File { file: file.persist(location.path())?, start: head.len() })
}

fn heading(crc: &flate2::Crc) -> String {
    format!("{FORMAT} {:08x}\n", crc.sum())
}

fn stamp(binary: &Binary) -> String {
    format!("{} {}", binary.size, binary.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = concat!(
        "tfbridge-schemas-4 68bb226b\n",
        r#"{"stamp":"7 0","protocol":"V6","plans_destroy":false,"schema_call_optional":false,"provider_meta":null,"#,
        r#""provider":[0,8],"resources":{"x_a":[8,5],"x_b":[13,6]},"identities":{},"data_sources":{},"#,
        r#""ephemeral_resources":{},"functions":{},"lists":{}}"#,
        "\nsettingsfirstsecond"
    );

    fn binary(size: u64) -> Binary {
        let (name, source, version) = ("x".into(), "x".into(), "1.0.0".into());
        Binary { name, source, version, path: "/plugins/x".into(), size, modified: UNIX_EPOCH }
    }

    fn bare(dir: &Path) -> Location {
        Location::new(dir, &binary(7), None)
    }

    fn create(location: &Location) -> Archive {
        let resource_schemas = [("x_a".into(), "first".into()), ("x_b".into(), "second".into())].into();
        let schemas = wire::SchemasReply { provider: "settings".into(), resource_schemas, ..Default::default() };
        Archive::create(Some(location), &binary(7), Protocol::V6, schemas, Default::default())
    }

    fn second(archive: &Archive) -> Vec<u8> {
        archive.read(archive.index.resources["x_b"]).unwrap()
    }

    #[test]
    fn the_format_is_written_and_read_for_the_same_binary_only() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(second(&create(&bare(dir.path()))), b"second");
        assert_eq!(fs::read_to_string(bare(dir.path()).path()).unwrap(), SAMPLE);
        assert_eq!(second(&Archive::open(&bare(dir.path()), &binary(7)).unwrap()), b"second");
        assert!(Archive::open(&bare(dir.path()), &binary(8)).is_none());
    }

    #[test]
    fn each_variant_has_its_own_file_up_to_a_limit() {
        let dir = tempfile::tempdir().unwrap();
        create(&bare(dir.path()));
        for variant in 0..2 * MAX_VARIANTS {
            let location = Location::new(dir.path(), &binary(7), Some(variant.to_string()));
            assert!(Archive::open(&location, &binary(7)).is_none());
            create(&location);
            assert!(Archive::open(&location, &binary(7)).is_some());
        }
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1 + MAX_VARIANTS);
    }

    #[test]
    fn any_damage_is_a_miss() {
        let dir = tempfile::tempdir().unwrap();
        for position in 0..SAMPLE.len() {
            let mut flipped = SAMPLE.as_bytes().to_vec();
            flipped[position] ^= 1;
            for damaged in [&flipped, &SAMPLE.as_bytes()[..position]] {
                fs::write(bare(dir.path()).path(), damaged).unwrap();
                assert!(Archive::open(&bare(dir.path()), &binary(7)).is_none(), "at byte {position}");
            }
        }
    }

    #[test]
    fn schemas_are_served_from_memory_if_they_cannot_be_written() {
        let not_a_folder = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(second(&create(&bare(not_a_folder.path()))), b"second");
    }
}
