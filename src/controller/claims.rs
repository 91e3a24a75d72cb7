//! Which records hold the claims that the engine took to be free.
//!
//! The watch on the records answers that without a call. It lags behind this process's own writes, so a claim is
//! reserved here, together with the look-up, before the record that holds it is written.

use parking_lot::Mutex;

use super::{Context, Error, envelope, summary::is_deleting};
use crate::{
    engine::{Outcome, RecordChange, Request, Rival},
    graph::Owners,
    manifest::{self, ObjectRef, PAUSED_ANNOTATION},
};

/// A claim and who is thought to hold it.
pub type Holding = (String, ObjectRef);

#[derive(Default)]
pub struct Claims(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    watched: Owners,
    reserved: Owners,
}

impl Claims {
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
    fn reserve(&self, key: &ObjectRef, outcome: &Outcome, is_known: impl Fn(&Holding) -> bool) -> Vec<Holding> {
        let mut tables = self.0.lock();
        let mut found = Vec::new();
        for claim in &outcome.assumed_free {
            let (watched, label) = (&tables.watched, envelope::digest(claim));
            let holders =
                watched.rivals(key, claim).chain(watched.rivals(key, &label)).chain(tables.reserved.rivals(key, claim));
            found.extend(holders.map(|holder| (claim.clone(), holder.clone())).filter(|holding| !is_known(holding)));
        }
        if found.is_empty() && outcome.record != RecordChange::Keep {
            let held = tables.watched.claims(key);
            let new = Vec::from_iter(outcome.links.claims.iter().filter(|claim| !held.contains(claim)).cloned());
            tables.reserved.set(key, &new);
        }
        found
    }

    fn is_reserved(&self, (claim, owner): &Holding) -> bool {
        self.0.lock().reserved.claims(owner).contains(claim)
    }
}

/// The holders that one round has looked into and found to have let go.
#[derive(Default)]
pub struct Inquiry(Vec<Holding>);

impl Inquiry {
    pub fn knows(&self, request: &Request, holding: &Holding) -> bool {
        self.0.contains(holding) || request.rivals.iter().any(|it| (&it.claim, &it.owner) == (&holding.0, &holding.1))
    }

    /// Adds to the request the rivals that the outcome did not reckon with, and returns whether there were any.
    /// If not, the outcome's claims are reserved.
    pub async fn finds_rivals(
        &mut self,
        context: &Context,
        key: &ObjectRef,
        request: &mut Request,
        outcome: &Outcome,
    ) -> Result<bool, Error> {
        let before = request.rivals.len();
        while request.rivals.len() == before {
            let holdings = context.claims.reserve(key, outcome, |holding| self.knows(request, holding));
            if holdings.is_empty() {
                return Ok(false);
            }
            for holding in holdings {
                self.look_into(context, key, request, holding).await?;
            }
        }
        Ok(true)
    }

    /// Asks the API server, since a rival that is no longer one would make a deletion leave its object behind.
    pub async fn look_into(
        &mut self,
        context: &Context,
        key: &ObjectRef,
        request: &mut Request,
        holding: Holding,
    ) -> Result<(), Error> {
        let (is_reserved, (claim, owner)) = (context.claims.is_reserved(&holding), holding);
        let object = context.cluster.get(&owner).await?;
        let (holds, record) = match context.records.read(&owner).await {
            Err(Error::UnreadableRecord { .. }) => (true, None),
            stored => stored?.map_or((false, None), |stored| (stored.holds(&claim), Some(stored.record))),
        };
        if holds || is_reserved {
            let is_leaving = object.is_some_and(|it| is_deleting(&it) && !manifest::is_flagged(&it, PAUSED_ANNOTATION));
            let record = record.filter(|_| owner.namespace == key.namespace);
            request.rivals.push(Rival { claim, owner, is_leaving, record });
        } else {
            self.0.push((claim, owner));
        }
        Ok(())
    }
}
