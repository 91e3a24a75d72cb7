//! When a data source is read: during the plan, or not before the apply.

use std::rc::Rc;

use super::partial::{Evaluator, Failure, Name, Result, Term, gathered};
use crate::{
    expression::tree::Node,
    manifest::ObjectRef,
    statefile::address::{Address, Mode},
    terraform::Purpose,
};

impl Evaluator<'_> {
    /// The view of its result. `None` if it waits for the apply.
    pub fn reading(&mut self, instance: usize) -> Result<Option<Term>> {
        self.once((instance, Name::Own), |this| &mut this.readings, |this| this.read(instance))
    }

    fn read(&mut self, instance: usize) -> Result<Option<Term>> {
        if self.facts.purpose == Purpose::Validate {
            return Ok(None);
        }
        let draft = self.draft(instance)?;
        // It would show the world as it is before those changes.
        let awaited = Vec::from_iter(draft.awaited.iter().flat_map(|block| self.blocks[*block].instances.clone()));
        let is_run = self.facts.purpose == Purpose::Run;
        if draft.is_provisional
            || (is_run && gathered(awaited.into_iter().map(|it| self.will_change(it)))?.contains(&true))
        {
            return Ok(None);
        }
        if let Some(view) = self.facts.reads.get(&*self.instances[instance].name) {
            return Ok(view.clone().map(Rc::new));
        }
        let mut fields = draft.fields.clone();
        let forced = gathered(fields.expressions.iter().map(|(_, node)| self.force_node(node)));
        let forced = forced.map_err(|failure| failure.at_location(&draft.location))?;
        if !forced.iter().all(|value| value.is_known()) {
            return Ok(None);
        }
        fields.expressions.iter_mut().zip(forced).for_each(|((_, node), value)| *node = Node::Literal(value));
        self.wants.reads.insert(instance, fields);
        Err(Failure::Pending)
    }

    /// The existing resources of the blocks that it comes after, also those that the blocks no longer have.
    pub fn awaited_objects(&self, instance: usize) -> Vec<ObjectRef> {
        let Some(Some((Ok(draft), _))) = self.drafts.get(&(instance, Name::Own)) else { return Vec::new() };
        let is_awaited = |address: &Address| {
            draft.awaited.iter().map(|&at| &self.blocks[at]).any(|block| {
                (&block.resource.type_name, &block.resource.name) == (&address.type_name, &address.name)
                    && self.frames[block.frame].path == address.module
            })
        };
        let existing = self.facts.existing.iter().filter(|(address, _)| is_awaited(address));
        existing.filter_map(|(_, object)| object.clone()).collect()
    }

    fn will_change(&mut self, instance: usize) -> Result<bool> {
        Ok(match self.instances[instance].address.mode {
            Mode::Managed => self.planned(instance)?.is_some_and(|planned| planned.has_change),
            _ => self.is_late(instance)?,
        })
    }

    /// Whether it is a data source that this run reads during the apply.
    pub fn is_late(&mut self, instance: usize) -> Result<bool> {
        Ok(self.facts.purpose == Purpose::Run && self.is_read_early(instance) && self.reading(instance)?.is_none())
    }
}
