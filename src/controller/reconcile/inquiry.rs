//! Looks into the other records that may hold a claim.

use crate::{
    controller::{context::Context, error::Error, index::claims::Holding},
    engine::{ClaimHolder, Outcome, Request},
    manifest::ObjectRef,
    status::Reason,
    store::secrets,
};

/// The holders that one round has looked into and found to have let go.
#[derive(Default)]
pub struct Inquiry(Vec<Holding>);

impl Inquiry {
    pub fn knows(&self, request: &Request, holding: &Holding) -> bool {
        self.0.contains(holding)
            || request.claim_holders.iter().any(|it| (&it.claim, &it.owner) == (&holding.0, &holding.1))
    }

    /// Adds to the request the holders that the outcome did not reckon with, and returns whether there were any.
    /// If not, the outcome's claims are reserved.
    pub async fn finds_holders(
        &mut self,
        context: &Context,
        key: &ObjectRef,
        request: &mut Request,
        outcome: &Outcome,
    ) -> Result<bool, Error> {
        let before = request.claim_holders.len();
        while request.claim_holders.len() == before {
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

    /// Asks the API server, since a holder that is no longer one would make a deletion leave its object behind.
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
            Err(secrets::Error::Unreadable(_)) => (true, None),
            stored => stored?.map_or((false, None), |stored| (stored.holds(&claim), Some(stored.record))),
        };
        // A deletion forgets an object that has another holder. If that one's write then failed, no record would have it.
        if is_reserved && !holds && request.manifest.is_deleting() {
            return Err(Error::HandOverPending(owner));
        }
        // A restored record may claim an object that it has given up since, and must not drive its present owner out.
        let is_stale = object.as_ref().is_some_and(|it| it.status().reason() == Some(Reason::InvalidRecord));
        if (holds || is_reserved) && !(is_stale && context.claims.is_stored(key, &claim)) {
            let is_leaving = object.is_some_and(|it| it.is_deleting() && !it.is_paused());
            let record = if owner.namespace == key.namespace { record } else { None };
            request.claim_holders.push(ClaimHolder { claim, owner, is_leaving, record });
        } else {
            self.0.push((claim, owner));
        }
        Ok(())
    }
}
