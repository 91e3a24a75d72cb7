//! Validations, preconditions, postconditions and the assertions of `check` blocks.

use super::{
    draft::Draft,
    fields::Fields,
    partial::{Evaluator, Result, Scope, Term, gathered, truth},
};
use crate::{
    schema::Field,
    terraform::{Timing, config::syntax::Block},
    value::{Path, Type},
};

/// A condition that the files alone do not settle.
pub struct Rule {
    /// What is said before its message.
    pub failure: String,
    pub timing: Timing,
    /// Has the fields `condition` and `message`.
    pub draft: Draft,
}

impl Evaluator<'_> {
    /// Fails if one is known to be false, and returns those that are still open.
    pub fn rules(&mut self, blocks: &[Block], scope: &Scope, failure: &str, timing: Timing) -> Result<Vec<Rule>> {
        let rules = gathered(blocks.iter().map(|block| self.rule(block, scope, failure, timing)))?;
        Ok(rules.into_iter().flatten().collect())
    }

    fn rule(&mut self, block: &Block, scope: &Scope, failure: &str, timing: Timing) -> Result<Option<Rule>> {
        block.body.allow_only(&["condition", "error_message"], "this block")?;
        let (Some(condition), Some(message)) = (block.body.get("condition"), block.body.get("error_message")) else {
            return Err(block.location.error("this block takes condition and error_message").into());
        };
        let term = self.argument(condition, scope)?;
        let term = self.past_pinned_inputs(term).map_err(|failure| failure.at(condition))?;
        match truth(&term) {
            Some(true) => return Ok(None),
            None if term.is_known() => return Err(condition.error("expected true or false").into()),
            _ => {}
        }
        let text = self.lazily(message.expression()?, scope).map_err(|failure| failure.at(message))?;
        let text = self.past_pinned_inputs(text.clone()).unwrap_or(text);
        if term.is_known() && text.is_known() {
            let error = condition.location.error(crate::terraform::lowered::violation(failure, &text));
            if timing != Timing::Check {
                return Err(error.into());
            }
            self.warnings.insert(error.to_string());
            return Ok(None);
        }
        // The message may fail where the condition holds.
        let text = self.open(super::partial::call("try", vec![self.node(&text), self.node(&"".into())]));
        let mut fields = Fields { is_unstored: true, ..Fields::default() };
        for (name, value) in [("condition", &*term), ("message", &text)] {
            let field = Field { key: name.to_owned(), ..Field::attribute(name, &Type::Dynamic) };
            let literal = fields.field(self, value, &field, &Path::default())?;
            fields.literal.extend(literal);
        }
        Ok(Some(Rule { failure: failure.to_owned(), timing, draft: Draft::of(&condition.location, fields) }))
    }

    fn past_pinned_inputs(&mut self, term: Term) -> Result<Term> {
        if self.facts.instance.as_ref().is_none_or(|it| !it.pins_inputs) || !self.reads_only_inputs(&term) {
            return Ok(term);
        }
        let forced = self.force(&term)?;
        Ok(if forced.is_known() { forced.into() } else { term })
    }

    /// Names what the conditions read, so that they can be checked before the readers of their owner begin.
    pub fn name_for_conditions(&mut self, blocks: &[Block], scope: &Scope) -> Result<()> {
        for item in blocks.iter().flat_map(|block| &block.body.items) {
            self.lazily(item.expression()?, scope).map_err(|failure| failure.at(item))?;
        }
        Ok(())
    }

    pub fn postconditions(&mut self, instance: usize) -> Result<Vec<Rule>> {
        let blocks = self.block_of(instance).lifecycle.body.blocks("postcondition", 0)?;
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let (own, failure) =
            (self.instance_value(instance)?, format!("a postcondition of {} fails", self.instances[instance].name));
        self.rules(&blocks, &self.instances[instance].scope.with("self", own.into()), &failure, Timing::After)
    }
}
