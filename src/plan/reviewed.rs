//! What a person saw of a plan, and whether a later plan stays within that.

use crate::status::{Action, PlanSummary};

/// A plan as it was shown, perhaps before the values of its inputs were known.
#[derive(Clone, Debug, Default)]
pub struct ReviewedPlan {
    pub action: Action,
    /// The fields of its changes, and of those that force a replacement.
    pub fields: Vec<String>,
    pub forcing: Vec<String>,
    /// Whether it was approved. That covers the final plan, if that stays within what was shown.
    pub approved: bool,
}

impl ReviewedPlan {
    pub fn of(plan: &PlanSummary, approved: bool) -> Self {
        let forcing = plan.changes.iter().filter(|change| change.forces_replacement);
        Self {
            action: plan.action,
            fields: plan.changes.iter().map(|change| change.field.clone()).collect(),
            forcing: forcing.map(|change| change.field.clone()).collect(),
            approved,
        }
    }

    /// Whether a final plan does no more than this one announced.
    pub fn covers(&self, plan: &PlanSummary) -> bool {
        let among = |field: &str, shown: &[String]| {
            let leads_into = |outer: &str, inner: &str| {
                inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            };
            shown.iter().any(|other| leads_into(other, field) || leads_into(field, other))
        };
        let mut changes = plan.changes.iter().filter(|change| change.field.starts_with("spec.") && !change.unknown);
        match (plan.action, self.action) {
            (Action::None, _)
            | (Action::Create, Action::Create | Action::Replace)
            | (Action::Delete, Action::Delete) => true,
            (Action::Update, Action::Update | Action::Replace) => {
                changes.all(|change| among(&change.field, &self.fields))
            }
            (Action::Replace, Action::Replace) => {
                changes.all(|change| !change.forces_replacement || among(&change.field, &self.forcing))
            }
            _ => false,
        }
    }
}
