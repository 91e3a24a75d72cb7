//! Writes drafts as manifests: names their inputs, prints their expressions and moves their secrets to Secrets.

use std::{collections::BTreeMap, sync::Arc};

use heck::{ToKebabCase, ToLowerCamelCase};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};

use crate::{
    manifest::{ObjectRef, PREVENT_DESTROY_ANNOTATION, stack::Object},
    schema::names,
    source::{Lines, Location, Origin},
    statefile::address::{ADDRESS_ANNOTATION, Key, config_name},
    terraform::{
        config::{
            module::{ProviderRef, Resource},
            providers::{Provider, Typed},
        },
        eval::{
            draft::{Draft, Instance, Instances},
            partial::{Printer, unused_name},
        },
    },
    value::{Path, Step},
};

const SECRET_INPUT: &str = "secrets";
const MAX_NAME: usize = 253;

pub struct Writer<'w> {
    pub providers: &'w BTreeMap<String, Provider>,
    pub instances: &'w Instances<'w>,
}

/// An object, and the Secret that only it reads.
pub struct Written {
    pub object: Object,
    pub secret: Option<Object>,
}

/// One manifest while it is written.
struct Sheet {
    /// The name of the input for each address.
    inputs: BTreeMap<String, String>,
    secrets: Map<String, Json>,
    lines: Lines,
}

fn object(id: ObjectRef, mut manifest: Json, location: &Location, lines: Lines) -> Object {
    manifest["apiVersion"] = id.api_version().into();
    manifest["kind"] = id.kind.as_str().into();
    manifest["metadata"]["name"] = id.name.as_str().into();
    let origin =
        Origin { file: location.file.clone(), lines: Lines { line: location.line.unwrap_or_default(), ..lines } };
    Object { id, manifest: Arc::new(manifest), origin: Arc::new(origin) }
}

fn path_of(names: &[&str]) -> Path {
    Path(names.iter().map(|name| Step::Name((*name).to_owned())).collect())
}

impl Writer<'_> {
    fn label(&self, provider: &ProviderRef) -> &str {
        self.providers.get(&provider.name).map_or("", |provider| &provider.label)
    }

    /// A cluster serves only the types that a Provider lists.
    pub fn provider(&self, name: &str, provider: &Provider) -> Object {
        let mut spec = json!({"source": provider.source, "version": provider.version});
        for (key, is_data) in [("resources", false), ("dataSources", true)] {
            let own = self.instances.values().map(|it| it.resource);
            let own = own.filter(|it| it.provider.name == name && it.is_data == is_data);
            let mut types: Vec<_> = own.map(|it| it.type_name.as_str()).collect();
            types.dedup();
            if !types.is_empty() {
                spec[key] = types.into();
            }
        }
        object(ObjectRef::provider(&provider.label), json!({"spec": spec}), &provider.location, Lines::default())
    }

    pub fn config(&self, provider: &ProviderRef, draft: &Draft) -> Written {
        let name = config_name(provider.alias.as_deref());
        let id = ObjectRef::new(&names::group(self.label(provider)), names::PROVIDER_CONFIG, "", &name);
        self.write(id, draft, json!({}), &[])
    }

    /// `None` for a data source.
    pub fn named(&self, resource: &Resource, typed: &Typed, name: &str) -> Option<ObjectRef> {
        let Typed::Managed { kind, .. } = typed else { return None };
        Some(ObjectRef::new(&names::group(self.label(&resource.provider)), kind, "", name))
    }

    fn id(&self, instance: &Instance) -> Option<ObjectRef> {
        self.named(instance.resource, instance.typed, &instance.address.object_name())
    }

    pub fn resource(&self, instance: &Instance) -> Option<Written> {
        let mut annotations = json!({ADDRESS_ANNOTATION: instance.address.to_string()});
        if instance.is_protected {
            annotations[PREVENT_DESTROY_ANNOTATION] = "true".into();
        }
        let mut manifest = json!({"metadata": {"annotations": annotations}, "spec": instance.settings});
        if let Some(alias) = &instance.resource.provider.alias {
            manifest["spec"]["providerConfigRef"] = json!({"name": config_name(Some(alias))});
        }
        Some(self.write(self.id(instance)?, &instance.draft, manifest, &instance.locations))
    }

    /// A manifest that no provider serves, whose one field is `value`.
    pub fn output(&self, name: &str, draft: &Draft) -> Written {
        self.write(ObjectRef::new(&names::group("output"), "Output", "", name), draft, json!({}), &[])
    }

    fn write(&self, id: ObjectRef, draft: &Draft, mut manifest: Json, locations: &[(&str, Location)]) -> Written {
        let lines = Lines { line: draft.location.line.unwrap_or_default(), ..Lines::default() };
        let mut sheet = Sheet { inputs: self.input_names(draft), secrets: Map::new(), lines };
        locations.iter().for_each(|(key, location)| sheet.locate(&path_of(&["spec", key]), location));
        let has_alias = !manifest["spec"]["providerConfigRef"].is_null();
        let mut inputs = Map::new();
        for (address, name) in sheet.inputs.clone() {
            let Some(source) = self.instances.get(&address) else { continue };
            let input = match self.id(source) {
                Some(target) => resource_input(&id, &target),
                None => json!({"data": self.data_input(&mut sheet, &name, source, &id, has_alias)}),
            };
            inputs.insert(name, input);
        }
        let spec = &mut manifest["spec"];
        sheet.fields(draft, &path_of(&["spec"]), "forProvider", spec);
        let secret = (!sheet.secrets.is_empty()).then(|| {
            let secret = ObjectRef::new("", "Secret", "", &secret_name(&id));
            inputs.insert(SECRET_INPUT.to_owned(), json!({"secret": {"name": secret.name}}));
            object(secret, json!({"stringData": sheet.secrets}), &draft.location, Lines::default())
        });
        if !inputs.is_empty() {
            spec["inputs"] = inputs.into();
        }
        Written { object: object(id, manifest, &draft.location, sheet.lines), secret }
    }

    /// Names all that the draft needs, and all that the data sources among those need.
    fn input_names(&self, draft: &Draft) -> BTreeMap<String, String> {
        let (mut needed, mut pending) = (BTreeMap::new(), Vec::from_iter(draft.needs()));
        while let Some(address) = pending.pop() {
            if let Some(source) = self.instances.get(&address)
                && needed.insert(address, source).is_none()
                && source.resource.is_data
            {
                pending.extend(source.draft.needs());
            }
        }
        let mut uses: BTreeMap<String, usize> = BTreeMap::from([(SECRET_INPUT.to_owned(), 1)]);
        needed.values().for_each(|source| *uses.entry(input_name(source, false)).or_default() += 1);
        let mut taken = std::collections::HashSet::from([SECRET_INPUT.to_owned()]);
        let named = needed.into_iter().map(|(address, source)| {
            let wanted = input_name(source, uses[&input_name(source, false)] > 1);
            let name = unused_name(&wanted, |name| taken.contains(name));
            taken.insert(name.clone());
            (address, name)
        });
        named.collect()
    }

    fn data_input(
        &self,
        sheet: &mut Sheet,
        name: &str,
        source: &Instance,
        reader: &ObjectRef,
        has_alias: bool,
    ) -> Json {
        let (provider, type_name) = (&source.resource.provider, &source.resource.type_name);
        let (label, prefix) = (self.label(provider), type_name.split('_').next().unwrap_or_default());
        let mut data = json!({"type": type_name});
        let own = reader.provider_name().unwrap_or_default();
        if label != prefix || own != label && own.split('-').next() == Some(prefix) {
            data["provider"] = label.into();
        }
        if provider.alias.is_some() || has_alias {
            data["providerConfigRef"] = json!({"name": config_name(provider.alias.as_deref())});
        }
        sheet.locate(&path_of(&["spec", "inputs", name]), &source.draft.location);
        sheet.fields(&source.draft, &path_of(&["spec", "inputs", name, "data"]), "arguments", &mut data);
        // A data source waits only for what it reads, and a null sets no field.
        let after: Vec<_> = source.draft.after.iter().filter_map(|it| sheet.inputs.get(it)).cloned().collect();
        if !after.is_empty() {
            data["expressions"]["_dependsOn"] = format!("[null, {}][0]", after.join(", ")).into();
        }
        data
    }
}

impl Sheet {
    /// Writes the literal fields under `key`, and the expressions beside them, into what stands at `root`.
    fn fields(&mut self, draft: &Draft, root: &Path, key: &str, into: &mut Json) {
        let fields = &draft.fields;
        if !fields.literal.is_empty() || key == "forProvider" {
            into[key] = fields.literal.clone().into();
        }
        for (path, location) in &fields.locations {
            self.locate(&Path([&root.child(key)[..], &path[..]].concat()), location);
        }
        for (path, node) in &fields.expressions {
            let wanted = word(&path.to_string());
            let secrets = &mut self.secrets;
            let mut hide = |text: String| {
                let key = unused_name(&wanted, |key| secrets.get(key).is_some_and(|held| *held != text));
                secrets.insert(key.clone(), text.into());
                format!("{SECRET_INPUT}.{key}")
            };
            let mut printer =
                Printer { inputs: &self.inputs, hide: &mut hide, secret_input: SECRET_INPUT, bound: vec![] };
            into["expressions"][path.to_string()] = printer.print(node).into();
            let written = fields.locations.iter().rev().find(|(at, _)| path.starts_with(at));
            let location = written.map_or(&draft.location, |(_, location)| location);
            self.locate(&root.child("expressions").child(&path.to_string()), location);
        }
    }

    /// Notes where a field was written. The fields around it that have no line yet take their parent's.
    fn locate(&mut self, path: &[Step], location: &Location) {
        let lines = path.iter().fold(&mut self.lines, |lines, step| {
            let position = lines.children.iter().rposition(|(known, _)| known == step).unwrap_or_else(|| {
                let inherited = Lines { line: lines.line, file: lines.file.clone(), ..Lines::default() };
                lines.children.push((step.clone(), inherited));
                lines.children.len() - 1
            });
            &mut lines.children[position].1
        });
        (lines.line, lines.file) = (location.line.unwrap_or_default(), Some(location.file.clone()));
    }
}

fn resource_input(reader: &ObjectRef, target: &ObjectRef) -> Json {
    let mut input = json!({"kind": target.kind, "name": target.name});
    if target.group != reader.group {
        input["apiVersion"] = target.api_version().into();
    }
    json!({"resource": input})
}

/// The text in camel case, as a variable or the key of a Secret can have it.
fn word(text: &str) -> String {
    let word: String =
        text.replace(|c: char| !c.is_ascii_alphanumeric(), " ").to_lower_camel_case().chars().take(60).collect();
    if word.starts_with(|c: char| c.is_ascii_alphabetic()) { word } else { format!("_{word}") }
}

/// `main` or `mainEu`, and with the type `vpcMain`.
fn input_name(source: &Instance, with_type: bool) -> String {
    let address = &source.address;
    let type_name = match address.type_name.split_once('_') {
        Some((_, rest)) if with_type => rest,
        _ => "",
    };
    let key = match &address.key {
        Some(Key::Index(index)) => index.to_string(),
        Some(Key::Name(key)) => key.clone(),
        None => String::new(),
    };
    word(&format!("{type_name} {} {key}", address.name))
}

/// The dots keep the names of different objects apart.
fn secret_name(owner: &ObjectRef) -> String {
    let name = format!("{}.{}.{}", owner.provider_name().unwrap_or_default(), owner.kind.to_kebab_case(), owner.name);
    if name.len() <= MAX_NAME { name } else { format!("secret-{}", hex::encode(&Sha256::digest(name)[..16])) }
}
