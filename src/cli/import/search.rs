//! Finds the fewest fields that match an object. Only the provider's plan knows defaults and conflicts, so it judges.

use super::{
    draft::{self, Draft, Entry},
    naming::Name,
};
use crate::{
    plan::changes::partial::without_blanks,
    schema::Block,
    status::{Action, FOR_PROVIDER, Status},
};

/// Each one reads the remote object.
const MAX_TRIALS: usize = 300;

pub struct Best {
    pub draft: Draft,
    pub status: Status,
}

impl Best {
    pub fn matches(&self) -> bool {
        self.status.plan.is_some() && self.status.action() == Action::None
    }
}

struct Search<F> {
    plan: F,
    best: Best,
    trials: usize,
}

/// Less is better. Drift counts, because a replacement would lose those values.
fn distance(status: &Status) -> (usize, usize, usize) {
    let changes = status.plan.as_ref().map_or(usize::MAX, |plan| plan.changes.len());
    (status.errors().count(), changes, status.drift.iter().filter(|drift| !drift.sensitive).count())
}

fn is_inside(field: &str, key: &str) -> bool {
    let rest = field.strip_prefix(FOR_PROVIDER).and_then(|rest| rest.strip_prefix('.')?.strip_prefix(key));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Whether setting this field could help. A secret is asked for only where the plan cannot do without.
fn is_called_for(status: &Status, key: &str, entry: &Entry) -> bool {
    let mentions = |text: &str| text.split(|c: char| !c.is_alphanumeric()).any(|word| word == key);
    status.errors().any(|problem| is_inside(&problem.field, key) || mentions(&problem.message))
        || status.plan.iter().flat_map(|plan| &plan.changes).any(|change| is_inside(&change.field, key))
        || matches!(entry, Entry::Literal(_)) && status.drift.iter().any(|drift| is_inside(&drift.field, key))
}

pub async fn smallest(block: &Block, candidates: &Draft, plan: impl AsyncFn(&Draft) -> Status) -> Best {
    let mut draft = candidates.clone();
    draft.retain(|key, _| block.by_key(key).is_some_and(|field| field.required));
    let mut search = Search { best: Best { status: plan(&draft).await, draft }, plan, trials: 0 };
    while search.grow(block, candidates).await {}
    for path in draft::optional_paths(block) {
        if search.best.draft.contains_key(&path[0].key) {
            search.attempt(draft::without(&search.best.draft, &path), true).await;
        }
    }
    search.best
}

/// Adds each name that the plan takes without a new error or change.
pub async fn named(
    mut best: Best,
    candidates: &Draft,
    names: &[Name<'_>],
    plan: impl AsyncFn(&Draft) -> Status,
) -> Best {
    let faults = |status: &Status| {
        let (errors, changes, _) = distance(status);
        (errors, changes)
    };
    for name in names {
        let draft = draft::with(&best.draft, candidates, name);
        if draft != best.draft {
            let status = plan(&draft).await;
            if faults(&status) <= faults(&best.status) {
                best = Best { draft, status };
            }
        }
    }
    best
}

impl<F: AsyncFn(&Draft) -> Status> Search<F> {
    /// Takes the draft if it comes closer, or with `ties` if it is as close.
    async fn attempt(&mut self, draft: Draft, ties: bool) -> bool {
        if draft == self.best.draft || self.trials == MAX_TRIALS {
            return false;
        }
        self.trials += 1;
        let status = (self.plan)(&draft).await;
        let order = distance(&status).cmp(&distance(&self.best.status));
        let is_taken = order.is_lt() || ties && order.is_eq();
        if is_taken {
            self.best = Best { draft, status };
        }
        is_taken
    }

    /// Adds all that is called for at once, since some fields need each other, or else one by one, since some conflict.
    async fn grow(&mut self, block: &Block, candidates: &Draft) -> bool {
        let Best { draft, status } = &self.best;
        let wanted =
            candidates.iter().filter(|(key, entry)| !draft.contains_key(*key) && is_called_for(status, key, entry));
        let mut wanted = Vec::from_iter(wanted.map(|(key, entry)| (key.clone(), entry.clone())));
        wanted.sort_by_key(|(key, entry)| {
            (block.by_key(key).is_some_and(|field| field.deprecated), matches!(entry, Entry::Secret(_)))
        });
        if self.attempt(draft.clone().into_iter().chain(wanted.clone()).collect(), false).await {
            return true;
        }
        let mut grown = false;
        for (key, entry) in wanted {
            grown |= self.add(block, key, entry).await;
        }
        grown
    }

    async fn add(&mut self, block: &Block, key: String, entry: Entry) -> bool {
        let with = |entry: Entry| self.best.draft.clone().into_iter().chain([(key.clone(), entry)]).collect();
        // The plugin SDK reads unset fields of a block as zero values, which its own validation may refuse.
        let lean = match &entry {
            Entry::Literal(json) if block.by_key(&key).is_some_and(|field| field.nested().is_some()) => {
                Some(with(Entry::Literal(without_blanks(json))))
            }
            _ => None,
        };
        let whole = with(entry);
        match lean {
            _ if self.attempt(whole, false).await => true,
            Some(lean) => self.attempt(lean, false).await,
            None => false,
        }
    }
}
