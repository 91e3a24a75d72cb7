//! Which records hold the claims that the engine took to be free.
//!
//! The watch on the records answers that without a call. It lags behind this process's own writes, so a claim is
//! reserved here, together with the look-up, before the record that holds it is written.

use parking_lot::Mutex;

use crate::{
    engine::{Outcome, RecordChange},
    graph::Owners,
    manifest::ObjectRef,
    store::envelope,
};

/// A claim and who is thought to hold it.
pub type Holding = (String, ObjectRef);

#[derive(Default)]
pub struct ClaimIndex(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    watched: Owners,
    reserved: Owners,
    /// Those of `watched` that came with a change which is still unfinished.
    tentative: Owners,
}

impl ClaimIndex {
    /// `is_final` says that no event of an own write is still to come.
    ///
    /// Returns whether the record gave up a claim that others may wait for. The name of a failed create does not count:
    /// resources that all fail to make one object would otherwise wake each other, and never back off.
    pub fn note(&self, owner: &ObjectRef, claims: &[String], is_unfinished: bool, is_final: bool) -> bool {
        let mut tables = self.0.lock();
        if is_final || tables.reserved.claims(owner).iter().all(|claim| claims.contains(claim)) {
            tables.reserved.set(owner, &[]);
        }
        let tentative = tables.tentative.claims(owner);
        let firm = Vec::from_iter(tables.watched.claims(owner).iter().filter(|it| !tentative.contains(it)).cloned());
        let tentative = Vec::from_iter(claims.iter().filter(|it| is_unfinished && !firm.contains(it)).cloned());
        tables.tentative.set(owner, &tentative);
        tables.watched.set(owner, claims);
        firm.iter().any(|claim| !claims.contains(claim))
    }

    /// For a record that was not written after all.
    pub fn release(&self, owner: &ObjectRef) {
        self.0.lock().reserved.set(owner, &[]);
    }

    /// Reserves the outcome's claims, unless there are holders that `is_known` has yet to hear of.
    pub fn reserve(&self, key: &ObjectRef, outcome: &Outcome, is_known: impl Fn(&Holding) -> bool) -> Vec<Holding> {
        let mut tables = self.0.lock();
        let mut found = Vec::new();
        for claim in &outcome.assumed_free {
            let (watched, label) = (&tables.watched, envelope::digest(claim));
            let holders = watched
                .claim_holders(key, claim)
                .chain(watched.claim_holders(key, &label))
                .chain(tables.reserved.claim_holders(key, claim));
            found.extend(holders.map(|holder| (claim.clone(), holder.clone())).filter(|holding| !is_known(holding)));
        }
        if found.is_empty() && outcome.record != RecordChange::Keep {
            let held = tables.watched.claims(key);
            let new = Vec::from_iter(outcome.links.claims.iter().filter(|claim| !held.contains(claim)).cloned());
            tables.reserved.set(key, &new);
        }
        found
    }

    pub fn is_reserved(&self, (claim, owner): &Holding) -> bool {
        self.0.lock().reserved.claims(owner).contains(claim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_claim_that_outlasted_its_change_is_waited_for() {
        let (index, owner, name) = (ClaimIndex::default(), ObjectRef::default(), ["name".to_owned()]);
        let events: [(&[String], bool); 6] =
            [(&name, true), (&[], false), (&name, true), (&name, false), (&name, true), (&[], false)];
        let wakes = events.map(|(claims, is_unfinished)| index.note(&owner, claims, is_unfinished, false));
        assert_eq!(wakes, [false, false, false, false, false, true]);
    }
}
