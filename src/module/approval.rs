//! One approval of an instance stands for those of its children, and for nothing that its plan did not list.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::inventory::Grant;
use crate::{
    manifest::ObjectRef,
    plan::{gate, id::plan_id, reviewed::ReviewedPlan},
    status::{Action, AlsoReplaced, Cause, PlanSummary, PlannedResource},
};

/// A change that takes an approval.
#[derive(Clone)]
pub struct Petition {
    pub object: ObjectRef,
    pub address: String,
    pub plan: PlanSummary,
    /// See [`Grant::basis`].
    pub basis: String,
    /// The address of the source whose replacement takes it along.
    pub source: Option<String>,
    pub note: Option<String>,
}

impl Petition {
    pub fn new(object: &ObjectRef, address: &str, plan: PlanSummary, basis: String) -> Self {
        Self { object: object.clone(), address: address.to_owned(), plan, basis, source: None, note: None }
    }

    pub fn of_action(object: &ObjectRef, address: &str, action: Action, basis: String) -> Self {
        Self::new(object, address, PlanSummary { action, ..PlanSummary::default() }, basis)
    }

    /// For a reader that a replacement takes along, and that is no child of the instance.
    pub fn of_outsider(object: &ObjectRef, instance: &ObjectRef) -> Self {
        let note = match object.namespace == instance.namespace {
            true => "It is no child of this instance, and reads it.",
            false => "This approval does not cover it: its own namespace decides when it is replaced.",
        };
        let petition = Self::of_action(object, &object.seen_from(instance), Action::Replace, String::new());
        Self { note: Some(note.to_owned()), ..petition }
    }

    pub fn is_covered_by(&self, grant: &Grant) -> bool {
        let mut plan = self.plan.clone();
        // What a new source changes in its reader is not known before that source exists.
        plan.changes.retain(|change| !grant.follows || change.cause != Cause::Input);
        let (fields, forcing) = (grant.fields.clone(), grant.forcing.clone());
        let is_unspent = self.plan.id.is_empty() || grant.plan.as_ref().is_none_or(|spent| *spent == self.plan.id);
        (&grant.object, &grant.basis) == (&self.object, &self.basis)
            && is_unspent
            && (plan.action != Action::None || grant.action == Action::None)
            && ReviewedPlan { action: grant.action, fields, forcing, approved: true }.covers(&plan)
    }

    pub fn grant(&self) -> Grant {
        let ReviewedPlan { action, fields, forcing, .. } = ReviewedPlan::of(&self.plan, true);
        let (object, basis, follows) = (self.object.clone(), self.basis.clone(), self.source.is_some());
        Grant { object, action, basis, fields, forcing, follows, plan: None, approval: None }
    }

    fn shown(&self) -> PlannedResource {
        let is_new = self.plan.action == Action::Create;
        // Of a new object, the attributes that the provider will fill say nothing.
        let changes = self.plan.changes.iter().filter(|it| !is_new || !it.unknown || it.after.is_some());
        let first =
            gate::forcing(&self.plan).chain(self.plan.changes.iter().filter(|it| it.cause != Cause::Provider)).next();
        let otherwise = if self.source.is_some() { Cause::Input } else { Cause::Spec };
        PlannedResource {
            address: self.address.clone(),
            action: self.plan.action,
            object: self.object.to_string(),
            cause: first.map_or(otherwise, |change| change.cause),
            changes: changes.cloned().collect(),
            replaced_with: self.source.clone(),
            note: self.note.clone(),
        }
    }
}

/// A plan names the readers that it takes along without their API group.
pub fn is_named(object: &ObjectRef, follower: &AlsoReplaced) -> bool {
    (&object.name, &object.kind, &object.namespace) == (&follower.name, &follower.kind, &follower.namespace)
}

/// Adds what each replacement takes along. `follower` makes the petition for such a reader.
pub fn with_followers(own: Vec<Petition>, follower: impl Fn(&AlsoReplaced) -> Option<Petition>) -> Vec<Petition> {
    let mut all = BTreeMap::from_iter(own.iter().map(|petition| (petition.object.clone(), petition.clone())));
    for source in &own {
        for found in source.plan.also_replaces.iter().filter_map(&follower) {
            let petition = all.entry(found.object.clone()).or_insert(found);
            petition.plan.action = Action::Replace;
            petition.source.get_or_insert_with(|| source.address.clone());
        }
    }
    all.into_values().collect()
}

/// `epoch` is all else that the id must change with.
pub fn summarise(petitions: &[Petition], key: &[u8], epoch: &Json) -> PlanSummary {
    let mut resources = Vec::from_iter(petitions.iter().map(|it| (it.shown(), &it.basis)));
    resources.sort_by(|(a, _), (b, _)| a.address.cmp(&b.address));
    PlanSummary {
        id: plan_id(key, &json!([epoch, resources]), false),
        action: Action::Update,
        resources: resources.into_iter().map(|(shown, _)| shown).collect(),
        awaits_approval: true,
        ..PlanSummary::default()
    }
}

/// Such as `replace aws_vpc.main, delete aws_subnet.a[2] and 3 more`.
pub fn in_words(plan: &PlanSummary) -> String {
    const MAX_NAMED: usize = 5;
    let verb = |action| match action {
        Action::None => "go on with",
        Action::Create => "create",
        Action::Update => "update",
        Action::Replace => "replace",
        Action::Delete => "delete",
    };
    let mut resources = Vec::from_iter(&plan.resources);
    resources.sort_by_key(|it| !matches!(it.action, Action::Replace | Action::Delete));
    let steps = resources.iter().map(|it| format!("{} {}", verb(it.action), crate::status::clipped(&it.address, 300)));
    let steps = Vec::from_iter(steps.chain(plan.outputs.iter().map(|name| format!("change the output {name}"))));
    let named = steps[..steps.len().min(MAX_NAMED)].join(", ");
    if steps.len() > MAX_NAMED { format!("{named} and {} more", steps.len() - MAX_NAMED) } else { named }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::Change;

    fn replacement(id: &str, basis: &str, forcing: &[(&str, Cause)]) -> Petition {
        let change = |&(field, cause): &(&str, Cause)| Change {
            field: format!("spec.forProvider.{field}"),
            cause,
            forces_replacement: true,
            ..Change::default()
        };
        let changes = forcing.iter().map(change).collect();
        let plan = PlanSummary { id: id.into(), action: Action::Replace, changes, ..PlanSummary::default() };
        Petition::new(&ObjectRef::default(), "a.b", plan, basis.into())
    }

    #[test]
    fn a_grant_covers_only_what_was_listed_and_only_once() {
        let (name, zone) = (("name", Cause::Spec), ("zone", Cause::Input));
        let listed = replacement("p1", "spec", &[name]);
        let (grant, follower) = (listed.grant(), Grant { follows: true, ..listed.grant() });
        let spent = Grant { plan: Some("p1".into()), ..listed.grant() };
        let deletion = Petition::of_action(&listed.object, "a.b", Action::Delete, "spec".into());
        for (petition, grant, expected) in [
            (replacement("p2", "spec", &[name]), &grant, true),
            (replacement("p2", "edited", &[name]), &grant, false),
            (replacement("p2", "spec", &[name, zone]), &grant, false),
            (replacement("p2", "spec", &[name, zone]), &follower, true),
            (replacement("p2", "spec", &[("zone", Cause::Remote)]), &follower, false),
            (replacement("p1", "spec", &[name]), &spent, true),
            (replacement("p2", "spec", &[name]), &spent, false),
            (deletion, &grant, false),
        ] {
            assert_eq!(petition.is_covered_by(grant), expected, "{:?}", petition.plan);
        }
    }
}
