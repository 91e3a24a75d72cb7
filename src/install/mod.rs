//! Finds provider binaries, and fetches those that are missing.
//!
//! `supply` answers the engine from the `catalog` of plugin folders, or else through the `installer`. That takes an
//! offer from a `registry` or a `mirror`, and holds the `package` to the offer's hashes and to the `lock`.
//! `modules` does the same for the packages of Terraform modules, and `image` packs installed providers for a pod.

mod address;
mod catalog;
mod constraint;
mod credentials;
mod http;
pub mod image;
mod installer;
mod layout;
mod lock;
mod mirror;
pub mod modules;
mod oci;
mod offer;
mod package;
mod registry;
mod retry;
mod signature;
mod staging;
mod supply;

use std::{fmt, path::PathBuf, time::SystemTime};

pub use address::{Address, SourcePattern};
pub use catalog::Catalog;
pub use constraint::Constraint;
pub use installer::{Installed, Installer};
pub use lock::Lock;
pub use mirror::Mirror;
pub use oci::Reference;
pub use supply::{Allowed, Supply};

/// One provider executable. A file that is replaced in place becomes a different `Binary`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binary {
    /// The provider's type name: `aws`.
    pub name: String,
    /// `host/namespace/name` in a mirror; only the name for a flat file.
    pub source: String,
    pub version: String,
    pub path: PathBuf,
    pub size: u64,
    pub modified: SystemTime,
}

impl fmt::Display for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}
