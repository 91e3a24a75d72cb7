//! Lowers each block to a draft: its fields, and the addresses that it reads or waits for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value as Json};

use super::{
    fields::Fields,
    lifecycle,
    partial::{Evaluator, Scope, Term},
};
use crate::{
    expression::tree::Node,
    schema::{self, Field},
    source::{Location, SourceError},
    statefile::address::Address,
    terraform::config::{
        module::{self, Module, ProviderRef, Resource},
        providers::Typed,
        syntax::{Block, Body, Item},
    },
    value::{Path, Type, Value},
};

const META_ARGUMENTS: [&str; 5] = ["count", "for_each", "provider", "depends_on", "lifecycle"];
/// What an input counts towards the limit on work.
const INPUT_WORK: usize = 100;

pub struct Draft {
    pub location: Location,
    pub fields: Fields,
    /// The instances that come first although no expression reads them.
    pub after: BTreeSet<String>,
}

/// One instance of a resource or a data source.
pub struct Instance<'a> {
    pub address: Address,
    pub resource: &'a Resource,
    pub typed: &'a Typed,
    pub draft: Draft,
    /// Its `lifecycle` and `import`, as a spec has them, and where they were written.
    pub settings: Map<String, Json>,
    pub locations: Vec<(&'static str, Location)>,
    pub is_protected: bool,
}

/// By address. That of a data source begins with `data.`.
pub type Instances<'a> = BTreeMap<String, Instance<'a>>;

impl Draft {
    pub fn needs(&self) -> BTreeSet<String> {
        &self.fields.reads() | &self.after
    }
}

pub struct Drafter<'a> {
    pub module: &'a Module,
    pub evaluator: Evaluator<'a>,
}

impl<'a> Drafter<'a> {
    pub fn check_variable(&mut self, block: &Block) -> Result<(), SourceError> {
        for rule in block.body.blocks("validation", 0)? {
            rule.body.allow_only(&["condition", "error_message"], "a validation block")?;
            let (Some(condition), Some(message)) = (rule.body.get("condition"), rule.body.get("error_message")) else {
                return Err(rule.location.error("a validation block takes condition and error_message"));
            };
            match self.evaluator.known(condition, &Scope::default())?.to_text().as_deref() {
                Some("true") => continue,
                Some("false") => {}
                _ => return Err(condition.error("expected true or false")),
            }
            let message = self.evaluator.known(message, &Scope::default())?;
            let shown = if message.has_secret() { None } else { message.to_text() };
            let shown = shown.unwrap_or_else(|| "its error_message is sensitive".to_owned());
            return Err(condition.location.error(format!("var.{} is not valid: {}", block.labels[0], shown.trim())));
        }
        Ok(())
    }

    pub fn instances(
        &mut self,
        key: &str,
        resource: &'a Resource,
        typed: &'a Typed,
    ) -> Result<Instances<'a>, SourceError> {
        let Block { location, body, .. } = &resource.block;
        self.check_provider(&resource.provider, location)?;
        let lifecycle = lifecycle::read(resource, typed.block())?;
        self.evaluator.named.clear();
        let expansion = self.evaluator.expansion(key).map_err(|failure| failure.at_location(location))?;
        let (named, arguments) = (self.evaluator.named.clone(), body.without(&META_ARGUMENTS));
        let explicit = self.depends_on(body.get("depends_on"))?;
        let instances = expansion.instances.iter().map(|it| {
            self.evaluator.named.clone_from(&named);
            let mut draft = self.draft(location, &arguments, typed.block(), &it.scope)?;
            self.evaluator.spend(explicit.len() * INPUT_WORK).map_err(|failure| failure.at_location(location))?;
            draft.after.extend(explicit.iter().cloned());
            let instance = Instance {
                address: Address {
                    type_name: resource.type_name.clone(),
                    name: resource.name.clone(),
                    key: it.key.clone(),
                },
                resource,
                typed,
                draft,
                settings: Map::from_iter([("lifecycle".to_owned(), lifecycle.spec.clone())]),
                locations: lifecycle.location.iter().map(|location| ("lifecycle", location.clone())).collect(),
                is_protected: lifecycle.prevents_destroy,
            };
            Ok((it.address(key), instance))
        });
        instances.collect()
    }

    pub fn provider(&mut self, block: &Block, schema: &schema::Block) -> Result<Draft, SourceError> {
        self.evaluator.named.clear();
        self.draft(&block.location, &block.body.without(&["alias", "version"]), schema, &Scope::default())
    }

    /// Also says whether the output is sensitive.
    pub fn output(&mut self, block: &Block) -> Result<(Draft, bool), SourceError> {
        let body = &block.body;
        body.allow_only(&["value", "description", "sensitive", "depends_on"], "an output")?;
        let item = body.get("value").ok_or_else(|| block.location.error("an output takes a value"))?;
        let (term, mut fields) = (self.evaluator.argument(item, &Scope::default())?, Fields::default());
        let field = Field { key: item.name.clone(), ..Field::attribute(&item.name, &Type::Dynamic) };
        let literal = fields.field(term, &field, &Path::default());
        fields.literal.extend(literal);
        let draft = Draft { location: item.location.clone(), fields, after: self.depends_on(body.get("depends_on"))? };
        Ok((draft, module::flag(body.get("sensitive"))? == Some(true)))
    }

    fn check_provider(&self, provider: &ProviderRef, location: &Location) -> Result<(), SourceError> {
        match &provider.alias {
            Some(alias) if !self.module.providers.contains_key(provider) => {
                Err(location.error(format!("no provider block of {} has the alias {alias}", provider.name)))
            }
            _ => Ok(()),
        }
    }

    /// As in Terraform, naming a resource orders the two even if its value is not used in the end.
    fn draft(
        &mut self,
        location: &Location,
        body: &Body,
        schema: &schema::Block,
        scope: &Scope<'a>,
    ) -> Result<Draft, SourceError> {
        let fields = Fields::lower(&mut self.evaluator, body, schema, scope)?;
        let reads = fields.reads();
        let read_blocks: BTreeSet<_> = reads.iter().filter_map(|address| address.split('[').next()).collect();
        let mut named = std::mem::take(&mut self.evaluator.named);
        named.retain(|block| !block.starts_with("data.") && !read_blocks.contains(block.as_str()));
        let after = self.addresses(&named, location)?;
        self.evaluator
            .spend((reads.len() + after.len()) * INPUT_WORK)
            .map_err(|failure| failure.at_location(location))?;
        Ok(Draft { location: location.clone(), fields, after })
    }

    fn addresses(&mut self, blocks: &BTreeSet<String>, location: &Location) -> Result<BTreeSet<String>, SourceError> {
        let mut addresses = BTreeSet::new();
        for block in blocks {
            let expansion = self.evaluator.expansion(block).map_err(|failure| failure.at_location(location))?;
            addresses.extend(expansion.instances.iter().map(|instance| instance.address(block)));
        }
        Ok(addresses)
    }

    fn depends_on(&mut self, item: Option<&Item>) -> Result<BTreeSet<String>, SourceError> {
        let Some(item) = item else { return Ok(BTreeSet::new()) };
        let list = item.reference()?;
        if !matches!(&list, Node::List(entries) if entries.iter().all(|entry| matches!(entry, Node::Traversal(..)))) {
            return Err(item.error("expected a list of resources, such as [aws_vpc.main]"));
        }
        self.evaluator.named.clear();
        self.evaluator.evaluate(&list, &Scope::default()).map_err(|failure| failure.at(item))?;
        let named = std::mem::take(&mut self.evaluator.named);
        self.addresses(&named, &item.location)
    }

    /// Adds `spec.import` to the instances that an `import` block names.
    pub fn import(&mut self, block: &Block, instances: &mut Instances) -> Result<(), SourceError> {
        let body = &block.body;
        body.allow_only(&["to", "id", "provider", "for_each"], "an import block")?;
        let (Some(to), Some(id)) = (body.get("to"), body.get("id")) else {
            return Err(block.location.error("an import block takes to and id"));
        };
        let mut scopes = vec![Scope::default()];
        if let Some(for_each) = body.get("for_each") {
            let elements = self.evaluator.elements(for_each, &Scope::default())?.into_iter();
            scopes = elements.map(|(key, value)| Scope::default().iterating("each", key, value)).collect();
        }
        for scope in scopes {
            let target = match &self.evaluator.evaluate(&to.reference()?, &scope).map_err(|failure| failure.at(to))? {
                Term::View(node, _) if let Node::Variable(address) = &**node => instances.get_mut(address),
                _ => None,
            };
            let target = target.filter(|instance| !instance.resource.is_data);
            let target = target.ok_or_else(|| to.error("expected one instance of a resource"))?;
            if let Some(item) = body.get("provider")
                && ProviderRef::read(item)? != target.resource.provider
            {
                return Err(item.error("must be the provider of the resource"));
            }
            let text = Some(self.evaluator.known(id, &scope)?).filter(|id| !id.has_secret());
            let text = text.as_ref().and_then(Value::to_text).filter(|text| !text.is_empty());
            let text = text.ok_or_else(|| id.error("expected a string that is neither empty nor sensitive"))?;
            if target.settings.insert("import".to_owned(), serde_json::json!({"id": text})).is_some() {
                return Err(to.error(format!("{} is imported twice", target.address)));
            }
            target.locations.push(("import", id.location.clone()));
        }
        Ok(())
    }
}
