//! Keeps out of a report what the old version hides and the new one would show.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    finding::{Difference, Sort},
    subjects::Upgrade,
    verdict::Judgement,
};
use crate::{
    manifest::ObjectRef,
    status::{Cause, ProblemReason},
};

/// For each kind in use that has any, the top-level fields in which something is no longer sensitive.
pub struct Exposure<'a> {
    provider: &'a str,
    fields: BTreeMap<&'a str, BTreeSet<String>>,
}

impl<'a> Exposure<'a> {
    pub fn of(upgrade: &'a Upgrade, in_use: &'a BTreeSet<(Sort, String)>) -> Self {
        let exposed = |(sort, name): &'a (Sort, String)| {
            let type_name = if *sort == Sort::Resource { upgrade.old.schemas.type_of_kind(name)? } else { name };
            let findings = upgrade.compare(*sort, type_name).ok()?;
            let lost = findings.iter().filter(|finding| finding.change == Difference::NoLongerSensitive);
            let fields = BTreeSet::from_iter(lost.map(|finding| top_field(&finding.field).to_owned()));
            (!fields.is_empty()).then_some((name.as_str(), fields))
        };
        Self { provider: &upgrade.name, fields: in_use.iter().filter_map(exposed).collect() }
    }

    pub fn conceal(&self, id: &ObjectRef, judgement: &mut Judgement) {
        let own = if id.provider_name() == Some(self.provider) { self.fields.get(id.kind.as_str()) } else { None };
        for change in &mut judgement.changes {
            let may_be_copy = change.cause == Cause::Input && !self.fields.is_empty();
            if may_be_copy || own.is_some_and(|fields| fields.contains(top_field(&change.field))) {
                (change.before, change.after, change.sensitive) = (None, None, true);
            }
        }
        if own.is_none() {
            return;
        }
        for problem in &mut judgement.problems {
            if matches!(problem.reason, ProblemReason::ProviderError | ProblemReason::InvalidValue) {
                problem.reword("the text is withheld: it may quote a field that is no longer sensitive");
            }
        }
    }
}

/// The step after `spec.forProvider` or `status.atProvider`.
fn top_field(field: &str) -> &str {
    field.split(['.', '[']).nth(2).unwrap_or_default()
}
