//! What `explain` says. These types are its JSON output.

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::suggestion;
use crate::{
    import_id::Table,
    install::Binary,
    plugin::Schemas,
    schema::{Block, Field, ResourceSchema, Shape, names},
};

#[derive(Serialize)]
pub struct Provider {
    pub source: String,
    pub version: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub provider: Provider,
    pub kinds: Vec<Kind>,
    pub data_sources: Vec<String>,
    pub ephemeral_resources: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub kind: String,
    pub type_name: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Class {
    Resource,
    ProviderConfig,
    DataSource,
    EphemeralResource,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub provider: Provider,
    pub class: Class,
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub type_name: Option<String>,
    pub description: String,
    pub deprecated: bool,
    pub import: Option<Import>,
    /// The field that was asked about, named by its whole path.
    pub field: Option<Entry>,
    /// Those inside that field, or else those of the type.
    pub fields: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Import {
    pub identity: Vec<Entry>,
    pub formats: Vec<String>,
    pub suffix: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub terraform_name: String,
    #[serde(rename = "type")]
    pub ty: String,
    pub description: String,
    pub required: bool,
    pub computed: bool,
    pub read_only: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub deprecated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Entry>,
}

impl From<&Binary> for Provider {
    fn from(binary: &Binary) -> Self {
        Self { source: binary.source.clone(), version: binary.version.clone() }
    }
}

impl Overview {
    pub fn new(binary: &Binary, schemas: &Schemas) -> Self {
        let kinds = schemas.kinds().iter().map(|it| Kind { kind: it.kind.clone(), type_name: it.type_name.clone() });
        let data_sources = schemas.data_source_names().map(str::to_owned).collect();
        let ephemeral_resources = schemas.ephemeral_names().map(str::to_owned).collect();
        Self { provider: binary.into(), kinds: kinds.collect(), data_sources, ephemeral_resources }
    }
}

impl Import {
    pub fn new(schema: &ResourceSchema, table: &Table) -> Self {
        Self {
            identity: schema.identity.iter().flat_map(|identity| entries(&identity.block, None, false)).collect(),
            formats: table.formats(&schema.type_name).iter().map(ToString::to_string).collect(),
            suffix: table.suffix(&schema.type_name).map(ToString::to_string),
        }
    }
}

impl Page {
    pub fn new(binary: &Binary, class: Class) -> Self {
        Self {
            provider: binary.into(),
            class,
            api_version: None,
            kind: None,
            type_name: None,
            description: String::new(),
            deprecated: false,
            import: None,
            field: None,
            fields: Vec::new(),
        }
    }

    /// Fills in the fields at `path`, whose steps may have the manifest's or the provider's names.
    pub fn describe(&mut self, block: &Block, path: &[&str], recursive: bool) -> Result<()> {
        (self.description, self.deprecated) = (block.description.clone(), block.deprecated);
        let mut inside = Some(block);
        for step in path {
            let name = step.split('[').next().unwrap_or(step);
            let found = inside.and_then(|block| block.by_key(name).or_else(|| block.by_name(name)));
            let field = found.ok_or_else(|| self.no_field(name, inside))?;
            let mut entry = Entry::new(field, self.field.as_ref(), false);
            if let Some(outer) = &self.field {
                entry.name = format!("{}.{}", outer.name, entry.name);
                entry.terraform_name = format!("{}.{}", outer.terraform_name, entry.terraform_name);
            }
            (self.field, inside) = (Some(entry), object_in(&field.shape));
        }
        self.fields = inside.map(|block| entries(block, self.field.as_ref(), recursive)).unwrap_or_default();
        Ok(())
    }

    fn no_field(&self, name: &str, inside: Option<&Block>) -> anyhow::Error {
        let owner = self.field.as_ref().map(|field| &field.name).or(self.kind.as_ref()).or(self.type_name.as_ref());
        let keys = inside.into_iter().flat_map(Block::fields).map(|field| field.key.as_str());
        anyhow!("{} has no field {name:?}{}", owner.map_or("", String::as_str), suggestion(names::nearest(name, keys)))
    }
}

fn entries(block: &Block, outer: Option<&Entry>, recursive: bool) -> Vec<Entry> {
    block.fields().iter().map(|field| Entry::new(field, outer, recursive)).collect()
}

impl Entry {
    /// What is inside a secret or read-only field is so too, though the provider flags only the outer one.
    fn new(field: &Field, outer: Option<&Self>, recursive: bool) -> Self {
        let inherited = |flag: fn(&Self) -> bool| outer.is_some_and(flag);
        let mut entry = Self {
            name: field.key.clone(),
            terraform_name: field.name.clone(),
            ty: type_name(field.written_shape()) + &bounds(field),
            description: field.description.trim().to_owned(),
            required: field.required,
            computed: field.computed || inherited(|it| it.read_only),
            read_only: field.is_computed_only() || inherited(|it| it.read_only),
            sensitive: field.sensitive || inherited(|it| it.sensitive),
            write_only: field.write_only || inherited(|it| it.write_only),
            deprecated: field.deprecated,
            fields: Vec::new(),
        };
        if recursive && let Some(inside) = object_in(&field.shape) {
            entry.fields = entries(inside, Some(&entry), true);
        }
        entry
    }
}

fn object_in(shape: &Shape) -> Option<&Block> {
    match shape {
        Shape::Object(block) => Some(block),
        Shape::List(item) | Shape::Set(item) | Shape::Map(item) => object_in(item),
        _ => None,
    }
}

fn type_name(shape: &Shape) -> String {
    match shape {
        Shape::String => "string".into(),
        Shape::Number => "number".into(),
        Shape::Bool => "bool".into(),
        Shape::Dynamic => "any".into(),
        Shape::Object(_) => "object".into(),
        Shape::List(item) => format!("list({})", type_name(item)),
        Shape::Set(item) => format!("set({})", type_name(item)),
        Shape::Map(item) => format!("map({})", type_name(item)),
        Shape::Tuple(items) => format!("tuple({})", items.iter().map(type_name).collect::<Vec<_>>().join(", ")),
    }
}

fn bounds(field: &Field) -> String {
    match (field.min_items, field.max_items) {
        (0 | 1, 0 | 1) => String::new(),
        (min, 0) => format!(" of at least {min}"),
        (min, max) => format!(" of {min} to {max}"),
    }
}
