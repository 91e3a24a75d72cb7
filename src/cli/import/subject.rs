//! One remote object, and the way to the smallest manifest that matches and names it.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::{
    context::Context,
    draft::{self, Draft, Entry},
    naming::{self, Name},
    search::{self, Best},
};
use crate::{
    engine::{self, Outcome, Related, Verb},
    manifest::{Manifest, ObjectRef},
    runner::Unit,
    status::Status,
    ui::{
        render,
        terminal::{self, harmless},
    },
    value::Value,
};

pub const SECRET_INPUT: &str = "secret";
const SECRET_ID: &str = "REPLACE-WITH-THE-ID";

pub struct Subject<'a> {
    context: &'a Context<'a>,
    pub id: ObjectRef,
    /// Its `spec.import`, which may hold a secret.
    import: Json,
    /// With its secret marks.
    pub view: Value,
    /// Whoever holds one of these manages it.
    pub claims: Vec<String>,
}

impl<'a> Subject<'a> {
    pub async fn find(context: &'a Context<'a>, id: ObjectRef, import: Json) -> Result<Self, Box<Status>> {
        let mut manifest = context.manifest(&id);
        (manifest["spec"]["import"], manifest["spec"]["lifecycle"]) = (import.clone(), json!({"mode": "Observe"}));
        let Outcome { planned, assumed_free, status, .. } = context.engine.find(context.request(manifest.into())).await;
        let view = engine::as_recorded(Arc::unwrap_or_clone(planned.ok_or(status)?));
        Ok(Self { context, id, import, view, claims: assumed_free })
    }

    /// The import ID, or the parts of the identity.
    fn parts(&self) -> impl Iterator<Item = &str> {
        let fields = self.import["fields"].as_object().into_iter().flat_map(Map::values);
        fields.chain([&self.import["id"]]).filter_map(Json::as_str)
    }

    /// A short secret may be part of a name by chance, which the object then shows openly.
    fn is_secret(&self, part: &str) -> bool {
        let mut fields = self.view.entries().into_iter().flat_map(|fields| fields.values());
        let is_open = fields.any(|value| !value.has_secret() && value.as_str() == Some(part));
        let paths = self.view.secret_paths();
        let mut secrets = paths.iter().filter_map(|path| self.view.at(path)?.as_str());
        !is_open && secrets.any(|secret| !secret.is_empty() && part.contains(secret))
    }

    /// What it is imported by, as one text, unless that holds a secret.
    pub fn public_id(&self) -> Option<String> {
        (!self.parts().any(|part| self.is_secret(part))).then(|| Vec::from_iter(self.parts()).join("/"))
    }

    /// `more` are further fields to set where the plan takes them.
    pub async fn search(&self, more: Vec<Name<'_>>) -> anyhow::Result<Best> {
        let schema = &self.context.schema;
        let plan = async |draft: &Draft| self.plan(self.manifest(draft), draft).await.status;
        let candidates = draft::candidates(&schema.state.block, &self.view);
        let best = search::smallest(&schema.state.block, &candidates, &plan).await;
        let table = self.context.engine.providers().import_formats().map_err(|it| anyhow::Error::msg(it.message))?;
        let id = Vec::from_iter(self.parts()).join("/");
        let mut names = naming::names(schema, table.formats(&schema.type_name), &id, &self.view);
        // A part that a create gets right by itself, such as the provider config's region, needs no field.
        let created = self.created(&best.draft).await;
        names.retain(|name| naming::value_in(&created, name) != naming::value_in(&self.view, name));
        Ok(search::named(best, &candidates, &[names, more].concat(), &plan).await)
    }

    /// The manifest as it may be shown. Warns of what is left for a person to fill in.
    pub fn written(&self, draft: &Draft) -> Json {
        let (id, mut manifest) = (&self.id, self.manifest(draft));
        let import = &mut manifest["spec"]["import"];
        let (parts, root) = match self.import.get("fields") {
            Some(_) => (&mut import["fields"], "spec.import.fields"),
            None => (import, "spec.import"),
        };
        for (key, part) in parts.as_object_mut().into_iter().flatten() {
            if part.as_str().is_some_and(|part| self.is_secret(part)) {
                *part = SECRET_ID.into();
                terminal::warn(&format!("{id}: the ID holds a secret, so {root}.{key} is left for you to fill in"));
            }
        }
        if let Some(keys) = manifest["spec"]["expressions"].as_object() {
            let keys = Vec::from_iter(keys.keys().map(String::as_str)).join(", ");
            terminal::warn(&format!("{id}: secret values are not printed: create the Secret {} with {keys}", id.name));
        }
        manifest
    }

    fn manifest(&self, draft: &Draft) -> Json {
        let mut manifest = self.context.manifest(&self.id);
        let spec = &mut manifest["spec"];
        spec["import"] = self.import.clone();
        for (key, entry) in draft {
            match entry {
                Entry::Literal(value) => spec["forProvider"][key] = value.clone(),
                Entry::Secret(_) => {
                    spec["expressions"][key] = format!("{SECRET_INPUT}.{key}").into();
                    spec["inputs"][SECRET_INPUT] = json!({"secret": {"name": self.id.name}});
                }
            }
        }
        manifest
    }

    /// What the draft would make if the object were lost. Null if that cannot be planned.
    async fn created(&self, draft: &Draft) -> Arc<Value> {
        let mut manifest = self.manifest(draft);
        manifest["spec"]["import"].take();
        self.plan(manifest, draft).await.planned.unwrap_or_default()
    }

    async fn plan(&self, manifest: Json, draft: &Draft) -> Outcome {
        let mut request = self.context.request(Manifest::from(manifest));
        let secrets = Map::from_iter(draft.iter().filter_map(|(key, entry)| match entry {
            Entry::Secret(text) => Some((key.clone(), text.as_str().into())),
            Entry::Literal(_) => None,
        }));
        if !secrets.is_empty() {
            let secret = Related::of(json!({"stringData": secrets}));
            request.related.insert(ObjectRef::new("", "Secret", &self.id.namespace, &self.id.name), secret);
        }
        self.context.engine.run(Verb::Plan, request).await
    }
}

/// Shows the problems and the plan of a resource.
pub fn report(id: &ObjectRef, status: Status) {
    terminal::tell(&render::resources([&Unit::reported(id.clone(), Arc::default(), status)]));
}

/// A YAML document that is harmless on a terminal.
pub fn document(manifest: &Json) -> anyhow::Result<String> {
    let yaml = serde_saphyr::to_string(manifest)?;
    // JSON is YAML too, and only there does escaping for the terminal leave a value as it is.
    Ok(if harmless(&yaml) == yaml { yaml } else { harmless(&format!("{manifest:#}\n")) })
}
