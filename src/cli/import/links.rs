//! Turns the ID of another resource's object into an input.
//!
//! A wrong link would replace an object when an unrelated one is renamed. So a text that a person chose, such as a
//! role's name, counts only in a field that is named after the type, and a text with two meanings stays as it is.

use std::collections::{BTreeMap, HashMap};

use heck::ToLowerCamelCase;
use serde_json::{Value as Json, json};

use super::subject::SECRET_INPUT;
use crate::{
    manifest::ObjectRef,
    schema::{Block, Field, ResourceSchema, Shape},
    value::{Path, Step},
};

/// What a reader may name an object by. Of equal texts, the first attribute is read.
const ATTRIBUTES: [&str; 3] = ["arn", "selfLink", "id"];
const SCOPES: [&str; 2] = ["region", "project"];
const ID_SUFFIXES: [&str; 5] = ["_id", "_arn", "_url", "_self_link", "_identifier"];
const NO_INPUT_NAMES: [&str; 6] = [SECRET_INPUT, "null", "true", "false", "for", "if"];

/// A resource with its object.
pub struct Party<'a> {
    pub id: &'a ObjectRef,
    pub schema: &'a ResourceSchema,
    pub config: &'a ObjectRef,
    /// Without its secrets.
    pub view: &'a Json,
    pub is_observer: bool,
}

/// One attribute by which a resource's object can be named.
struct Handle {
    owner: ObjectRef,
    attribute: &'static str,
    type_name: String,
    config: ObjectRef,
    scopes: [Json; 2],
    /// None of the object's own arguments has this text.
    is_generated: bool,
    is_observer: bool,
}

#[derive(Default)]
pub struct Links {
    handles: HashMap<String, Vec<Handle>>,
    /// What each of the new resources has come to read.
    reads: HashMap<ObjectRef, Vec<ObjectRef>>,
}

impl Links {
    pub fn offer(&mut self, source: &Party) {
        let arguments =
            source.schema.state.block.fields().iter().filter(|it| !it.is_computed_only() && it.name != "id");
        for attribute in ATTRIBUTES {
            let Some(text) = source.view[attribute].as_str().filter(|text| !text.is_empty()) else { continue };
            let handles = self.handles.entry(text.to_owned()).or_default();
            if handles.last().is_none_or(|last| last.owner != *source.id) {
                handles.push(Handle {
                    owner: source.id.clone(),
                    attribute,
                    type_name: source.schema.type_name.clone(),
                    config: source.config.clone(),
                    scopes: SCOPES.map(|key| source.view[key].clone()),
                    is_generated: arguments.clone().all(|field| source.view[&field.key] != text),
                    is_observer: source.is_observer,
                });
            }
        }
    }

    /// The fields at the top that name another resource's object, whether or not a plan needs them.
    pub fn fields<'a>(&self, reader: &Party<'a>) -> impl Iterator<Item = &'a Field> {
        let names_one = |field: &&Field| {
            let text = reader.view[&field.key].as_str().filter(|_| !field.deprecated && field.name != "id");
            text.is_some_and(|text| self.find(reader, &field.name, text).is_some())
        };
        reader.schema.state.block.fields().iter().filter(names_one)
    }

    /// Moves each text that names another resource's object from `forProvider` to `expressions`.
    pub fn rewrite(&mut self, reader: &Party, spec: &mut Json) {
        let mut rewriter = Rewriter { links: self, reader, inputs: BTreeMap::new(), expressions: Vec::new() };
        rewriter.object(&reader.schema.state.block, &Path::default(), &mut spec["forProvider"]);
        let Rewriter { inputs, expressions, .. } = rewriter;
        for (source, name) in &inputs {
            spec["inputs"][name] = json!({"resource": {"kind": source.kind, "name": source.name}});
        }
        for (path, expression) in expressions {
            spec["expressions"][path.to_string()] = expression.into();
        }
        self.reads.insert(reader.id.clone(), inputs.into_keys().collect());
    }

    fn find(&self, reader: &Party, field: &str, text: &str) -> Option<&Handle> {
        let is_own = ATTRIBUTES.iter().any(|attribute| reader.view[attribute] == text);
        let field = field.strip_suffix('s').unwrap_or(field);
        let rank = |handle: &Handle| {
            let (is_global, is_named) = (handle.attribute != "id", is_named_after(field, reader, &handle.type_name));
            // A number may be an account's, which the types that an account has once take as their ID.
            let is_id = ID_SUFFIXES.iter().any(|it| field.ends_with(it)) && !text.bytes().all(|c| c.is_ascii_digit());
            let fits = (is_named || handle.is_generated && (is_global || is_id))
                && (is_global || handle.is_beside(reader))
                && !(is_own && handle.type_name == reader.schema.type_name);
            fits.then_some((is_named, !handle.is_observer))
        };
        let ranked = Vec::from_iter(self.handles.get(text)?.iter().filter_map(|it| Some((rank(it)?, it))));
        let best = ranked.iter().map(|(rank, _)| *rank).max()?;
        let mut best = ranked.into_iter().filter(|(rank, _)| *rank == best);
        let (_, only) = best.next()?;
        (best.next().is_none() && !self.leads_to(&only.owner, reader.id)).then_some(only)
    }

    /// Two groups may name each other, but two resources cannot read each other.
    fn leads_to(&self, from: &ObjectRef, to: &ObjectRef) -> bool {
        let (mut seen, mut next) = (vec![from], 0);
        while let Some(&at) = seen.get(next) {
            let fresh = Vec::from_iter(self.reads.get(at).into_iter().flatten().filter(|it| !seen.contains(it)));
            seen.extend(fresh);
            next += 1;
        }
        seen.contains(&to)
    }
}

impl Handle {
    fn is_beside(&self, reader: &Party) -> bool {
        let agrees =
            |(key, own): (&&str, &Json)| own.is_null() || reader.view[key].is_null() || reader.view[key] == *own;
        self.config == *reader.config && SCOPES.iter().zip(&self.scopes).all(agrees)
    }
}

/// As `log_group_name` is after `aws_cloudwatch_log_group`. One word, such as `group`, counts only within a service.
fn is_named_after(field: &str, reader: &Party, type_name: &str) -> bool {
    let noun = ID_SUFFIXES.iter().chain(&["_name"]).find_map(|suffix| field.strip_suffix(suffix)).unwrap_or(field);
    let Some(prefix) = type_name.strip_suffix(noun).and_then(|prefix| prefix.strip_suffix('_')) else { return false };
    let service = prefix.split('_').nth(1);
    noun.contains('_') || service.is_none() || service == reader.schema.type_name.split('_').nth(1)
}

struct Rewriter<'a> {
    links: &'a Links,
    reader: &'a Party<'a>,
    inputs: BTreeMap<ObjectRef, String>,
    expressions: Vec<(Path, String)>,
}

impl Rewriter<'_> {
    fn object(&mut self, block: &Block, path: &Path, json: &mut Json) {
        let Some(fields) = json.as_object_mut() else { return };
        fields.retain(|key, value| {
            let (Some(field), path) = (block.by_key(key), path.child(key)) else { return true };
            let expression = self.field(field, &path, value);
            expression.map(|expression| self.expressions.push((path, expression))).is_none()
        });
    }

    /// The expression that takes the place of the whole field. A map is left alone: a tag is no dependency.
    fn field(&mut self, field: &Field, path: &Path, json: &mut Json) -> Option<String> {
        match (field.written_shape(), json) {
            (Shape::String, Json::String(text)) => return self.text(field, text),
            (Shape::Object(block), json) => self.object(block, path, json),
            (Shape::List(item) | Shape::Set(item), Json::Array(items)) => {
                let Some(block) = item.as_object() else { return self.list(field, items) };
                for (index, item) in items.iter_mut().enumerate() {
                    self.object(block, &path.join(Step::Index(index)), item);
                }
            }
            _ => {}
        }
        None
    }

    fn list(&mut self, field: &Field, items: &[Json]) -> Option<String> {
        // Only these are quoted alike in JSON and in an expression.
        let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() || c == '{');
        let texts: Vec<&str> = items.iter().map(|item| item.as_str().filter(is_plain)).collect::<Option<_>>()?;
        let read = Vec::from_iter(texts.into_iter().map(|text| self.text(field, text)));
        read.iter().any(Option::is_some).then(|| {
            let all = read.into_iter().zip(items).map(|(read, item)| read.unwrap_or_else(|| item.to_string()));
            format!("[{}]", Vec::from_iter(all).join(", "))
        })
    }

    fn text(&mut self, field: &Field, text: &str) -> Option<String> {
        let Handle { owner, attribute, .. } = self.links.find(self.reader, &field.name, text)?;
        if !self.inputs.contains_key(owner) {
            let stem = owner.kind.to_lower_camel_case();
            let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}{number}")));
            let is_free =
                |name: &String| !NO_INPUT_NAMES.contains(&&**name) && !self.inputs.values().any(|it| it == name);
            let name = names.find(is_free)?;
            self.inputs.insert(owner.clone(), name);
        }
        Some(format!("{}.{attribute}", self.inputs[owner]))
    }
}

#[cfg(test)]
mod tests {
    use heck::{ToSnakeCase, ToUpperCamelCase};

    use super::*;
    use crate::{schema::Schema, value::Type};

    /// The type is made from the view. Its `id` and `arn` are computed.
    fn with<T>(name: &str, view: &Json, work: impl FnOnce(&Party) -> T) -> T {
        let (type_name, name) = name.split_once('/').unwrap();
        let field = |(key, value): (&String, &Json)| {
            let ty = if value.is_array() { Type::List(Type::String.into()) } else { Type::String };
            let computed = ATTRIBUTES.contains(&key.as_str());
            Field { computed, optional: !computed, ..Field::attribute(&key.to_snake_case(), &ty) }
        };
        let state = Schema::new(0, Block::new(view.as_object().unwrap().iter().map(field).collect()));
        let schema = &ResourceSchema { type_name: format!("aws_{type_name}"), state, identity: None };
        let id = &ObjectRef::new("aws.tfbridge.dev", &type_name.to_upper_camel_case(), "", name);
        work(&Party { id, schema, config: &ObjectRef::default(), view, is_observer: false })
    }

    fn expressions(links: &mut Links, name: &str, view: Json) -> Json {
        let mut spec = json!({"forProvider": view});
        spec["forProvider"].as_object_mut().unwrap().remove("id");
        with(name, &view, |reader| links.rewrite(reader, &mut spec));
        spec["expressions"].take()
    }

    fn offering(objects: Json) -> Links {
        let mut links = Links::default();
        objects.as_object().unwrap().iter().for_each(|(name, view)| with(name, view, |source| links.offer(source)));
        links
    }

    #[test]
    fn a_text_is_linked_only_where_it_must_mean_the_object() {
        let links = &mut offering(json!({
            "vpc/a": {"id": "vpc-1", "region": "eu"},
            "iam_role/a": {"id": "app", "name": "app", "arn": "arn:role"},
            "cloudwatch_log_group/a": {"id": "app", "name": "app"},
            "s3_bucket/a": {"id": "logs", "bucket": "logs"},
            "s3_bucket_policy/a": {"id": "logs", "bucket": "logs"},
            "securityhub_account/a": {"id": "123"},
            "kms_key/a": {"id": "twice"},
            "kms_key/b": {"id": "twice"},
        }));
        for (reader, view, expected) in [
            ("subnet/x", json!({"vpcId": "vpc-1", "description": "vpc-1"}), json!({"vpcId": "vpc.id"})),
            ("subnet/x", json!({"vpcId": "vpc-1", "region": "us"}), Json::Null),
            ("iam_user/x", json!({"name": "app", "group": "app", "statementId": "app"}), Json::Null),
            ("iam_role_policy/x", json!({"role": "app"}), json!({"role": "iamRole.id"})),
            ("lambda_function/x", json!({"role": "arn:role"}), json!({"role": "iamRole.arn"})),
            ("flow_log/x", json!({"logGroupName": "app"}), json!({"logGroupName": "cloudwatchLogGroup.id"})),
            ("s3_bucket_acl/x", json!({"id": "logs", "bucket": "logs"}), json!({"bucket": "s3Bucket.id"})),
            ("s3_bucket/x", json!({"id": "logs", "bucket": "logs"}), Json::Null),
            ("peering/x", json!({"ownerId": "123", "keyId": "twice"}), Json::Null),
            ("zone/x", json!({"vpcIds": ["other", "vpc-1"]}), json!({"vpcIds": r#"["other", vpc.id]"#})),
        ] {
            assert_eq!(expressions(links, reader, view.clone()), expected, "{reader} {view}");
        }
    }

    #[test]
    fn objects_that_name_each_other_make_no_cycle() {
        let links =
            &mut offering(json!({"group/a": {"id": "g-a"}, "group/b": {"id": "g-b"}, "group/c": {"id": "g-c"}}));
        let mut peer = |name, peer| expressions(links, name, json!({"peerId": peer}))["peerId"].is_string();
        assert_eq!([peer("group/a", "g-b"), peer("group/b", "g-c"), peer("group/c", "g-a")], [true, true, false]);
    }
}
