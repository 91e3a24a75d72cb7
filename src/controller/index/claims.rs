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
}

impl ClaimIndex {
    /// Returns whether the record gave up a claim. `is_final` says that no event of an own write is still to come.
    pub fn note(&self, owner: &ObjectRef, claims: &[String], is_final: bool) -> bool {
        let mut tables = self.0.lock();
        if is_final || tables.reserved.claims(owner).iter().all(|claim| claims.contains(claim)) {
            tables.reserved.set(owner, &[]);
        }
        tables.watched.set(owner, claims)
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
