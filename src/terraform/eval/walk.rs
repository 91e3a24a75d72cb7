//! One walk through everything that the files declare. It goes on past errors and missing facts, to find all at once.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use super::{
    conditions::Rule,
    draft::Draft,
    partial::{Evaluator, Failure, Result, Scope},
};
use crate::{
    manifest::interface::variable_field,
    source::SourceError,
    statefile::address::{Address, Mode, ModulePath},
    terraform::{Deferred, Timing, config::providers::Config, interface::is_flagged},
};

/// How far a draft is, with all that it needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Maturity {
    Final,
    Provisional,
    /// A fact is missing, or there is an error.
    Pending,
}

/// A deferred block, and what lies in or under it.
pub struct Undecided {
    pub deferred: Deferred,
    module: ModulePath,
    /// Absent for a module call.
    type_name: Option<String>,
    name: String,
}

impl Undecided {
    pub fn covers(&self, address: &Address) -> bool {
        match (address.module.0.strip_prefix(&self.module.0[..]), &self.type_name) {
            (Some([]), Some(type_name)) => (type_name, &self.name) == (&address.type_name, &address.name),
            (Some([(call, _), ..]), None) => *call == self.name,
            _ => false,
        }
    }
}

pub struct Walk<'a> {
    pub it: Evaluator<'a>,
    pub errors: Vec<SourceError>,
    pub undecided: Vec<Undecided>,
    /// Each with the managed instance that it belongs to, if any.
    pub rules: Vec<(Option<usize>, Rule)>,
    pub outputs: Vec<(&'a str, Draft)>,
    /// By instance, those that have been asked for.
    pub drafts: HashMap<usize, (Maturity, Option<Rc<Draft>>)>,
    pub configs: BTreeMap<&'a Config, (Maturity, Option<Rc<Draft>>)>,
}

impl<'a> Walk<'a> {
    pub fn new(it: Evaluator<'a>) -> Self {
        let (errors, undecided, rules, outputs, drafts, configs) = Default::default();
        Self { it, errors, undecided, rules, outputs, drafts, configs }
    }

    /// Does one thing, and notes its error. Past the limit on work, that has been said once and nothing more is done.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Evaluator<'a>) -> Result<T>) -> Option<T> {
        if self.it.is_exhausted() && !self.errors.is_empty() {
            return None;
        }
        let root = crate::source::Location::named(self.it.loader.folder().display());
        match self.it.naming(work).0.map_err(|failure| failure.at_location(&root)) {
            Err(Failure::Located(error)) => self.errors.push(error),
            result => return result.ok(),
        }
        None
    }

    fn add_rules(&mut self, owner: Option<usize>, work: impl FnOnce(&mut Evaluator<'a>) -> Result<Vec<Rule>>) {
        let rules = self.attempt(work).unwrap_or_default();
        self.rules.extend(rules.into_iter().map(|rule| (owner, rule)));
    }

    /// Finds the instances of every block, and reads the data sources that can be read.
    pub fn discover(&mut self, frame: usize) {
        let (module, path, before) = (self.it.module(frame), self.it.frames[frame].path.clone(), self.errors.len());
        for (name, block) in &module.variables {
            let (owner, others) = (format!("{}var.{name}", path.prefix()), self.errors.len());
            self.add_rules(None, |it| {
                it.variable(frame, name).map_err(|failure| failure.at_location(&block.location))?;
                let blocks = block.body.blocks("validation", 0)?;
                it.rules(&blocks, &Scope::of(frame, &owner), &format!("{owner} is not valid"), Timing::Before)
            });
            if frame == 0 && self.it.facts.instance.is_some() {
                self.errors[others..].iter_mut().for_each(|error| error.field = variable_field(name));
            }
        }
        // Whatever else failed would most likely be a consequence.
        if self.errors.len() > before {
            return;
        }
        let mut undecided = Vec::new();
        for (key, resource) in &module.resources {
            let location = &resource.block.location;
            let block = self.attempt(|it| {
                let block = it.expansion(frame, key).map_err(|failure| failure.at_location(location))?;
                if resource.mode == Mode::Data {
                    it.resource(frame, key).map_err(|failure| failure.at_location(location))?;
                }
                Ok(block)
            });
            let type_name = format!("{}{}", resource.mode.prefix(), resource.type_name);
            let argument = block.and_then(|block| self.it.blocks[block].repetition.deferring);
            undecided.extend(argument.map(|argument| (argument, location, Some(type_name), &resource.name)));
        }
        for (name, block) in &module.calls {
            let Some(called) = self.attempt(|it| it.called(frame, name).map_err(|it| it.at_location(&block.location)))
            else {
                continue;
            };
            undecided.extend(called.repetition.deferring.map(|argument| (argument, &block.location, None, name)));
            called.frames.clone().for_each(|inner| self.discover(inner));
        }
        for (argument, location, type_name, name) in undecided {
            let address = format!("{}{}.{name}", path.prefix(), type_name.as_deref().unwrap_or("module"));
            let deferred = Deferred { address, location: location.clone(), argument: argument.to_owned() };
            self.undecided.push(Undecided { deferred, module: path.clone(), type_name, name: name.clone() });
        }
    }

    /// Evaluates all the rest, once every instance is known.
    pub fn finish(&mut self) {
        (0..self.it.frames.len()).for_each(|frame| self.finish_frame(frame));
        for config in self.it.bindings().into_iter().flat_map(|bindings| &bindings.configs) {
            self.config(config);
        }
        for instance in 0..self.it.instances.len() {
            let owner = (self.it.instances[instance].address.mode == Mode::Managed).then_some(instance);
            self.instance(instance);
            self.add_rules(owner, |it| it.postconditions(instance));
        }
        // An instance stores its outputs, so it has no ephemeral ones.
        let is_instance = self.it.facts.instance.is_some();
        for (name, _) in self.it.module(0).outputs.iter().filter(|(_, it)| !is_instance || !is_flagged(it, "ephemeral"))
        {
            let draft = self.attempt(|it| it.output_draft(name));
            self.outputs.extend(draft.map(|draft| (name.as_str(), draft)));
        }
        for (position, block) in self.it.module(0).imports.iter().enumerate() {
            let Some(imports) = self.attempt(|it| it.import_block(position)) else { continue };
            let is_missing = |address: &&Address| {
                self.it.instance_named(&address.to_string()).is_none()
                    && !self.undecided.iter().any(|it| it.covers(address))
            };
            let missing =
                imports.ids.keys().find(is_missing).map(|address| format!("{address} is no instance in these files"));
            self.errors.extend(missing.map(|complaint| block.location.error(complaint)));
        }
    }

    fn finish_frame(&mut self, frame: usize) {
        let (module, prefix) = (self.it.module(frame), self.it.frames[frame].path.prefix());
        for (name, item) in &module.locals {
            self.attempt(|it| it.local(frame, name).map_err(|failure| failure.at(item)));
        }
        for (name, block) in &module.outputs {
            let owner = format!("{prefix}output.{name}");
            self.add_rules(None, |it| {
                let (blocks, failure) =
                    (block.body.blocks("precondition", 0)?, format!("a precondition of {owner} fails"));
                let rules = it.rules(&blocks, &Scope::of(frame, &owner), &failure, Timing::Before)?;
                it.output(frame, name).map(|_| rules).map_err(|failure| failure.at_location(&block.location))
            });
        }
        for (name, block) in &module.checks {
            let owner = format!("{prefix}check.{name}");
            let failure = format!("{owner} fails");
            self.add_rules(None, |it| {
                it.rules(&block.body.blocks("assert", 0)?, &Scope::of(frame, &owner), &failure, Timing::Check)
            });
        }
    }

    /// Drafts the instance and all that it needs.
    pub fn instance(&mut self, instance: usize) -> Maturity {
        if let Some((maturity, _)) = self.drafts.get(&instance) {
            return *maturity;
        }
        // A cycle ends here, and the run reports it.
        self.drafts.insert(instance, (Maturity::Final, None));
        let location = &self.it.block_of(instance).resource.block.location;
        let draft = self.attempt(|it| it.draft(instance).map_err(|failure| failure.at_location(location)));
        let mut maturity = self.with_needs(draft.as_deref()).max(self.config(self.it.block_of(instance).config));
        // A Module's instance reads a data source for all of its children, so those wait until it can.
        if self.it.facts.instance.is_some() && self.it.is_late(instance).is_ok_and(|is_late| is_late) {
            maturity = maturity.max(Maturity::Provisional);
        }
        self.drafts.insert(instance, (maturity, draft));
        maturity
    }

    pub fn config(&mut self, config: &'a Config) -> Maturity {
        if let Some((maturity, _)) = self.configs.get(config) {
            return *maturity;
        }
        self.configs.insert(config, (Maturity::Final, None));
        let sights = std::mem::take(&mut self.it.sights);
        let draft = self.attempt(|it| it.config_draft(config));
        self.it.sights = sights;
        let (maturity, draft) = match draft {
            Some(None) => (Maturity::Final, None),
            draft => (self.with_needs(draft.as_ref().and_then(Option::as_ref)), draft.flatten().map(Rc::new)),
        };
        self.configs.insert(config, (maturity, draft));
        maturity
    }

    pub fn with_needs(&mut self, draft: Option<&Draft>) -> Maturity {
        let Some(draft) = draft else { return Maturity::Pending };
        let needed = Vec::from_iter(draft.needs().iter().filter_map(|name| self.it.instance_named(name)));
        let own = if draft.is_provisional { Maturity::Provisional } else { Maturity::Final };
        needed.into_iter().map(|instance| self.instance(instance)).fold(own, Maturity::max)
    }

    /// Drafts what the missing facts need, which may lack further ones.
    pub fn prepare_wants(&mut self) {
        let mut known = 0;
        while known < self.it.wants.count() {
            known = self.it.wants.count();
            for instance in self.it.wants.plans.clone() {
                self.instance(instance);
            }
            for instance in Vec::from_iter(self.it.wants.reads.keys().copied()) {
                self.config(self.it.block_of(instance).config);
            }
        }
    }
}
