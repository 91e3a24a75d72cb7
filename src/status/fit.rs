//! Cuts a status down to what a cluster can store, so that its conditions always get there.

use serde::Serialize;
use serde_json::Value as Json;

use super::{AT_PROVIDER, Problem, ProblemReason, Status, clipped};

/// For a spec and its status together. etcd takes 1.5 MiB, and the metadata needs room too.
const MAX_OBJECT: usize = 1 << 20;
const MIN_ROOM: usize = 32 << 10;
/// The longest value that stays, tried in turn.
const VALUE_SIZES: [usize; 4] = [64 << 10, 4 << 10, 256, 0];
const MAX_TEXT: usize = 4 << 10;

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

fn halve<T>(items: &mut Vec<T>) {
    items.truncate(items.len().div_ceil(2));
}

impl Status {
    /// Leaves out the largest values first, and then the ends of lists. A warning says so.
    pub fn fit_beside(&mut self, spec: &Json) {
        let room = MAX_OBJECT.saturating_sub(size(spec)).max(MIN_ROOM);
        if size(self) <= room {
            return;
        }
        let complaint = "the status is too large to store, so its largest values are left out, also in the plan \
            and the drift, and lists may be cut short; inputs and changes still use the whole values";
        let warning = Problem::at(ProblemReason::TooLarge, AT_PROVIDER, complaint).warning();
        let room = room - size(&[&warning; 2]);
        self.clip_texts();
        for longest in VALUE_SIZES {
            if size(self) > room {
                self.drop_values_over(longest);
            }
        }
        for _ in 0..usize::BITS {
            if size(self) > room {
                self.halve_lists();
            }
        }
        self.problems.push(warning);
    }

    fn clip_texts(&mut self) {
        let changes = self.plan.iter_mut().flat_map(|plan| &mut plan.changes).map(|change| &mut change.field);
        let problems = self.problems.iter_mut().flat_map(|it| [&mut it.field, &mut it.message, &mut it.hint]);
        let drift = self.drift.iter_mut().map(|drift| &mut drift.field);
        changes.chain(problems).chain(drift).for_each(|text| *text = clipped(text, MAX_TEXT));
        // Half an id would look like a whole one.
        self.id.take_if(|id| id.len() > MAX_TEXT);
    }

    fn drop_values_over(&mut self, longest: usize) {
        for attributes in self.at_provider.iter_mut().chain(&mut self.outputs).filter_map(Json::as_object_mut) {
            attributes.retain(|_, value| size(value) <= longest);
        }
        for drift in &mut self.drift {
            drift.value.take_if(|value| size(value) > longest);
        }
        // One side alone would read as a field that is added or removed.
        let changes = self.plan.iter_mut().flat_map(|plan| {
            plan.changes.iter_mut().chain(plan.resources.iter_mut().flat_map(|resource| &mut resource.changes))
        });
        for change in changes {
            if size(&change.before).max(size(&change.after)) > longest {
                (change.before, change.after) = (None, None);
            }
        }
    }

    fn halve_lists(&mut self) {
        if let Some(plan) = &mut self.plan {
            plan.changes.sort_by_key(|change| !change.forces_replacement);
            halve(&mut plan.changes);
            // Every address stays, because an approval covers them all.
            for resource in &mut plan.resources {
                resource.changes.sort_by_key(|change| !change.forces_replacement);
                halve(&mut resource.changes);
            }
            halve(&mut plan.also_replaces);
        }
        halve(&mut self.drift);
        halve(&mut self.problems);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::status::{Change, PlanSummary};

    #[test]
    fn only_what_is_too_large_is_left_out() {
        let whole = Status { at_provider: Some(json!({"id": "a", "text": "x".repeat(600_000)})), ..Status::default() };
        let mut status = whole.clone();
        status.fit_beside(&json!({}));
        assert_eq!(status, whole);
        status.fit_beside(&json!("x".repeat(600_000)));
        assert_eq!((&status.at_provider, status.errors().count()), (&Some(json!({"id": "a"})), 0));
        assert_eq!(status.problems[0].reason, ProblemReason::TooLarge);
    }

    #[test]
    fn a_long_plan_keeps_its_id_and_what_forces_a_replacement() {
        let change = |n| Change { field: format!("{n:0>200}"), forces_replacement: n == 999, ..Change::default() };
        let plan = PlanSummary { id: "abc".into(), changes: (0..1000).map(change).collect(), ..Default::default() };
        let problems = vec![Problem::error(ProblemReason::InvalidValue, "", "x".repeat(100_000))];
        let mut status = Status { plan: Some(plan), problems, ..Status::default() };
        status.fit_beside(&json!("x".repeat(MAX_OBJECT)));
        assert!(size(&status) <= MIN_ROOM);
        assert_eq!(status.errors().count(), 1);
        let plan = status.plan.unwrap();
        assert_eq!((plan.id.as_str(), &plan.changes[0]), ("abc", &change(999)));
    }
}
