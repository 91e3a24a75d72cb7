//! All that a Module came to at one time. It holds every file, so serving it needs no network.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};

use crate::{
    manifest::{ConfigRef, ObjectRef, module::ModuleSpec},
    schema::names,
    source::{
        SourceError,
        files::{FileKind, Files, Stat},
        module::RemoteSource,
    },
    terraform::{Environment, Loader, WantedPackage, config::tree::cleaned},
    value::Value,
};

const FORMAT: u32 = 1;
pub const MAX_MIB: usize = 16;
pub const KIND: &str = "Revision";
const ID_BYTES: usize = 4;
/// What `path.cwd` and `abspath` take the top of the root package to be.
const WORKING_FOLDER: &str = "/module";
const OTHER_PACKAGES: &str = ".terraform/modules";
/// Providers choose the versions of binaries.
const LOCK_FILE: &str = ".terraform.lock.hcl";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revision {
    format: u32,
    pub module: String,
    pub kind: String,
    pub variables: Map<String, Json>,
    pub expose: Option<Vec<String>>,
    pub providers: BTreeMap<String, ConfigRef>,
    /// The Module's own comes first.
    pins: Vec<Pin>,
    /// By digest.
    packages: BTreeMap<String, Package>,
}

/// What one source and constraint came to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// Without credentials. Empty for a Module's `files`.
    pub source: String,
    pub constraint: Option<String>,
    pub version: Option<String>,
    pub digest: String,
    /// The module's folder in the package.
    pub folder: String,
}

/// By path.
pub type Package = BTreeMap<String, Content>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Binary { base64: String },
}

pub enum Loading {
    Whole(Box<Loader>),
    Lacks(Vec<WantedPackage>),
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|error| Self::Binary { base64: STANDARD.encode(error.as_bytes()) }, Self::Text)
    }
}

impl Content {
    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Binary { base64 } => STANDARD.decode(base64).unwrap_or_default(),
        }
    }
}

pub fn source_key(source: &RemoteSource) -> String {
    let package = source.package.identity();
    if source.subdir.is_empty() { package } else { format!("{package}//{}", source.subdir) }
}

pub fn id_of(encoded: &[u8]) -> String {
    hex::encode(&Sha256::digest(encoded)[..ID_BYTES])
}

/// The owner of the record that holds it. No such object exists.
pub fn record_name(module: &str, id: &str) -> ObjectRef {
    ObjectRef::new(names::GROUP, KIND, "", &format!("{module}.{id}"))
}

/// The inverse of [`record_name`].
pub fn named_by(record: &ObjectRef) -> Option<(&str, &str)> {
    record.name.rsplit_once('.').filter(|_| (record.group.as_str(), record.kind.as_str()) == (names::GROUP, KIND))
}

impl Revision {
    /// If the spec has a source, that package is to be added first.
    pub fn new(module: &str, spec: &ModuleSpec) -> Self {
        let mut revision = Self {
            format: FORMAT,
            module: module.to_owned(),
            kind: spec.kind.clone(),
            variables: spec.variables.clone(),
            expose: spec.expose.clone(),
            providers: spec.providers.clone(),
            pins: Vec::new(),
            packages: BTreeMap::new(),
        };
        if spec.source.is_none() {
            revision
                .add_own(spec.files.iter().map(|(name, text)| (name.clone(), Content::Text(text.clone()))).collect());
        }
        revision
    }

    /// Whether it fixes and exposes just what that spec does.
    pub fn has_terms_of(&self, spec: &ModuleSpec) -> bool {
        (&self.variables, &self.expose, &self.providers) == (&spec.variables, &spec.expose, &spec.providers)
    }

    /// Files that come from no source.
    pub fn add_own(&mut self, package: Package) {
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(serde_json::json!(package).to_string())));
        self.add(
            Pin { source: String::new(), constraint: None, version: None, digest, folder: String::new() },
            package,
        );
    }

    pub fn add(&mut self, pin: Pin, package: Package) {
        self.packages.insert(pin.digest.clone(), package);
        self.pins.push(pin);
    }

    pub fn pins(&self) -> &[Pin] {
        &self.pins
    }

    pub fn find(&self, source: &RemoteSource, constraint: Option<&str>) -> Option<(&Pin, &Package)> {
        let key = source_key(source);
        let pin = self.pins.iter().find(|pin| pin.source == key && pin.constraint.as_deref() == constraint)?;
        Some((pin, self.packages.get(&pin.digest)?))
    }

    pub fn encode(&self) -> Result<Bytes, String> {
        let bytes = serde_json::to_vec(self).map_err(|error| error.to_string())?;
        let too_large = || format!("its packages are larger than the limit of {MAX_MIB} MiB in all");
        (bytes.len() <= MAX_MIB << 20).then(|| bytes.into()).ok_or_else(too_large)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        match serde_json::from_slice(bytes) {
            Ok(Version { format }) if format > FORMAT => {
                Err(format!("the revision has format {format}, from a newer tfbridge; this one reads up to {FORMAT}"))
            }
            _ => serde_json::from_slice(bytes).map_err(|_| "the revision is corrupt".to_owned()),
        }
    }

    /// Reads the modules, as far as it has their packages.
    pub fn load(&self) -> Result<Loading, Vec<SourceError>> {
        let place = |pin: &Pin| Path::new(OTHER_PACKAGES).join(pin.digest.replace(':', "-"));
        let mut files = Packaged::default();
        for (position, pin) in self.pins.iter().enumerate() {
            let top = if position == 0 { PathBuf::new() } else { place(pin) };
            let own =
                self.packages.get(&pin.digest).into_iter().flatten().filter(|(name, _)| !name.ends_with(LOCK_FILE));
            own.for_each(|(name, content)| files.add(top.join(name), content.bytes()));
        }
        let folder = cleaned(Path::new(self.pins.first().map_or("", |pin| &pin.folder)));
        let fixed = self.variables.iter().map(|(name, value)| (name.clone(), Value::from(value))).collect();
        let mut loader = Loader::offered(&folder, &fixed, Environment::of(Arc::new(files), WORKING_FOLDER))?;
        loop {
            let (found, lacking): (Vec<_>, Vec<_>) =
                loader.advance()?.into_iter().partition(|it| self.find(&it.source, it.version.as_deref()).is_some());
            if !lacking.is_empty() {
                return Ok(Loading::Lacks(lacking));
            }
            if found.is_empty() {
                return loader.check_offered().map(|()| Loading::Whole(Box::new(loader)));
            }
            for wanted in found {
                let Some((pin, _)) = self.find(&wanted.source, wanted.version.as_deref()) else { continue };
                let is_own = self.pins.first().is_some_and(|own| std::ptr::eq(own, pin));
                let top = if is_own { PathBuf::from(".") } else { place(pin) };
                loader.supply(&wanted, &top, &top.join(&pin.folder))?;
            }
        }
    }
}

/// All the files that a module can see. They are in memory, so no path leads to the machine's.
#[derive(Default)]
struct Packaged {
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// With the names of what is in each.
    folders: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
}

impl Packaged {
    fn add(&mut self, path: PathBuf, bytes: Vec<u8>) {
        for (folder, name) in path.ancestors().filter_map(|it| it.parent().zip(it.file_name())) {
            self.folders.entry(folder.to_owned()).or_default().insert(name.into());
        }
        self.files.insert(path, bytes);
    }

    fn inside(path: &Path) -> io::Result<PathBuf> {
        let path = cleaned(&Path::new(WORKING_FOLDER).join(path));
        let inside =
            path.strip_prefix(WORKING_FOLDER).map_err(|_| io::Error::other("it is outside the module's package"))?;
        Ok(inside.components().filter(|part| matches!(part, Component::Normal(_))).collect())
    }
}

fn absent() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the module's package has no such file")
}

impl Files for Packaged {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(&self.files.get(&Self::inside(path)?).ok_or_else(absent)?[..]))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(self.folders.get(&Self::inside(folder)?).ok_or_else(absent)?.iter().map(|name| folder.join(name)).collect())
    }

    fn stat(&self, path: &Path) -> Option<Stat> {
        let path = Self::inside(path).ok()?;
        let file = self.files.get(&path).map(|bytes| Stat { kind: FileKind::Regular, bytes: bytes.len() as u64 });
        file.or_else(|| self.folders.contains_key(&path).then_some(Stat { kind: FileKind::Folder, bytes: 0 }))
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.stat(path).and(Self::inside(path).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_sample_of_format_1_loads_and_keeps_its_id() {
        let sample = include_str!("samples/revision-1.json").trim_end().as_bytes();
        let revision = Revision::decode(sample).unwrap();
        assert!(matches!(revision.load(), Ok(Loading::Whole(_))));
        assert_eq!(id_of(&revision.encode().unwrap()), id_of(sample));
        assert!(Revision::decode(br#"{"format": 2}"#).is_err_and(|why| why.contains("newer")));
    }

    #[test]
    fn no_path_leads_out_of_the_packages() {
        let mut files = Packaged::default();
        files.add("a/b.txt".into(), b"b".to_vec());
        for (path, is_found) in [
            ("a/b.txt", true),
            ("./a/../a/b.txt", true),
            ("/module/a/b.txt", true),
            ("/a/b.txt", false),
            ("../a/b.txt", false),
            ("/etc/hostname", false),
        ] {
            assert_eq!(files.open(Path::new(path)).is_ok(), is_found, "{path}");
        }
        assert_eq!(files.list(Path::new(".")).unwrap(), [PathBuf::from("./a")]);
    }
}
