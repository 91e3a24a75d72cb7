//! The part of a spec that is the same for every provider.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use super::{Class, Compiled, Expressions, ObjectRef, Trees, WriteSecret, limits, module, moved_from::MovedFrom};
use crate::{
    schema::names,
    status::{Cause, Problem, ProblemReason},
    value::Path,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(600);
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_secs(366 * 24 * 3600);

/// The spec of a managed resource, an instance or a provider config. `forProvider` and `variables` stay in the manifest.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub provider_config_ref: ConfigRef,
    pub inputs: BTreeMap<String, Input>,
    /// Also of the inputs that are not valid.
    pub input_names: Vec<String>,
    pub expressions: Expressions,
    pub import: Option<Import>,
    pub moved_from: Option<MovedFrom>,
    pub lifecycle: Lifecycle,
    pub write_secret: Option<WriteSecret>,
    pub namespace_selector: Option<Selector>,
    /// An instance's provider configs, by the module's name for each.
    pub providers: BTreeMap<String, ConfigRef>,
    /// The revision that an instance pins.
    pub revision: Option<String>,
    /// The limit that it passes. Its inputs and expressions are then left unread.
    pub excess: Option<Problem>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ProviderSpec {
    pub source: Option<String>,
    pub version: Option<String>,
    pub resources: Vec<String>,
    pub data_sources: Vec<String>,
    pub ephemeral_resources: Vec<String>,
    pub pass_env: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigRef {
    pub kind: ConfigKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigKind {
    ProviderConfig,
    ClusterProviderConfig,
}

impl Default for ConfigRef {
    fn default() -> Self {
        Self { kind: ConfigKind::ProviderConfig, name: "default".to_owned() }
    }
}

impl ConfigRef {
    pub fn resolve(&self, provider: &str, namespace: &str) -> ObjectRef {
        let kind = match self.kind {
            ConfigKind::ProviderConfig => names::PROVIDER_CONFIG,
            ConfigKind::ClusterProviderConfig => names::CLUSTER_PROVIDER_CONFIG,
        };
        ObjectRef::new(&names::group(provider), kind, namespace, &self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Input {
    Resource(ResourceInput),
    Secret(NamedInput),
    ConfigMap(NamedInput),
    Data(DataInput),
    Ephemeral(DataInput),
}

impl Input {
    /// What it asks of a provider, unless it names an object.
    pub fn query(&self) -> Option<&DataInput> {
        match self {
            Self::Data(query) | Self::Ephemeral(query) => Some(query),
            Self::Resource(_) | Self::Secret(_) | Self::ConfigMap(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ResourceInput {
    /// The reader's own, if absent.
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedInput {
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DataInput {
    #[serde(rename = "type")]
    pub type_name: String,
    /// The name of a Provider, where it is not the prefix of the type.
    pub provider: Option<String>,
    #[serde(default)]
    pub arguments: Json,
    #[serde(default)]
    pub expressions: Expressions,
    pub provider_config_ref: Option<ConfigRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Import {
    pub id: Option<String>,
    pub fields: Option<BTreeMap<String, Json>>,
    pub if_missing: IfMissing,
}

impl Import {
    /// Whether it says more about the object than `forProvider` does.
    pub fn is_explicit(&self) -> bool {
        self.id.is_some() || self.fields.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum IfMissing {
    #[default]
    Fail,
    Create,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Lifecycle {
    pub mode: Mode,
    pub replace: Replace,
    /// The causes for which `replace: Auto` goes ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace_on: Option<Vec<Cause>>,
    pub replace_order: ReplaceOrder,
    /// By label, the values whose change replaces the object.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub replace_triggered_by: Expressions,
    pub recreate: Recreate,
    pub deletion: Deletion,
    pub unset_fields: UnsetFields,
    /// Paths under `forProvider`, or `*` for all of it.
    pub ignore_changes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
}

macro_rules! choices {
    ($($name:ident { $default:ident, $($other:ident),+ })+) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[allow(clippy::enum_variant_names, reason = "they are spelt as in a manifest")]
        pub enum $name { #[default] $default, $($other),+ }
    )+};
}

choices! {
    Mode { Manage, Observe, Approve }
    Replace { Approve, Auto, Never }
    ReplaceOrder { DestroyFirst, CreateFirst, ReadersFirst }
    Recreate { Auto, Approve }
    Rollout { Automatic, Approve }
    Deletion { Delete, Abandon }
    UnsetFields { Ignore, Enforce }
}

impl Lifecycle {
    /// The time between drift checks.
    pub fn interval(&self) -> Duration {
        self.checked_interval().unwrap_or(DEFAULT_INTERVAL)
    }

    fn checked_interval(&self) -> Option<Duration> {
        let Some(text) = &self.interval else { return Some(DEFAULT_INTERVAL) };
        humantime::parse_duration(text).ok().filter(|interval| (MIN_INTERVAL..=MAX_INTERVAL).contains(interval))
    }

    pub fn replace_on(&self) -> &[Cause] {
        self.replace_on.as_deref().unwrap_or(&[Cause::Spec])
    }

    /// Whether deleting the manifest leaves the remote object alone.
    pub fn spares_remote(&self) -> bool {
        self.mode == Mode::Observe || self.deletion == Deletion::Abandon
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Every namespace has a label with its name, which a file need not say.
    pub fn selects_namespace(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        self.matches(|key| match key {
            "kubernetes.io/metadata.name" => Some(name),
            _ => labels.get(key).map(String::as_str),
        })
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let meets = |Requirement { key, operator, values }: &Requirement| {
            let listed = label(key).is_some_and(|value| values.iter().any(|wanted| wanted == value));
            match operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => label(key).is_some(),
                Operator::DoesNotExist => label(key).is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(meets)
    }
}

impl Spec {
    /// The fields that its expressions set.
    pub fn computed_fields(&self) -> Vec<Path> {
        self.expressions.keys().filter_map(|key| key.parse().ok()).collect()
    }

    pub fn ephemeral_inputs(&self) -> impl Iterator<Item = &String> {
        self.inputs.iter().filter(|(_, input)| matches!(input, Input::Ephemeral(_))).map(|(name, _)| name)
    }

    /// The first ephemeral input that the expression reads.
    pub fn ephemeral_read_by(&self, expression: &Compiled) -> Option<String> {
        expression.variables().into_iter().find(|name| matches!(self.inputs.get(name), Some(Input::Ephemeral(_))))
    }

    /// Reads as much as is valid, and reports the rest.
    pub fn parse(json: &Json, class: Class) -> (Self, Vec<Problem>) {
        Self::read(json, class, limits::excess(json))
    }

    /// For a spec that was generated from .tf files, which have limits of their own.
    pub fn parse_generated(json: &Json, class: Class, trees: &Trees) -> (Self, Vec<Problem>) {
        let (mut spec, problems) = Self::read(json, class, None);
        let of_inputs = spec.inputs.values_mut().filter_map(|input| match input {
            Input::Data(query) | Input::Ephemeral(query) => Some(&mut query.expressions),
            Input::Resource(_) | Input::Secret(_) | Input::ConfigMap(_) => None,
        });
        let keys = spec.write_secret.as_mut().and_then(|wanted| wanted.keys.as_mut());
        let all =
            [&mut spec.expressions, &mut spec.lifecycle.replace_triggered_by].into_iter().chain(of_inputs).chain(keys);
        all.flat_map(BTreeMap::values_mut).for_each(|expression| expression.take_tree_from(trees));
        (spec, problems)
    }

    fn read(json: &Json, class: Class, excess: Option<Problem>) -> (Self, Vec<Problem>) {
        let allowed: &[&str] = match class {
            Class::ProviderConfig => &["forProvider", "inputs", "expressions"],
            Class::ClusterProviderConfig => &["forProvider", "inputs", "expressions", "namespaceSelector"],
            Class::Instance => &[
                "variables",
                "inputs",
                "expressions",
                "providers",
                "revision",
                "lifecycle",
                "writeSecret",
                "movedFrom",
            ],
            _ => &[
                "forProvider",
                "inputs",
                "expressions",
                "providerConfigRef",
                "import",
                "lifecycle",
                "writeSecret",
                "movedFrom",
            ],
        };
        let mut reader = Reader::default();
        let mut spec = Self { excess, ..Self::default() };
        reader.problems.extend(spec.excess.clone());
        for (key, value) in reader.entries(json, "spec") {
            let field = Path::default().child(key).under("spec");
            match key.as_str() {
                key if !allowed.contains(&key) => {
                    let problem = Problem::at(ProblemReason::UnknownField, field, "no such field");
                    reader.problems.push(problem.did_you_mean(names::nearest(key, allowed.iter().copied())));
                }
                "providerConfigRef" => spec.provider_config_ref = reader.read(value, &field).unwrap_or_default(),
                "inputs" | "expressions" | "writeSecret" if spec.excess.is_some() => {}
                "inputs" => {
                    spec.inputs = reader.read_each(value, &field);
                    spec.input_names =
                        value.as_object().into_iter().flat_map(|inputs| inputs.keys().cloned()).collect();
                }
                "expressions" => spec.expressions = reader.read_each(value, &field),
                "import" => spec.import = reader.read(value, &field),
                "movedFrom" => spec.moved_from = reader.read(value, &field),
                "lifecycle" => spec.lifecycle = reader.lifecycle(value),
                "writeSecret" => spec.write_secret = reader.read(value, &field),
                "namespaceSelector" => spec.namespace_selector = reader.read(value, &field),
                "providers" => spec.providers = reader.read_each(value, &field),
                "revision" => spec.revision = reader.read(value, &field).filter(|id: &String| !id.is_empty()),
                "variables" => drop(reader.entries(value, &field)),
                _ => {}
            }
        }
        if class == Class::Instance {
            reader.problems.extend(module::instance_problems(json, &spec));
        }
        if spec.excess.is_some() {
            spec.lifecycle.replace_triggered_by.clear();
        }
        if spec.import.as_ref().is_some_and(|import| import.id.is_some() && import.fields.is_some()) {
            reader.problems.push(Problem::at(
                ProblemReason::Conflict,
                "spec.import.fields",
                "give either id or fields, not both",
            ));
        }
        (spec, reader.problems)
    }
}

impl ProviderSpec {
    pub fn lists(&self, type_name: &str) -> bool {
        self.resources.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(type_name))
    }

    pub fn parse(provider: &Json) -> Result<Self, Vec<Problem>> {
        if provider["metadata"]["name"].as_str() == names::label_of(names::MODULES_GROUP) {
            let complaint = "the kinds of Modules have this API group; give the Provider another name";
            return Err(vec![Problem::at(ProblemReason::NotAllowed, "metadata.name", complaint)]);
        }
        parse_whole(&provider["spec"])
    }
}

/// For a spec that is of no use with a mistake in it.
pub(super) fn parse_whole<T: DeserializeOwned + Default>(spec: &Json) -> Result<T, Vec<Problem>> {
    let mut reader = Reader::default();
    if spec.is_null() { Some(T::default()) } else { reader.read(spec, "spec") }.ok_or(reader.problems)
}

#[derive(Default)]
struct Reader {
    problems: Vec<Problem>,
}

impl Reader {
    /// The entries of an object that are not null, since a null field is an absent one.
    fn entries<'a>(&mut self, value: &'a Json, field: &str) -> impl Iterator<Item = (&'a String, &'a Json)> + use<'a> {
        if !value.is_object() && !value.is_null() {
            self.problems.push(Problem::at(ProblemReason::InvalidValue, field, "expected an object"));
        }
        value.as_object().into_iter().flatten().filter(|(_, item)| !item.is_null())
    }

    fn read<T: DeserializeOwned>(&mut self, value: &Json, field: &str) -> Option<T> {
        let mut value = value.clone();
        if let Some(entries) = value.as_object_mut() {
            entries.retain(|_, item| !item.is_null());
        }
        serde_path_to_error::deserialize(value).map_err(|error| self.problems.push(problem_of(&error, field))).ok()
    }

    fn read_each<T: DeserializeOwned>(&mut self, value: &Json, field: &str) -> BTreeMap<String, T> {
        let entries = self.entries(value, field);
        entries
            .filter_map(|(key, item)| Some((key.clone(), self.read(item, &Path::default().child(key).under(field))?)))
            .collect()
    }

    /// Field by field, so that a bad `interval` cannot hide `deletion: Abandon`.
    fn lifecycle(&mut self, value: &Json) -> Lifecycle {
        const FIELD: &str = "spec.lifecycle";
        let entries = self.entries(value, FIELD);
        let valid: Json = entries
            .filter(|(key, item)| self.read::<Lifecycle>(&serde_json::json!({ *key: item }), FIELD).is_some())
            .map(|(key, item)| (key, item.clone()))
            .collect();
        let lifecycle: Lifecycle = self.read(&valid, FIELD).unwrap_or_default();
        if lifecycle.checked_interval().is_none() {
            let complaint = "expected a duration from 1s to a year, such as 30s, 10m or 1h";
            self.problems.push(Problem::at(ProblemReason::InvalidValue, "spec.lifecycle.interval", complaint));
        }
        lifecycle
    }
}

/// Says in a manifest's words what serde found wrong under `root`.
pub fn problem_of(error: &serde_path_to_error::Error<serde_json::Error>, root: &str) -> Problem {
    let field = if error.path().iter().len() == 0 { root.to_owned() } else { format!("{root}.{}", error.path()) };
    let complaint = error.inner().to_string();
    // Serde quotes the offending name first, then the names that it expected.
    let mut quoted = complaint.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(name) if complaint.starts_with("missing field") => {
            Problem::at(ProblemReason::MissingField, format!("{field}.{name}"), "is required")
        }
        Some(name) if complaint.starts_with("unknown field") => {
            Problem::at(ProblemReason::UnknownField, field, "no such field").did_you_mean(names::nearest(name, quoted))
        }
        _ => Problem::at(ProblemReason::InvalidValue, field, complaint.replace("unknown variant", "unknown value")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_mistake_is_reported_and_the_rest_is_read() {
        let manifest = json!({"spec": {
            "lifecycle": {"deletion": "Abandon", "mode": "Watch", "interval": "soon", "replaceOrdr": "CreateFirst", "replace": null},
            "inputs": {"a": {"secret": {}}, "b": {"configMap": {"name": "site"}}},
            "forprovider": {},
        }});
        let (spec, problems) = Spec::parse(&manifest["spec"], Class::Resource);
        let found: Vec<_> =
            problems.iter().map(|problem| (problem.reason, problem.field.as_str(), problem.hint.as_str())).collect();
        assert_eq!(
            found,
            [
                (ProblemReason::UnknownField, "spec.forprovider", "Did you mean forProvider?"),
                (ProblemReason::MissingField, "spec.inputs.a.secret.name", ""),
                (ProblemReason::InvalidValue, "spec.lifecycle.mode", ""),
                (ProblemReason::UnknownField, "spec.lifecycle.replaceOrdr", "Did you mean replaceOrder?"),
                (ProblemReason::InvalidValue, "spec.lifecycle.interval", ""),
            ]
        );
        assert!(spec.lifecycle.spares_remote() && spec.inputs.contains_key("b"));
    }

    #[test]
    fn selectors_match_as_in_kubernetes() {
        let label = |key: &str| (key == "team").then_some("a");
        let matches = |json| serde_json::from_value::<Selector>(json).unwrap().matches(label);
        assert!(matches(json!({})) && matches(json!({"matchLabels": {"team": "a"}})));
        assert!(matches(json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]})));
        assert!(!matches(
            json!({"matchLabels": {"team": "a"}, "matchExpressions": [{"key": "env", "operator": "Exists"}]})
        ));
    }
}
