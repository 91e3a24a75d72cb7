//! What `providers/claims.yaml` says about each provider.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use wildmatch::WildMatch;

/// Settings and attributes have a manifest's names. Types and `names` have the provider's.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rules {
    /// Globs of the settings that name a server. Even a global name means something only on one server.
    pub servers: Vec<String>,
    /// Every server under these domains serves the same objects.
    pub vendor_domains: Vec<String>,
    /// The settings within which a name or an ID is unique. An object's own field of that name comes first.
    pub scopes: Vec<String>,
    /// The same, for settings that are only the default of such a field.
    pub field_scopes: Vec<String>,
    pub account: Option<Account>,
    /// By a glob of types, the scopes that do not apply. `account` counts as one.
    pub unscoped: BTreeMap<String, Vec<String>>,
    /// What the provider uses where a setting is absent.
    pub defaults: BTreeMap<String, String>,
    /// Attributes that name an object in every scope.
    pub global_names: Vec<String>,
    /// Types that manage the same objects as another.
    pub aliases: BTreeMap<String, String>,
    /// `x_v1` and `x_v2` are aliases of `x`.
    pub versioned_types: bool,
    /// The arguments that name an object, where neither its identity nor its import format consists of arguments.
    pub names: BTreeMap<String, Vec<String>>,
    /// By type, a name that is a path: `/a//b` and `./a/b` are `a/b`. Only an absolute file name keeps its first slash.
    pub path_fields: BTreeMap<String, String>,
    /// The type whose `manifest` is any Kubernetes object, also one that has a type of its own.
    pub manifest_type: Option<String>,
    /// Types of which several may each manage a part of one object, under its ID.
    pub shared: Vec<String>,
    /// Its objects exist only in their state.
    pub logical: bool,
    /// False for a provider that the table lacks.
    #[serde(skip)]
    pub is_listed: bool,
}

/// How to learn the account of a provider whose credentials choose it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Account {
    pub data_source: String,
    pub attribute: String,
    /// A setting that forbids asking.
    pub unless: String,
    /// The setting whose last ARN then gives the account.
    pub role: String,
}

static TABLE: LazyLock<BTreeMap<String, Rules>> = LazyLock::new(|| {
    let parsed = serde_saphyr::from_str(include_str!("../../providers/claims.yaml"));
    let mut table: BTreeMap<String, Rules> = parsed.expect("the tests read the table");
    table.values_mut().for_each(|rules| rules.is_listed = true);
    table
});

static UNLISTED: LazyLock<Rules> =
    LazyLock::new(|| Rules { global_names: vec!["arn".into(), "selfLink".into()], ..Rules::default() });

impl Rules {
    pub fn of(type_name: &str) -> &'static Self {
        TABLE.get(type_name.split('_').next().unwrap_or_default()).unwrap_or(&UNLISTED)
    }

    /// The one name that a type and its aliases share.
    pub fn canonical<'a>(&'a self, type_name: &'a str) -> &'a str {
        let plain = match type_name.rsplit_once("_v") {
            Some((plain, version)) if self.versioned_types && is_version(version) => plain,
            _ => type_name,
        };
        self.aliases.get(plain).map_or(plain, String::as_str)
    }

    pub fn is_scoped_by(&self, type_name: &str, scope: &str) -> bool {
        let exempts = |(glob, scopes): (&String, &Vec<String>)| {
            scopes.iter().any(|exempt| exempt == scope) && WildMatch::new(glob).matches(type_name)
        };
        !self.unscoped.iter().any(exempts)
    }
}

/// `1` or `2beta2`.
fn is_version(text: &str) -> bool {
    text.split("beta").all(|number| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Equal for kinds whose types are aliases, and for a few others. It needs no schema.
pub fn kind_family(kind: &str) -> String {
    let as_kind = |type_name: &str| type_name.split('_').skip(1).collect::<String>();
    let mut family = kind.to_ascii_lowercase();
    if let Some((plain, _)) = family.rsplit_once('v').filter(|(_, version)| is_version(version)) {
        family.truncate(plain.len());
    }
    let mut aliases = TABLE.values().flat_map(|rules| &rules.aliases);
    aliases.find(|(alias, _)| as_kind(alias) == family).map_or(family, |(_, canonical)| as_kind(canonical))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_share_a_name_and_a_family() {
        for (type_name, expected) in [
            ("aws_s3_bucket_object", "aws_s3_object"),
            ("kubernetes_config_map_v1", "kubernetes_config_map"),
            ("kubernetes_horizontal_pod_autoscaler_v2beta2", "kubernetes_horizontal_pod_autoscaler"),
            ("kubernetes_daemonset", "kubernetes_daemon_set"),
            ("kubernetes_persistent_volume", "kubernetes_persistent_volume"),
            ("kubernetes_config_map_v1_data", "kubernetes_config_map_v1_data"),
            ("acme_site_v2", "acme_site_v2"),
        ] {
            assert_eq!(Rules::of(type_name).canonical(type_name), expected);
        }
        for (one, other) in [("S3BucketObject", "S3Object"), ("ConfigMap", "ConfigMapV1"), ("Daemonset", "DaemonSetV1")]
        {
            assert_eq!(kind_family(one), kind_family(other));
        }
        assert_ne!(kind_family("S3Bucket"), kind_family("S3Object"));
    }
}
