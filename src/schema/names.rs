//! Kubernetes names for Terraform names. The way back is always a look-up.

use std::collections::HashSet;

pub const GROUP: &str = "tfbridge.dev";
pub const VERSION: &str = "v1alpha1";
pub const PROVIDER: &str = "Provider";
pub const MODULE: &str = "Module";
pub const INPUT_GRANT: &str = "InputGrant";
/// The API group of the kinds that Modules offer. No provider can have this name.
pub const MODULES_GROUP: &str = "modules.tfbridge.dev";
pub const PROVIDER_CONFIG: &str = "ProviderConfig";
pub const CLUSTER_PROVIDER_CONFIG: &str = "ClusterProviderConfig";

/// The API group of a provider's kinds.
pub fn group(provider: &str) -> String {
    format!("{provider}.{GROUP}")
}

pub fn api_version(provider: &str) -> String {
    format!("{provider}.{GROUP}/{VERSION}")
}

/// The provider whose kinds are in this API group.
pub fn provider_of(group: &str) -> Option<&str> {
    label_of(group).filter(|_| group != MODULES_GROUP)
}

/// What stands before the bridge's own group: the name of a provider, or `modules`.
pub fn label_of(group: &str) -> Option<&str> {
    group.strip_suffix(GROUP)?.strip_suffix('.')
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

pub fn camel(name: &str) -> String {
    let mut words = name.split('_');
    words.next().map(str::to_owned).into_iter().chain(words.map(capitalised)).collect()
}

/// The manifest's names for sibling fields. Where two would be the same (`ip_v4`, `ipV4`), both keep the provider's.
pub fn field_keys(names: &[&str]) -> Vec<String> {
    let keys: Vec<String> = names.iter().map(|name| camel(name)).collect();
    let (mut seen, mut clashing) = (HashSet::new(), HashSet::new());
    for key in &keys {
        if !seen.insert(key) {
            clashing.insert(key);
        }
    }
    keys.iter()
        .zip(names)
        .map(|(key, name)| if clashing.contains(key) { (*name).to_owned() } else { key.clone() })
        .collect()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct KindName {
    pub type_name: String,
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub list_kind: String,
}

impl KindName {
    /// The names of one of the bridge's own kinds, which has no type.
    pub fn own(kind: &str) -> Self {
        let (singular, list_kind) = (kind.to_lowercase(), format!("{kind}List"));
        Self { type_name: String::new(), kind: kind.to_owned(), plural: plural_of(&singular), singular, list_kind }
    }
}

/// Names every resource type of a provider, sorted by type.
///
/// Within a group, the API server wants kinds distinct from list kinds, and plurals from singulars.
/// Shorter types choose first, and a name that is taken gets `Resource` added. Kinds and plurals
/// are chosen before the other two, which a CRD may change: so `x_rule` keeps its kind and its
/// plural when a provider's next release adds `x_rules` or `x_rule_list`.
pub fn kinds<'a>(type_names: impl IntoIterator<Item = &'a str>) -> Vec<KindName> {
    let mut type_names: Vec<&str> = type_names.into_iter().collect();
    type_names.sort_by_key(|name| (name.len(), *name));
    let (mut kinds, mut resources) = (Taken::default(), Taken::default());
    for own in [PROVIDER_CONFIG, CLUSTER_PROVIDER_CONFIG].map(KindName::own) {
        kinds.0.extend([own.kind.to_lowercase(), own.list_kind.to_lowercase()]);
        resources.0.extend([own.singular, own.plural]);
    }
    let mut named = Vec::new();
    for type_name in type_names {
        let kind = kinds.claim(type_name, |added| natural_kind(type_name) + added);
        let plural = resources.claim(type_name, |added| plural_of(&format!("{kind}{added}").to_lowercase()));
        named.push(KindName { type_name: type_name.to_owned(), kind, plural, ..KindName::default() });
    }
    for KindName { type_name, kind, singular, list_kind, .. } in &mut named {
        *singular = resources.claim(type_name, |added| format!("{kind}{added}").to_lowercase());
        *list_kind = kinds.claim(type_name, |added| format!("{kind}{added}List"));
    }
    named.sort_by(|a, b| a.type_name.cmp(&b.type_name));
    named
}

/// Names in lower case, because kubectl ignores case.
#[derive(Default)]
struct Taken(HashSet<String>);

impl Taken {
    /// Takes the first free name, with `Resource` added as often as needed.
    fn claim(&mut self, type_name: &str, name_with: impl Fn(&str) -> String) -> String {
        let mut candidates = (0..).map(|count| shortened(name_with(&"Resource".repeat(count)), type_name));
        let free = candidates.find(|name| !self.0.contains(&name.to_lowercase())).unwrap_or_default();
        self.0.insert(free.to_lowercase());
        free
    }
}

/// All four names are DNS labels.
const MAX_LABEL: usize = 63;

/// Whether this can be the name of a Provider, which is one label of a DNS name.
pub fn is_label(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=MAX_LABEL).contains(&name.len()) && name.chars().all(allowed) && name.trim_matches('-') == name
}

pub fn natural_kind(type_name: &str) -> String {
    let unprefixed = type_name.split_once('_').map_or(type_name, |(_, rest)| rest);
    // A kind cannot start with a digit, so such a type keeps its prefix.
    let words = if unprefixed.starts_with(|c: char| c.is_ascii_alphabetic()) { unprefixed } else { type_name };
    words.split(['_', '-']).map(capitalised).collect()
}

/// Cuts a name that is too long, and ends it with digits from a hash of the type.
fn shortened(mut name: String, type_name: &str) -> String {
    use sha2::{Digest, Sha256};
    if name.len() > MAX_LABEL {
        let hash = hex::encode(&Sha256::digest(format!("{type_name} {name}"))[..3]);
        name.truncate(name.floor_char_boundary(MAX_LABEL - hash.len()));
        name.push_str(&hash);
    }
    name
}

fn plural_of(singular: &str) -> String {
    if ["s", "x", "z", "ch", "sh"].iter().any(|ending| singular.ends_with(ending)) {
        return format!("{singular}es");
    }
    match singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None => format!("{singular}s"),
    }
}

/// The candidate that a mistyped name most likely meant.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let loose = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let given = loose(given);
    let allowed = (given.len() / 3).clamp(1, 4);
    let close_in_length = candidates.into_iter().filter(|name| given.len() <= name.len() + allowed);
    let scored = close_in_length.map(|name| (strsim::osa_distance(&given, &loose(name)), name));
    scored.filter(|(distance, _)| *distance <= allowed).min().map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(types: &[&str]) -> Vec<String> {
        kinds(types.iter().copied()).iter().map(|name| format!("{} {}", name.kind, name.plural)).collect()
    }

    #[test]
    fn kinds_drop_the_prefix_and_capitalise_each_word() {
        assert_eq!(
            named(&["aws_iam_policy", "aws_kms_key", "aws_s3_bucket", "google_compute_address", "http", "x_3d_model"]),
            [
                "IamPolicy iampolicies",
                "KmsKey kmskeys",
                "S3Bucket s3buckets",
                "ComputeAddress computeaddresses",
                "Http https",
                "X3dModel x3dmodels"
            ]
        );
    }

    #[test]
    fn clashes_are_settled_the_same_way_in_any_order() {
        let mut types = ["x_data_store", "x_datastore", "x_provider_config", "x_rule", "x_rules"];
        let expected = [
            "DataStoreResource datastoreresources",
            "Datastore datastores",
            "ProviderConfigResource providerconfigresources",
            "Rule rules",
            "Rules ruleses",
        ];
        assert_eq!(named(&types), expected);
        assert_eq!(kinds(types)[4].singular, "rulesresource");
        types.reverse();
        assert_eq!(named(&types), expected);
    }

    #[test]
    fn long_names_fit_a_dns_label() {
        let long = format!("x_{}", "word_".repeat(20));
        let names = kinds([format!("{long}a").as_str(), format!("{long}b").as_str()]);
        let all: HashSet<&String> = names.iter().flat_map(|name| [&name.kind, &name.plural, &name.list_kind]).collect();
        assert!(all.len() == 6 && all.iter().all(|name| name.len() <= 63), "{all:?}");
    }

    #[test]
    fn a_list_kind_gives_way_to_a_kind() {
        let names = kinds(["x_prefix", "x_prefix_list", "x_provider_config_list"]);
        let found: Vec<String> = names.iter().map(|name| format!("{} {}", name.kind, name.list_kind)).collect();
        let config = "ProviderConfigListResource ProviderConfigListResourceList";
        assert_eq!(found, ["Prefix PrefixResourceList", "PrefixList PrefixListList", config]);
    }

    #[test]
    fn fields_that_would_clash_keep_their_names() {
        assert_eq!(field_keys(&["cluster_ipv4_cidr", "rule1", "rule_1"]), ["clusterIpv4Cidr", "rule1", "rule_1"]);
    }

    #[test]
    fn a_near_miss_gets_a_suggestion() {
        let fields = ["path", "name", "diskSizeGb"];
        assert_eq!(nearest("pth", fields), Some("path"));
        assert_eq!(nearest("disk_size_gb", fields), Some("diskSizeGb"));
        assert_eq!(nearest("colour", fields), None);
    }
}
