//! From a configuration and the facts so far to manifests, or to the facts that those need first.

mod cluster;
mod orphans;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{
    Condition, Configuration, Facts, Lowered, Needs, Output, Purpose, Read, STACK_BYTES, Timing, all,
    config::providers::Typed,
    emit::{
        manifests::{Instance, Writer},
        names::{Names, origins},
    },
    eval::{
        conditions::Rule,
        draft::Draft,
        partial::Evaluator,
        walk::{Maturity, Walk},
    },
    interface::is_flagged,
};
use crate::{
    manifest::{ObjectRef, stack::Object},
    schema::names::group,
    source::SourceError,
    statefile::address::{Address, Mode},
};

pub enum Expansion {
    Needs(Needs),
    Complete(Lowered),
}

impl Configuration {
    /// A pure function of the files and the facts. The caller adds what is needed to those, and calls again.
    pub fn expand(&self, facts: &Facts) -> Result<Expansion, Vec<SourceError>> {
        stacker::grow(STACK_BYTES, || {
            let mut walk = Walk::new(Evaluator::new(&self.loader, Some(&self.bindings), facts));
            walk.discover(0);
            if walk.errors.is_empty() && walk.it.wants.count() == 0 {
                walk.finish();
            }
            walk.prepare_wants();
            all::<_, ()>(std::mem::take(&mut walk.errors).into_iter().map(Err))?;
            let (origins, warnings) = origins(facts, |address| self.refactoring.route(address, &self.loader.tree));
            let managed = walk.it.instances.iter().filter_map(|instance| {
                let block = &walk.it.blocks[instance.block];
                let Typed::Managed { kind, .. } = block.typed else { return None };
                Some((
                    &instance.address,
                    ObjectRef::new(
                        &group(&block.config.label),
                        kind,
                        facts.namespace(),
                        &facts.object_name(&instance.address, None),
                    ),
                ))
            });
            let names = Names::assign(managed.collect(), &origins, facts);
            let writer = writer(&mut walk, &names);
            let emission = Emission { configuration: self, walk, writer, names };
            match emission.walk.it.wants.count() {
                0 => emission.lowered(&origins, warnings).map(Expansion::Complete),
                _ => emission.needs().map(Expansion::Needs).map_err(|error| vec![error]),
            }
        })
    }
}

/// Knows the instances that are drafted with all that they need.
fn writer<'a>(walk: &mut Walk<'a>, names: &Names) -> Writer<'a> {
    let mut instances = BTreeMap::new();
    for (&at, (maturity, draft)) in &walk.drafts {
        let (Some(draft), true) = (draft.clone(), *maturity < Maturity::Pending) else { continue };
        let is_late = walk.it.is_late(at).is_ok_and(|is_late| is_late);
        let (address, block) = (walk.it.instances[at].address.clone(), walk.it.block_of(at));
        let (id, config, lifecycle) = (names.of.get(&address).cloned(), block.config, block.lifecycle.clone());
        let instance = Instance {
            creates_first: lifecycle.creates_first(),
            address,
            config,
            lifecycle,
            draft,
            id,
            is_late,
            meta: walk.it.provider_meta(at),
        };
        instances.insert(walk.it.instances[at].name.to_string(), instance);
    }
    let facts = walk.it.facts;
    let mut writer =
        Writer { instances, facts, is_for_manifest: facts.purpose == Purpose::Convert || facts.instance.is_some() };
    writer.spread_create_first();
    writer
}

struct Emission<'a> {
    configuration: &'a Configuration,
    walk: Walk<'a>,
    writer: Writer<'a>,
    names: Names,
}

impl Emission<'_> {
    fn objects(&self) -> Vec<Object> {
        let Self { writer, walk, .. } = self;
        // An instance uses the Providers that are there.
        let providers = self.configuration.bindings.providers.values().filter(|_| writer.facts.instance.is_none());
        let providers = providers.map(|provider| writer.provider(provider));
        let configs = walk.configs.iter().filter(|(_, (maturity, _))| *maturity < Maturity::Pending);
        let configs = configs.filter_map(|(config, (_, draft))| Some(writer.config(config, draft.as_ref()?)));
        let resources = writer.instances.values().filter_map(|instance| writer.resource(instance));
        providers.chain(configs.chain(resources).flat_map(|it| it.secret.into_iter().chain([it.object]))).collect()
    }

    fn needs(self) -> Result<Needs, SourceError> {
        let (it, mut reads) = (&self.walk.it, Vec::new());
        for (&at, fields) in &it.wants.reads {
            let (block, address) = (it.block_of(at), it.instances[at].address.clone());
            let (Typed::Input(schema), true) = (block.typed, self.walk.configs[block.config].0 < Maturity::Pending)
            else {
                continue;
            };
            let (location, is_remote_state) = (block.resource.block.location.clone(), block.resource.is_remote_state());
            let (draft, lifecycle) = (Rc::new(Draft::of(&location, fields.clone())), block.lifecycle.clone());
            let source = Instance {
                address,
                config: block.config,
                lifecycle,
                draft,
                id: None,
                is_late: false,
                creates_first: false,
                meta: it.provider_meta(at),
            };
            let reader = if is_remote_state {
                self.writer.formula("state", &source.draft)
            } else {
                self.writer.reader(Read::INPUT, &source)
            };
            let (schema, after) = (schema.clone(), it.awaited_objects(at));
            reads.push(Read { address: source.address, location, schema, reader, is_remote_state, after });
        }
        let can_plan = it.wants.plans.iter().any(|at| self.walk.drafts[at].0 < Maturity::Pending);
        if let (Some(&at), false) = (
            it.wants.plans.iter().chain(it.wants.reads.keys()).next(),
            can_plan || !reads.is_empty() || !it.wants.calls.is_empty(),
        ) {
            let complaint = format!("{} is needed to work out itself or its provider config", it.instances[at].name);
            return Err(it.block_of(at).resource.block.location.error(complaint));
        }
        let wanted = &self.configuration.bindings.requirements.wanted;
        let calls = it.wants.calls.iter().map(|call| (call.clone(), wanted[&call.label].clone())).collect();
        Ok(Needs { objects: self.objects(), placements: self.names.placements, names: self.names.of, reads, calls })
    }

    fn lowered(
        mut self,
        origins: &BTreeMap<Address, Address>,
        warnings: Vec<String>,
    ) -> Result<Lowered, Vec<SourceError>> {
        let (purpose, objects) = (self.walk.it.facts.purpose, self.objects());
        self.refuse_moves_from_instances()?;
        let mut lowered = Lowered { objects, orphans: self.orphans(origins), ..Lowered::default() };
        for (name, draft) in std::mem::take(&mut self.walk.outputs) {
            let is_sensitive = is_flagged(&self.walk.it.module(0).outputs[name], "sensitive");
            let is_provisional = self.walk.with_needs(Some(&draft)) > Maturity::Final;
            lowered.outputs.push(Output { is_sensitive, is_provisional, formula: self.writer.formula(name, &draft) });
        }
        let Self { walk, writer, .. } = &self;
        let mut drafts = Vec::from_iter(
            walk.drafts.iter().filter_map(|(at, (maturity, draft))| Some((*at, *maturity, draft.as_ref()?))),
        );
        drafts.sort_by_key(|(at, ..)| *at);
        let before = drafts.iter().flat_map(|(at, _, draft)| draft.preconditions.iter().map(|rule| (Some(*at), rule)));
        let rules = Vec::from_iter(before.chain(walk.rules.iter().map(|(owner, rule)| (*owner, rule))));
        let open = rules.iter().filter(|(_, rule)| !rule.draft.is_provisional);
        let readers = if rules.is_empty() { BTreeMap::new() } else { writer.readers() };
        lowered.conditions = open.map(|(owner, rule)| self.condition(*owner, rule, &readers)).collect();
        for (at, maturity, draft) in drafts {
            let (name, instance) =
                (walk.it.instances[at].name.to_string(), &writer.instances[&*walk.it.instances[at].name]);
            lowered.has_ordered_reads |= instance.address.mode == Mode::Data && !draft.awaited.is_empty();
            if maturity > Maturity::Final {
                lowered.provisional.extend(instance.id.clone());
                lowered.is_partial = true;
            } else if instance.is_late && walk.it.block_of(at).resource.is_remote_state() {
                lowered.is_partial = true;
            } else if instance.is_late {
                let reader = Draft { after: BTreeSet::from([name]), ..Draft::of(&draft.location, Default::default()) };
                lowered.late_reads.push(writer.formula("data", &reader));
            }
        }
        lowered.deferred = walk.undecided.iter().map(|it| it.deferred.clone()).collect();
        lowered.is_partial |= !lowered.deferred.is_empty()
            || lowered.outputs.iter().any(|output| output.is_provisional)
            || rules.iter().any(|(_, rule)| rule.draft.is_provisional);
        lowered.warnings =
            [self.configuration.loader.warnings.clone(), Vec::from_iter(walk.it.warnings.clone()), warnings].concat();
        lowered.sights.clone_from(&walk.it.sights);
        if purpose == Purpose::Convert {
            self.check_for_cluster(&mut lowered)?;
        }
        Ok(Lowered { placements: self.names.placements, ..lowered })
    }

    /// One without an owner, such as a variable's, guards each resource that needs all that it reads.
    fn condition(
        &self,
        owner: Option<usize>,
        rule: &Rule,
        readers: &BTreeMap<String, BTreeSet<&ObjectRef>>,
    ) -> Condition {
        let owner = owner.and_then(|at| self.writer.instances.get(&*self.walk.it.instances[at].name)?.id.clone());
        let mut guarded = BTreeSet::new();
        if owner.is_none() && rule.timing != Timing::Check {
            let each = rule.draft.needs().into_iter().map(|name| readers.get(&name).cloned().unwrap_or_default());
            guarded = each.reduce(|all, more| &all & &more).unwrap_or_default();
        }
        Condition {
            failure: rule.failure.clone(),
            location: rule.draft.location.clone(),
            timing: rule.timing,
            owner,
            guarded: guarded.into_iter().cloned().collect(),
            formula: self.writer.formula("condition", &rule.draft),
        }
    }
}
