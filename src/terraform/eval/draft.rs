//! Lowers each block to a draft: its fields, and the addresses that it reads or waits for.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    conditions::Rule,
    fields::Fields,
    partial::{
        Evaluator, Expanded, Name, Named, Result, Scope, Source, attribute, free_variables, has_unknown, object,
    },
};
use crate::{
    expression::tree::Node,
    schema::Field,
    source::Location,
    statefile::address::Mode,
    terraform::{
        Purpose, Timing,
        config::{providers::Config, syntax::Item},
    },
    value::{Path, Type, Value},
};

const META_ARGUMENTS: [&str; 7] =
    ["count", "for_each", "provider", "depends_on", "lifecycle", "provisioner", "connection"];
/// What an input counts towards the limit on work.
const INPUT_WORK: usize = 100;

pub struct Draft {
    pub location: Location,
    pub fields: Fields,
    /// The instances that come first although no expression reads them.
    pub after: BTreeSet<String>,
    /// For a data source, the blocks whose changes it waits for.
    pub awaited: BTreeSet<usize>,
    /// The values whose change replaces the object. Each has words that tell it from others of the same source.
    pub triggers: Vec<(String, Node)>,
    pub preconditions: Vec<Rule>,
    pub import: Option<(String, Location)>,
    /// A part of it is known only to an expansion after the apply.
    pub is_provisional: bool,
}

impl Draft {
    pub fn of(location: &Location, fields: Fields) -> Self {
        let (after, awaited, triggers, preconditions, import) = Default::default();
        let is_provisional = fields.has_unknown();
        Self { location: location.clone(), fields, after, awaited, triggers, preconditions, import, is_provisional }
    }

    fn reads(&self) -> BTreeSet<String> {
        self.fields.reads().into_iter().chain(self.triggers.iter().flat_map(|(_, node)| free_variables(node))).collect()
    }

    pub fn needs(&self) -> BTreeSet<String> {
        &self.reads() | &self.after
    }
}

/// The path that follows the resource in a reference.
fn part_named_by(entry: &Node) -> String {
    let Node::Traversal(_, accesses) = entry else { return String::new() };
    Node::Traversal(Box::new(Node::Variable(String::new())), accesses[1..].to_vec()).described("")
}

impl Evaluator<'_> {
    pub fn instance_named(&self, name: &str) -> Option<usize> {
        if let Source::Instance(instance) = self.sources.get(name)? { Some(*instance) } else { None }
    }

    pub fn draft(&mut self, instance: usize) -> Result<Rc<Draft>> {
        self.once((instance, Name::Own), |this| &mut this.drafts, |this| this.make_draft(instance).map(Rc::new))
    }

    fn make_draft(&mut self, instance: usize) -> Result<Draft> {
        let Expanded { frame, resource, typed, ref lifecycle, ref repetition, .. } = *self.block_of(instance);
        let (lifecycle, repetition, scope) =
            (lifecycle.clone(), repetition.clone(), self.instances[instance].scope.clone());
        let (location, body) = (&resource.block.location, &resource.block.body);
        let fields = Fields { is_unstored: resource.mode == Mode::Ephemeral, ..Fields::default() };
        let mut draft = Draft::of(location, fields.lower(self, &body.without(&META_ARGUMENTS), typed.block(), &scope)?);
        let direct = self.named.direct.clone();
        let failure = format!("a precondition of {} fails", scope.owner);
        draft.preconditions =
            self.rules(&lifecycle.body.blocks("precondition", 0)?, &scope, &failure, Timing::Before)?;
        let after_apply = scope.with("self", self.unknown().into());
        self.name_for_conditions(&lifecycle.body.blocks("postcondition", 0)?, &after_apply)?;
        if let Some(item) = lifecycle.body.get("replace_triggered_by") {
            draft.triggers = self.triggers(item, &scope).map_err(|failure| failure.at(item))?;
        }
        let import = self.import_of(instance)?;
        draft.is_provisional |= matches!(import, Some((None, _)))
            || draft.preconditions.iter().any(|rule| rule.draft.is_provisional)
            || draft.triggers.iter().any(|(_, node)| has_unknown(node));
        draft.import = import.and_then(|(id, location)| Some((id?, location)));
        let [repeating, mut explicit] = self.inherited(frame)?;
        explicit.add(&self.depends_on(body.get("depends_on"), &scope)?);
        [&repetition.named, &repeating, &explicit].into_iter().for_each(|named| self.named.add(named));
        // As in Terraform: a reference through a local does not make a data source wait, unless it has conditions.
        let has_conditions = ["precondition", "postcondition"].iter().any(|name| lifecycle.body.get(name).is_some());
        draft.awaited = match resource.mode {
            Mode::Data if has_conditions => self.named.all.blocks(),
            Mode::Data => &(&direct | &repetition.named.direct) | &explicit.all.blocks(),
            Mode::Managed | Mode::Ephemeral => BTreeSet::new(),
        };
        self.add_order(&mut draft, &explicit).map(|()| draft)
    }

    /// As in Terraform, naming a resource orders the two even if its value is not used in the end. Where the draft reads
    /// an instance of the block, that one is enough.
    fn add_order(&mut self, draft: &mut Draft, explicit: &Named) -> Result<()> {
        let (reads, explicit) = (draft.reads(), explicit.all.blocks());
        let read = reads.iter().filter_map(|name| Some(&self.block_of(self.instance_named(name)?).declaration));
        let unread = self.named.all.without(&read.collect());
        for block in &(&unread | &explicit) | &self.named.earlier {
            let is_input = self.facts.purpose != Purpose::Run && explicit.contains(&block);
            for instance in self.blocks[block].instances.clone() {
                let comes_first = match self.instances[instance].address.mode {
                    Mode::Managed => true,
                    _ if self.blocks[block].resource.is_remote_state() => false,
                    Mode::Data => is_input || self.is_late(instance)?,
                    Mode::Ephemeral => false,
                };
                draft.after.extend(comes_first.then(|| self.instances[instance].name.to_string()));
            }
        }
        draft.is_provisional |= self.named.is_incomplete;
        self.spend((reads.len() + draft.after.len()) * INPUT_WORK)
            .map_err(|failure| failure.at_location(&draft.location))
    }

    fn triggers(&mut self, item: &Item, scope: &Scope) -> Result<Vec<(String, Node)>> {
        let expected = || item.error("expected a list of resources or of their attributes");
        let Node::List(entries) = item.reference()? else { return Err(expected().into()) };
        let mut triggers = Vec::new();
        for entry in &entries {
            let (term, named) = self.naming(|this| this.evaluate(entry, &scope.transient()));
            self.named.add(&named);
            let is_managed = |block: &usize| self.blocks[*block].resource.mode == Mode::Managed;
            if term.is_ok() && !named.direct.iter().any(is_managed) {
                return Err(expected().into());
            }
            let term = term?;
            let members = term.items().map(Vec::from_iter).or(term.entries().map(|it| it.values().collect()));
            for member in members.unwrap_or(vec![&*term]) {
                triggers
                    .extend(self.own_values(member).unwrap_or_else(|| vec![(part_named_by(entry), self.node(member))]));
            }
        }
        Ok(triggers)
    }

    /// For a whole instance: what changes when it is updated or replaced, and not when a read finds it otherwise.
    /// A field that the provider may fill counts only while it is written, under a label that comes and goes with it.
    fn own_values(&self, value: &Value) -> Option<Vec<(String, Node)>> {
        let node @ Node::Variable(name) = &self.hole(value)?.node else { return None };
        let Expanded { resource, typed, lifecycle, .. } = self.block_of(self.instance_named(name)?);
        let body = &resource.block.body;
        let generated = body.blocks("dynamic", 1).unwrap_or_default();
        let is_written =
            |field: &Field| body.get(&field.name).is_some() || generated.iter().any(|it| it.labels[0] == field.name);
        let (mut plain, mut labelled, mut ignored) = (Vec::new(), Vec::new(), String::new());
        for field in typed.block().fields() {
            let value = attribute(node.clone(), &field.key);
            let is_filled = field.computed || field.is_block();
            let is_ignored = lifecycle.ignores(&field.key);
            if field.name == "id" || !(is_filled || is_ignored) {
                plain.push((field.key.as_str(), value));
            } else if is_written(field) && !is_ignored {
                labelled.push((format!(".{}", field.name), value));
            } else if !is_filled {
                ignored += &format!(" without {}", field.name);
            }
        }
        labelled.push((ignored, object(plain)));
        Some(labelled)
    }

    /// `None` for a default config without a block, and for one in a module that is switched off.
    pub fn config_draft(&mut self, config: &Config) -> Result<Option<Draft>> {
        let (Some((branch, provider)), mut frame) = (&config.block, 0) else { return Ok(None) };
        let branch = &self.loader.tree.branches[*branch];
        for call in &branch.path {
            let Some(inner) = self.called(frame, call)?.frames.clone().next() else { return Ok(None) };
            frame = inner;
        }
        let (block, schema) =
            (&branch.module.providers[provider], &self.bindings()?.providers[&config.label].settings.block);
        let (body, scope) = (block.body.without(&["alias", "version"]), Scope::of(frame, &config.name));
        let make = |this: &mut Self| {
            let fields = Fields { is_unstored: true, ..Fields::default() }.lower(this, &body, schema, &scope)?;
            let mut draft = Draft::of(&block.location, fields);
            this.add_order(&mut draft, &Named::default()).map(|()| Some(draft))
        };
        self.naming(make).0
    }

    /// Of an output of the root module. It has the one field `value`.
    pub fn output_draft(&mut self, name: &str) -> Result<Draft> {
        let (term, block) = (self.output(0, name)?, &self.module(0).outputs[name]);
        let location = block.body.get("value").map_or(&block.location, |item| &item.location);
        let (field, mut fields) =
            (Field { key: "value".into(), ..Field::attribute("value", &Type::Dynamic) }, Fields::default());
        let literal =
            fields.field(self, &term, &field, &Path::default()).map_err(|failure| failure.at_location(location))?;
        fields.literal.extend(literal);
        Ok(Draft::of(location, fields))
    }
}
