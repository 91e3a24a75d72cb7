//! Claims: digests that name a remote object, so that two records of one object can be told from records of two.
//!
//! An object has up to two. The one by ID comes from what the cloud returned. The one by name comes from the
//! arguments that name it, so it is known before a create, which may otherwise land on another's object.
//! Where no arguments are known to name it, a claim by config lets a renamed resource find it, and excludes nobody.

mod location;
mod table;

use std::collections::BTreeMap;

use heck::ToSnakeCase;
pub use location::Location;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
pub use table::{Rules, kind_family};

use crate::{
    import_id,
    schema::{Field, ResourceSchema},
    value::{Path, Value},
};

/// The IDs of types that have none.
pub const NO_ID: [&str; 3] = ["", "-", "none"];
const MANIFEST_NAMES: [&str; 3] = ["manifest.kind", "manifest.metadata.name", "manifest.metadata.namespace"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Claims {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The fields that `name` was made of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub name_fields: Vec<Path>,
    /// No two objects have this `id`. Otherwise only an import shows that an equal one means the same object.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unique: bool,
    /// `id` was made by [`of_format_1`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_format_1: bool,
}

impl Claims {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.id.iter().chain(&self.name)
    }

    /// Those that no other record may hold, however it came by them.
    pub fn exclusive(&self) -> impl Iterator<Item = &String> {
        let id = if self.is_unique { self.id.as_ref() } else { None };
        id.into_iter().chain(&self.name)
    }
}

/// Makes the claims of one type in one location.
pub struct Claimer<'a> {
    pub schema: &'a ResourceSchema,
    pub location: &'a Location,
    /// A view of the provider config.
    pub settings: &'a Value,
}

fn digest(type_name: &str, name: &Json) -> String {
    hex::encode(&Sha256::digest(format!("{type_name} {name}"))[..20])
}

fn text<'v>(view: &'v Value, path: &str) -> Option<&'v str> {
    path.split('.').fold(view, |value, key| value.get(key)).as_str().filter(|text| !NO_ID.contains(text))
}

impl Claimer<'_> {
    fn rules(&self) -> &'static Rules {
        Rules::of(&self.schema.type_name)
    }

    fn type_name(&self) -> &str {
        self.rules().canonical(&self.schema.type_name)
    }

    fn is_shared(&self) -> bool {
        self.rules().logical || self.rules().shared.contains(&self.schema.type_name)
    }

    fn is_manifest(&self) -> bool {
        self.rules().manifest_type.as_ref() == Some(&self.schema.type_name)
    }

    /// Stands for the location and for all that a spec sets openly.
    pub fn of_config(&self, config: &Value) -> Option<String> {
        if self.rules().logical || !config.is_known() {
            return None;
        }
        let config = config.clone().without_null_fields().public();
        Some(digest(self.type_name(), &json!({"config": [self.location, config]})))
    }

    /// Of an object that exists.
    pub fn of_object(&self, view: &Value, identity: &Value) -> Claims {
        let (rules, name_fields) = (self.rules(), self.name_fields());
        let name = self.name(&name_fields, view, &Value::Null);
        let parents = self.parents(view);
        let global = rules.global_names.iter().find_map(|path| Some(self.spelling(path, text(view, path)?)));
        let by_id = match (&global, text(view, "id")) {
            (Some(global), id) => Some(json!([self.location.servers, global, id])),
            (None, Some(id)) => self.scope(view, &Value::Null).map(|scope| json!([scope, id, parents])),
            (None, None) if identity.is_null() => None,
            (None, None) => self.scope(view, &Value::Null).map(|scope| json!([scope, identity.reveal()])),
        };
        let is_evident = rules.is_listed || global.is_some() || !identity.is_null() || !parents.is_empty();
        Claims {
            id: by_id.map(|parts| digest(self.type_name(), &json!({"id": parts}))),
            name_fields: if name.is_some() { name_fields } else { Vec::new() },
            name,
            is_unique: is_evident && !self.is_shared(),
            is_format_1: false,
        }
    }

    /// The claim by name that an object will have. `None` if the cloud chooses its name, or that is not known yet.
    pub fn of_plan(&self, planned: &Value, config: &Value) -> Option<String> {
        self.name(&self.name_fields(), planned, config)
    }

    /// The arguments that name an object, as paths in a view. Empty if the cloud has a say in its name.
    pub fn name_fields(&self) -> Vec<Path> {
        let (rules, schema) = (self.rules(), self.schema);
        if self.is_shared() {
            return Vec::new();
        }
        if self.is_manifest() {
            return MANIFEST_NAMES.iter().filter_map(|path| path.parse().ok()).collect();
        }
        let listed = rules.names.get(self.type_name()).map(|names| names.iter().map(String::as_str));
        let is_scope = |name: &&str| *name == "account_id" || self.scope_names().any(|scope| scope == name);
        let identity = || {
            let parts = schema.identity.as_ref()?.block.fields().iter().map(|part| part.name.as_str());
            import_id::arguments(schema, parts.filter(|name| !is_scope(name)))
        };
        if let Some(listed) = listed {
            return import_id::arguments(schema, listed).unwrap_or_default();
        }
        // Either may lack a part, and a name without it would be that of several objects.
        let mut fields = [identity(), import_id::arguments_of_id(schema)].map(Option::unwrap_or_default).concat();
        fields.sort_by_cached_key(Path::to_string);
        fields.dedup();
        fields
    }

    /// The one spelling of a field's text.
    fn spelling(&self, field: &str, text: &str) -> String {
        if self.rules().path_fields.get(self.type_name()).is_none_or(|path| path != field) {
            return text.to_owned();
        }
        let root = if field == "filename" && text.starts_with('/') { "/" } else { "" };
        let folder = if text.ends_with('/') { "/" } else { "" };
        let parts = Vec::from_iter(text.split('/').filter(|part| !["", "."].contains(part)));
        format!("{root}{}{folder}", parts.join("/"))
    }

    fn scope_names(&self) -> impl Iterator<Item = &'static String> {
        self.rules().scopes.iter().chain(&self.rules().field_scopes)
    }

    fn name(&self, fields: &[Path], view: &Value, config: &Value) -> Option<String> {
        let part = |path: &Path| Some((path.to_string(), self.value(path, view, config)?));
        let mut parts: BTreeMap<String, Json> = fields.iter().map(part).collect::<Option<_>>()?;
        parts.retain(|_, value| !value.is_null());
        let is_singleton = self.rules().names.get(self.type_name()).is_some_and(Vec::is_empty);
        if parts.is_empty() && !is_singleton {
            return None;
        }
        let mut type_name = self.type_name().to_owned();
        if self.is_manifest() {
            type_name = typed_name(parts.remove("manifest.kind")?.as_str()?, text(view, "manifest.apiVersion")?);
            parts = parts.into_iter().map(|(path, value)| (path.replacen("manifest.", "", 1), value)).collect();
        }
        Some(digest(&type_name, &json!({"name": [self.scope(view, config)?, parts]})))
    }

    /// A field that the provider is left to fill takes the setting of its name. `None` if it is not known yet.
    fn value(&self, path: &Path, view: &Value, config: &Value) -> Option<Json> {
        let follow = |root| path.iter().filter_map(|step| step.text()).fold(root, within);
        match follow(view) {
            value if value.is_known() && value.is_blank() => Some(Json::Null),
            value if value.is_known() => Some(
                value.as_str().map_or_else(|| value.reveal(), |text| self.spelling(&path.to_string(), text).into()),
            ),
            _ if follow(config).is_null() => {
                let key = path.to_string();
                self.settings.get(&key).to_text().or_else(|| self.rules().defaults.get(&key).cloned()).map(Json::from)
            }
            _ => None,
        }
    }

    /// All within which a name or an ID is unique.
    fn scope(&self, view: &Value, config: &Value) -> Option<Json> {
        let (rules, type_name) = (self.rules(), &self.schema.type_name);
        let mut scopes = self.location.scopes.clone();
        scopes.retain(|key, _| !rules.field_scopes.contains(key));
        for key in self.scope_names().filter(|key| self.schema.state.block.by_key(key).is_some()) {
            scopes.insert(key.clone(), self.value(&Path::default().child(key), view, config)?);
        }
        scopes.insert("account".to_owned(), self.location.account.as_deref().into());
        scopes.retain(|key, value| !value.is_null() && rules.is_scoped_by(type_name, key));
        Some(json!([self.location.servers, scopes]))
    }

    /// The arguments that name an object or refer to another. Many an ID is unique only within its parent.
    fn parents<'v>(&self, view: &'v Value) -> Vec<&'v str> {
        let names_something = |field: &&Field| match field.name.rsplit('_').next() {
            _ if ["namespace", "region"].contains(&field.name.as_str()) => !self.rules().is_listed,
            last => field.required && matches!(last, Some("name" | "id" | "arn")),
        };
        let fields = self.schema.state.block.fields().iter().filter(names_something);
        fields.filter_map(|field| view.get(&field.key).as_str()).collect()
    }
}

/// The type that a Kubernetes kind has or would have. Kinds of other groups than Kubernetes' own may share a name.
fn typed_name(kind: &str, api_version: &str) -> String {
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let is_own = !group.contains('.') || group.ends_with(".k8s.io");
    format!("kubernetes_{}{}", kind.to_snake_case(), if is_own { "" } else { group })
}

/// What lies inside an unknown is unknown too.
fn within<'v>(value: &'v Value, key: &str) -> &'v Value {
    if value.is_unknown() { value } else { value.get(key) }
}

/// The one claim of a record of format 1, which it holds until its object is next read. `settings` are the public ones.
pub fn of_format_1(type_name: &str, state: &Value, identity: &Value, settings: &Json) -> Option<String> {
    let name = match (text(state, "arn").or_else(|| text(state, "self_link")), text(state, "id")) {
        (Some(global), id) => json!([global, id]),
        (None, Some(id)) => json!([id, state.get("region").reveal(), settings]),
        (None, None) if identity.is_null() => return None,
        (None, None) => json!([identity.reveal(), settings]),
    };
    Some(digest(type_name, &name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        schema::{Block, Schema},
        value::Type,
    };

    /// A `!` marks a required argument.
    fn schema(type_name: &str, names: &str) -> ResourceSchema {
        let field = |name: &str| Field {
            required: name.ends_with('!'),
            optional: !name.ends_with('!'),
            ..Field::attribute(name.trim_end_matches('!'), &Type::String)
        };
        let state = Schema::new(0, Block::new(names.split(' ').map(field).collect()));
        ResourceSchema { type_name: type_name.to_owned(), state, identity: None }
    }

    fn with<T>(schema: &ResourceSchema, settings: Json, ask: impl Fn(Claimer) -> T) -> T {
        let settings = &Value::from(&settings);
        let location = &Location::of(Rules::of(&schema.type_name), &Block::default(), settings).unwrap();
        ask(Claimer { schema, location, settings })
    }

    fn claims(schema: &ResourceSchema, settings: Json, view: Json) -> Claims {
        with(schema, settings, |claimer| claimer.of_object(&Value::from(&view), &Value::Null))
    }

    #[test]
    fn a_plan_has_the_claim_that_its_object_will_have() {
        let queue = schema("aws_sqs_queue", "id arn name region");
        let made = claims(&queue, json!({}), json!({"id": "url", "arn": "a", "name": "orders", "region": "eu"}));
        let planned = |name: Value, settings: Json| {
            let view = Value::Object([("name".into(), name), ("region".into(), Value::Unknown)].into());
            with(&queue, settings, |claimer| claimer.of_plan(&view, &Value::Null))
        };
        assert!(made.name.is_some() && planned("orders".into(), json!({"region": "eu"})) == made.name);
        assert_ne!(planned("orders".into(), json!({"region": "us"})), made.name);
        assert_eq!(planned(Value::Unknown, json!({"region": "eu"})), None);
    }

    #[test]
    fn aliases_and_global_services_claim_alike() {
        let object = |type_name, region: &str| {
            let view = json!({"id": type_name, "bucket": "b", "key": "k"});
            claims(&schema(type_name, "id bucket! key!"), json!({"region": region}), view).name.unwrap()
        };
        assert_eq!(object("aws_s3_object", "eu"), object("aws_s3_bucket_object", "us"));
    }

    #[test]
    fn a_path_is_one_name_in_every_spelling() {
        let name = |type_name, field: &str, text: &str| {
            let view = json!({"id": "x", "bucket": "b", field: text});
            claims(&schema(type_name, &format!("id bucket! {field}!")), json!({}), view).name.unwrap()
        };
        assert_eq!(name("aws_s3_object", "key", "/a//b"), name("aws_s3_object", "key", "a/b"));
        assert_ne!(name("aws_s3_object", "key", "a/b/"), name("aws_s3_object", "key", "a/b"));
        assert_eq!(name("local_file", "filename", "./a"), name("local_file", "filename", "a"));
        assert_ne!(name("local_file", "filename", "/a"), name("local_file", "filename", "a"));
    }

    #[test]
    fn an_id_counts_within_its_parent_and_its_server() {
        let hook = schema("aws_widget", "id function_name!");
        let of = |parent: &str| claims(&hook, json!({}), json!({"id": "allow", "functionName": parent}));
        assert!(of("a").is_unique && of("a").id != of("b").id);
        let role = |host: &str| {
            claims(&schema("postgresql_role", "id name!"), json!({"host": host}), json!({"id": "a", "name": "a"}))
        };
        assert!(role("one").all().all(|claim| role("two").all().all(|other| claim != other)));
    }

    #[test]
    fn a_bare_id_of_an_unlisted_or_logical_provider_excludes_nobody() {
        for type_name in ["acme_script", "random_integer"] {
            let found = claims(&schema(type_name, "id"), json!({}), json!({"id": "1"}));
            assert_eq!((found.all().count(), found.exclusive().count()), (1, 0));
        }
    }
}
