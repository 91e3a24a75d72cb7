//! The versions of modules, which are spelled more freely than those of providers.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use semver::Version;

use crate::install::Constraint;

/// A call's `version`.
pub struct Wanted {
    pub text: Option<String>,
    constraint: Constraint,
}

impl Wanted {
    pub fn parse(text: Option<&str>) -> Result<Self> {
        static PREFIX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(^|[\s,=<>])v([0-9])").expect("the tests compile it"));
        let text = text.map(str::trim).filter(|text| !text.is_empty());
        // Unlike no condition at all, a range holds no pre-release.
        let constraint = PREFIX.replace_all(text.unwrap_or(">= 0"), "$1$2").parse()?;
        Ok(Self { text: text.map(str::to_owned), constraint })
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.constraint.allows(version)
    }
}

/// Also with a `v`, and with fewer than three numbers.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    ["", ".0", ".0.0"].iter().find_map(|padding| format!("{text}{padding}").parse().ok())
}
