//! Chooses the binary for a provider source and version.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use semver::Version;

use super::{
    Binary,
    constraint::{BadConstraint, Constraint},
    layout,
};

/// How long a hit is trusted, and so how long a newer or replaced binary can go unnoticed.
const REMEMBER_HIT: Duration = Duration::from_secs(2);

type Query = (String, Option<String>);

/// The binaries in the plugin directories, of which the earlier ones win.
pub struct Catalog {
    plugin_dirs: Vec<PathBuf>,
    hits: Mutex<HashMap<Query, (Instant, Arc<Binary>)>>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum FindError {
    #[error("no binary of provider {wanted} for {} is in {places}{}", layout::platform(), found(others))]
    Missing { wanted: String, places: String, others: Vec<String> },
    #[error("provider {wanted} could be {}; give the source with its namespace", sources.join(" or "))]
    Ambiguous { wanted: String, sources: Vec<String> },
    #[error(transparent)]
    BadVersion(#[from] BadConstraint),
}

fn found(others: &[String]) -> String {
    if others.is_empty() { String::new() } else { format!("; found only {}", others.join(", ")) }
}

impl Catalog {
    pub fn new(plugin_dirs: Vec<PathBuf>) -> Self {
        Self { plugin_dirs, hits: Mutex::default() }
    }

    pub fn plugin_dirs(&self) -> &[PathBuf] {
        &self.plugin_dirs
    }

    /// `source` is `aws`, `hashicorp/aws` or `HOST/hashicorp/aws`. Without a version, the newest
    /// release is taken, and a pre-release only if there is nothing else.
    pub fn find(&self, source: &str, version: Option<&str>) -> Result<Arc<Binary>, FindError> {
        let query = (source.to_owned(), version.map(str::to_owned));
        if let Some((_, binary)) = self.hits.lock().get(&query).filter(|(at, _)| at.elapsed() < REMEMBER_HIT) {
            return Ok(binary.clone());
        }
        let binary = self.choose(source, version)?;
        self.hits.lock().insert(query, (Instant::now(), binary.clone()));
        Ok(binary)
    }

    /// Sorted by name, source and version.
    pub fn list(&self) -> Vec<Arc<Binary>> {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for binary in self.scan() {
            if seen.insert((binary.source.clone(), binary.version.clone())) {
                all.push(binary);
            }
        }
        all.sort_by_cached_key(|it| (it.name.clone(), it.source.clone(), Version::parse(&it.version).ok()));
        all
    }

    fn scan(&self) -> impl Iterator<Item = Arc<Binary>> {
        self.plugin_dirs.iter().flat_map(|dir| layout::scan(dir)).map(Arc::new)
    }

    fn choose(&self, source: &str, version: Option<&str>) -> Result<Arc<Binary>, FindError> {
        let wanted = version.map_or_else(|| source.to_owned(), |version| format!("{source} {version}"));
        let constraint: Constraint = version.map(str::parse).transpose()?.unwrap_or_default();
        let fits = |it: &Arc<Binary>| {
            same_source(&it.source, source) && Version::parse(&it.version).is_ok_and(|it| constraint.allows(&it))
        };
        let fitting: Vec<_> = self.scan().filter(fits).collect();
        // Two publishers' providers of one name are different programs, and the wrong one would get the credentials.
        let sources: BTreeSet<&str> = fitting.iter().filter_map(|it| Some(it.source.split_once('/')?.1)).collect();
        if sources.len() > 1 {
            return Err(FindError::Ambiguous { wanted, sources: sources.into_iter().map(str::to_owned).collect() });
        }
        // `max_by_key` keeps the last of equals.
        let newest =
            fitting.iter().rev().max_by_key(|it| Version::parse(&it.version).ok().map(|v| (v.pre.is_empty(), v)));
        newest.cloned().ok_or_else(|| self.missing(wanted, source))
    }

    fn missing(&self, wanted: String, source: &str) -> FindError {
        let name = source.rsplit('/').next().unwrap_or(source);
        let others = self.list().into_iter().filter(|it| it.name.eq_ignore_ascii_case(name));
        let dirs: Vec<String> = self.plugin_dirs.iter().map(|dir| dir.display().to_string()).collect();
        FindError::Missing {
            wanted,
            places: dirs.join(" or "),
            others: others.map(|it| format!("{} {}", it.source, it.version)).collect(),
        }
    }
}

/// Whether two sources agree in every part that both of them give.
pub fn same_source(a: &str, b: &str) -> bool {
    a.rsplit('/').zip(b.rsplit('/')).all(|(a, b)| a.eq_ignore_ascii_case(b))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    fn mirror(dir: &Path, source: &str, version: &str) {
        let folder = dir.join(source).join(version).join(layout::platform());
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("LICENSE"), "").unwrap();
        fs::write(folder.join(format!("terraform-provider-{}", source.rsplit('/').next().unwrap())), "").unwrap();
    }

    #[test]
    fn a_source_matches_as_far_as_it_is_given() {
        let dir = tempfile::tempdir().unwrap();
        for version in ["1.9.0", "1.10.0", "2.0.0-rc1"] {
            mirror(dir.path(), "example.com/acme/dns", version);
        }
        fs::write(dir.path().join("terraform-provider-dns_v0.1.0_x4"), "").unwrap();
        let catalog = Catalog::new(vec![dir.path().to_owned()]);
        for (source, version, expected) in [
            ("dns", None, Some("1.10.0")),
            ("Acme/dns", Some("1.9.0"), Some("1.9.0")),
            ("example.com/acme/dns", Some("2.0.0-rc1"), Some("2.0.0-rc1")),
            ("example.org/acme/dns", Some("1.9.0"), None),
            ("other/dns", None, Some("0.1.0")),
            ("dn", None, None),
        ] {
            let binary = catalog.find(source, version).ok();
            assert_eq!(binary.as_ref().map(|it| it.version.as_str()), expected, "{source} {version:?}");
        }
    }

    #[test]
    fn a_miss_names_what_is_there_and_is_not_remembered() {
        let dir = tempfile::tempdir().unwrap();
        mirror(dir.path(), "example.com/acme/dns", "1.0.0");
        let catalog = Catalog::new(vec![dir.path().to_owned()]);
        let message = catalog.find("acme/dns", Some("2.0.0")).unwrap_err().to_string();
        for part in ["acme/dns 2.0.0", dir.path().to_str().unwrap(), "found only example.com/acme/dns 1.0.0"] {
            assert!(message.contains(part), "{message}");
        }
        mirror(dir.path(), "example.com/acme/dns", "2.0.0");
        assert!(catalog.find("acme/dns", Some("2.0.0")).is_ok());
    }

    #[test]
    fn the_first_directory_wins_but_publishers_are_never_guessed() {
        let dirs = [tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap()];
        mirror(dirs[0].path(), "example.org/acme/dns", "1.0.0");
        mirror(dirs[1].path(), "example.com/acme/dns", "1.0.0");
        mirror(dirs[1].path(), "example.com/other/dns", "3.0.0");
        let catalog = Catalog::new(dirs.iter().map(|dir| dir.path().to_owned()).collect());
        assert!(catalog.find("acme/dns", None).unwrap().path.starts_with(dirs[0].path()));
        assert!(catalog.find("dns", None).unwrap_err().to_string().contains("acme/dns or other/dns"));
    }
}
