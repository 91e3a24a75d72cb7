//! Writes drafts as manifests: names their inputs, prints their expressions and moves their secrets to Secrets.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    rc::Rc,
    sync::Arc,
};

use heck::{ToKebabCase, ToLowerCamelCase};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};

use crate::{
    expression::{
        Expression,
        tree::{Access, Node},
    },
    manifest::{
        ConfigRef, ObjectRef, PREVENT_DESTROY_ANNOTATION, PROVIDER_META_ANNOTATION,
        stack::{APPLY_INPUT, Object},
    },
    schema::names,
    source::{Lines, Location, Origin},
    statefile::address::{ADDRESS_ANNOTATION, Address, Key, Mode, config_name},
    terraform::{
        Facts, Formula,
        config::providers::{Config, Provider},
        eval::{
            draft::Draft,
            lifecycle::{CREATE_FIRST, Lifecycle},
            partial::{APPLY_MARKER, Printer, free_variables, input_marker, rewritten, unused_name},
        },
    },
    value::{Path, Step, Value},
};

const SECRET_INPUT: &str = "secrets";
const MAX_NAME: usize = 253;

/// One instance of a resource, a data source or an ephemeral resource.
pub struct Instance<'a> {
    pub address: Address,
    pub config: &'a Config,
    pub lifecycle: Rc<Lifecycle>,
    pub draft: Rc<Draft>,
    /// Only a managed one has a resource.
    pub id: Option<ObjectRef>,
    /// It is a data source that waits for the apply.
    pub is_late: bool,
    pub creates_first: bool,
    /// Its module's `provider_meta` for its provider.
    pub meta: Option<&'a Json>,
}

pub struct Writer<'w> {
    /// By the text of the address.
    pub instances: BTreeMap<String, Instance<'w>>,
    pub facts: &'w Facts,
    /// The manifests are to be printed, so their text has to stand without the trees.
    pub is_for_manifest: bool,
}

/// One manifest while it is written.
struct Sheet {
    /// The name of the input for each address.
    inputs: BTreeMap<String, String>,
    secrets: Map<String, Json>,
    lines: Lines,
    /// By their text.
    trees: BTreeMap<String, Expression>,
    is_for_manifest: bool,
}

fn object(id: ObjectRef, mut manifest: Json, location: &Location, lines: Lines) -> Object {
    manifest["apiVersion"] = id.api_version().into();
    manifest["kind"] = id.kind.as_str().into();
    manifest["metadata"]["name"] = id.name.as_str().into();
    let origin =
        Origin { file: location.file.clone(), lines: Lines { line: location.line.unwrap_or_default(), ..lines } };
    Object { id, manifest: Arc::new(manifest), origin: Arc::new(origin), compiled: None }
}

fn path_of(names: &[&str]) -> Path {
    Path(names.iter().map(|name| Step::Name((*name).to_owned())).collect())
}

impl Instance<'_> {
    fn annotations(&self) -> Json {
        let text = self.meta.map(|meta| json!({&self.config.label: meta}).to_string());
        text.map(|text| (PROVIDER_META_ANNOTATION, text)).into_iter().collect()
    }

    fn needs(&self) -> BTreeSet<String> {
        self.draft.needs().into_iter().chain(self.is_late.then(|| APPLY_MARKER.to_owned())).collect()
    }
}

impl Writer<'_> {
    /// As in Terraform, `create_before_destroy` spreads to all that the resource depends on.
    pub fn spread_create_first(&mut self) {
        let first = self.instances.values().filter(|it| it.creates_first);
        let mut pending = Vec::from_iter(first.flat_map(|it| it.draft.needs()));
        while let Some(address) = pending.pop() {
            if let Some(instance) = self.instances.get_mut(&address).filter(|it| !it.creates_first) {
                instance.creates_first = true;
                pending.extend(instance.draft.needs());
            }
        }
    }

    /// A cluster serves only the types that a Provider lists.
    pub fn provider(&self, provider: &Provider) -> Object {
        let mut spec = json!({"source": provider.source, "version": provider.version});
        for (key, mode) in
            [("resources", Mode::Managed), ("dataSources", Mode::Data), ("ephemeralResources", Mode::Ephemeral)]
        {
            let own = self.instances.values().filter(|it| it.config.label == provider.label && it.address.mode == mode);
            let types = BTreeSet::from_iter(own.map(|it| it.address.type_name.as_str()));
            if !types.is_empty() {
                spec[key] = Json::from_iter(types);
            }
        }
        object(ObjectRef::provider(&provider.label), json!({"spec": spec}), &provider.location, Lines::default())
    }

    pub fn config(&self, config: &Config, draft: &Draft) -> Formula {
        let id = ObjectRef::new(&names::group(&config.label), names::PROVIDER_CONFIG, "", &config.name);
        self.write(id, draft, json!({}), &[])
    }

    /// `None` unless it is managed.
    pub fn resource(&self, instance: &Instance) -> Option<Formula> {
        let Instance { address, config, lifecycle, draft, .. } = instance;
        let mut annotations = instance.annotations();
        annotations[ADDRESS_ANNOTATION] = address.to_string().into();
        if lifecycle.prevents_destroy {
            annotations[PREVENT_DESTROY_ANNOTATION] = "true".into();
        }
        let mut spec = json!({"lifecycle": lifecycle.spec});
        let mut locations = Vec::from_iter(lifecycle.location.iter().map(|location| ("lifecycle", location)));
        if instance.creates_first {
            spec["lifecycle"]["replaceOrder"] = CREATE_FIRST.into();
        }
        if let Some(reference) = self.config_ref(config, false) {
            spec["providerConfigRef"] = reference;
        }
        if let Some((id, location)) = &draft.import {
            spec["import"] = json!({"id": id});
            locations.push(("import", location));
        }
        Some(self.write(
            instance.id.clone()?,
            draft,
            json!({"metadata": {"annotations": annotations}, "spec": spec}),
            &locations,
        ))
    }

    /// `None` for the default, unless it has to be named.
    fn config_ref(&self, config: &Config, is_required: bool) -> Option<Json> {
        match self.facts.instance.as_ref().and_then(|instance| instance.configs.get(&config.key())) {
            Some(chosen) => (is_required || *chosen != ConfigRef::default()).then(|| json!(chosen)),
            None => (is_required || config.name != config_name(None)).then(|| json!({"name": config.name})),
        }
    }

    /// The name and the object of the input of a Module's instance that this variable of a hole stands for.
    fn outside(&self, variable: &str) -> Option<(&String, &ObjectRef)> {
        let (name, (_, object)) =
            self.facts.instance.as_ref()?.inputs.iter().find(|(it, _)| input_marker(it) == variable)?;
        Some((name, object.as_ref()?))
    }

    fn formula_id(&self, name: &str) -> ObjectRef {
        ObjectRef::new(&names::group("output"), "Output", self.facts.namespace(), name)
    }

    /// A manifest that no provider serves.
    pub fn formula(&self, name: &str, draft: &Draft) -> Formula {
        self.write(self.formula_id(name), draft, json!({}), &[])
    }

    /// One whose only input is this data source, whose arguments read nothing.
    pub fn reader(&self, input: &str, source: &Instance) -> Formula {
        let (id, mut sheet) = (self.formula_id("data"), self.sheet(&source.draft));
        let data = self.data_input(&mut sheet, input, source, &id, true);
        let manifest = json!({"metadata": {"annotations": source.annotations()}, "spec": {"inputs": {input: data}}});
        sheet.finish(id, manifest, &source.draft.location)
    }

    fn sheet(&self, draft: &Draft) -> Sheet {
        let lines = Lines { line: draft.location.line.unwrap_or_default(), ..Lines::default() };
        Sheet {
            inputs: self.input_names(draft),
            secrets: Map::new(),
            lines,
            trees: BTreeMap::new(),
            is_for_manifest: self.is_for_manifest,
        }
    }

    fn write(&self, id: ObjectRef, draft: &Draft, mut manifest: Json, locations: &[(&str, &Location)]) -> Formula {
        let mut sheet = self.sheet(draft);
        locations.iter().for_each(|(key, location)| sheet.locate(&path_of(&["spec", key]), location));
        let has_config = !manifest["spec"]["providerConfigRef"].is_null();
        let spec = &mut manifest["spec"];
        for (address, name) in sheet.inputs.clone() {
            spec["inputs"][&name] = match self.instances.get(&address) {
                Some(Instance { id: Some(target), .. }) => resource_input(&id, target),
                Some(source) => self.data_input(&mut sheet, &name, source, &id, has_config),
                None if let Some((_, target)) = self.outside(&address) => resource_input(&id, target),
                None => json!({"configMap": {"name": APPLY_INPUT}}),
            };
        }
        sheet.fields(draft, &path_of(&["spec"]), "forProvider", spec);
        for (part, node) in &draft.triggers {
            // A resource keeps its name through a move, and a trigger with a new label would not fire.
            let sources = free_variables(node).into_iter().filter_map(|it| self.instances.get(&it)?.id.as_ref());
            let label = Vec::from_iter(sources.map(|id| format!("{}/{}", id.kind, id.name))).join(" ") + part;
            spec["lifecycle"]["replaceTriggeredBy"][label] = sheet.expression(node, "trigger").into();
        }
        sheet.finish(id, manifest, &draft.location)
    }

    /// All that the draft needs, and all that the data sources and ephemeral resources among those need.
    fn needed(&self, draft: &Draft) -> BTreeMap<String, Option<&Instance<'_>>> {
        let (mut needed, mut pending) = (BTreeMap::new(), Vec::from_iter(draft.needs()));
        while let Some(address) = pending.pop() {
            let source = self.instances.get(&address);
            if needed.insert(address, source).is_none() {
                pending.extend(source.filter(|it| it.id.is_none()).iter().flat_map(|it| it.needs()));
            }
        }
        needed
    }

    /// For each address, the resources that have it as an input.
    pub fn readers(&self) -> BTreeMap<String, BTreeSet<&ObjectRef>> {
        let mut readers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (id, draft) in self.instances.values().filter_map(|it| Some((it.id.as_ref()?, &it.draft))) {
            self.needed(draft).into_keys().for_each(|address| _ = readers.entry(address).or_default().insert(id));
        }
        readers
    }

    fn input_names(&self, draft: &Draft) -> BTreeMap<String, String> {
        let needed = self.needed(draft);
        let name = |address: &str, source: Option<&Instance>, with_type| match source {
            Some(source) => input_name(&source.address, with_type),
            None => self.outside(address).map_or("apply".to_owned(), |(name, _)| word(name)),
        };
        let mut uses: BTreeMap<String, usize> = BTreeMap::from([(SECRET_INPUT.to_owned(), 1)]);
        needed.iter().for_each(|(address, source)| *uses.entry(name(address, *source, false)).or_default() += 1);
        let mut taken = HashSet::from([SECRET_INPUT.to_owned()]);
        let named = needed.into_iter().map(|(address, source)| {
            let is_shared = uses[&name(&address, source, false)] > 1;
            let name = unused_name(&name(&address, source, is_shared), |name| taken.contains(name));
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
        has_config: bool,
    ) -> Json {
        let (label, type_name) = (&source.config.label, &source.address.type_name);
        let (prefix, own) =
            (type_name.split('_').next().unwrap_or_default(), reader.provider_name().unwrap_or_default());
        let key = if source.address.mode == Mode::Ephemeral { "ephemeral" } else { "data" };
        let mut data = json!({"type": type_name});
        if label != prefix || own != label && own.split('-').next() == Some(prefix) {
            data["provider"] = label.as_str().into();
        }
        if let Some(reference) = self.config_ref(source.config, has_config) {
            data["providerConfigRef"] = reference;
        }
        sheet.locate(&path_of(&["spec", "inputs", name]), &source.draft.location);
        sheet.fields(&source.draft, &path_of(&["spec", "inputs", name, key]), "arguments", &mut data);
        // A data source waits only for what it reads, and a null sets no field.
        let after =
            Vec::from_iter(source.needs().difference(&source.draft.fields.reads()).cloned().map(Node::Variable));
        if !after.is_empty() {
            let all = Node::List([Node::Literal(Value::Null)].into_iter().chain(after).collect());
            let first = vec![Access::Index(Node::Literal(Value::Number(0u64.into())))];
            data["expressions"]["_dependsOn"] = sheet.expression(&Node::Traversal(Box::new(all), first), "").into();
        }
        json!({key: data})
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
            into["expressions"][path.to_string()] = self.expression(node, &word(&path.to_string())).into();
            let written = fields.locations.iter().rev().find(|(at, _)| path.starts_with(at));
            let location = written.map_or(&draft.location, |(_, location)| location);
            self.locate(&root.child("expressions").child(&path.to_string()), location);
        }
    }

    /// Its text. A secret in it gets a key like `wanted`.
    fn expression(&mut self, node: &Node, wanted: &str) -> String {
        let secrets = &mut self.secrets;
        let mut hide = |text: String| {
            let key = unused_name(wanted, |key| secrets.get(key).is_some_and(|held| *held != text));
            secrets.insert(key.clone(), text.into());
            format!("{SECRET_INPUT}.{key}")
        };
        let (inputs, is_for_manifest) = (&self.inputs, self.is_for_manifest);
        let text = Printer { inputs, hide: &mut hide, secret_input: SECRET_INPUT, bound: vec![], is_for_manifest }
            .laid_out(node);
        let tree = rewritten(node, &mut |address| inputs.get(address).cloned().map(Node::Variable));
        self.trees.insert(text.clone(), Expression::from_tree(tree));
        text
    }

    fn finish(self, id: ObjectRef, mut manifest: Json, location: &Location) -> Formula {
        let secret = (!self.secrets.is_empty()).then(|| {
            let secret = ObjectRef::new("", "Secret", &id.namespace, &secret_name(&id));
            manifest["spec"]["inputs"][SECRET_INPUT] = json!({"secret": {"name": secret.name}});
            object(secret, json!({"stringData": self.secrets}), location, Lines::default())
        });
        Formula {
            object: Object { compiled: Some(Arc::new(self.trees)), ..object(id, manifest, location, self.lines) },
            secret,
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
    if target.namespace != reader.namespace {
        input["namespace"] = target.namespace.as_str().into();
    }
    json!({"resource": input})
}

/// The text in camel case, as a variable or the key of a Secret can have it.
fn word(text: &str) -> String {
    let word: String =
        text.replace(|c: char| !c.is_ascii_alphanumeric(), " ").to_lower_camel_case().chars().take(60).collect();
    if word.starts_with(|c: char| c.is_ascii_alphabetic()) { word } else { format!("_{word}") }
}

/// `main` or `mainEu`. Where that is not enough, with the type and the module's path: `netVpcMain`.
fn input_name(address: &Address, is_long: bool) -> String {
    let step = |name: &str, key: &Option<Key>| format!("{name} {} ", key.as_ref().map(Key::text).unwrap_or_default());
    let module = String::from_iter(address.module.0.iter().map(|(name, key)| step(name, key)));
    let type_name = address.type_name.split_once('_').map_or("", |(_, rest)| rest);
    let before = if is_long { format!("{module}{type_name} ") } else { String::new() };
    word(&(before + &step(&address.name, &address.key)))
}

/// The dots keep the names of different objects apart.
fn secret_name(owner: &ObjectRef) -> String {
    let name = format!("{}.{}.{}", owner.provider_name().unwrap_or_default(), owner.kind.to_kebab_case(), owner.name);
    if name.len() <= MAX_NAME { name } else { format!("secret-{}", hex::encode(&Sha256::digest(name)[..16])) }
}
