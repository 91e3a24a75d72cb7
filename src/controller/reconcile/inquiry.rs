//! Looks into the other records that may hold a claim.

use crate::{
    controller::{context::Context, error::Error, index::claims::Holding},
    engine::{ClaimHolder, Outcome, RecordSummary, Request},
    graph::Rival,
    manifest::ObjectRef,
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
        let summaries = [&record, &request.record].map(|record| RecordSummary::of(record.as_ref()?).ok());
        let last_serial = object.as_ref().and_then(|it| it.status().record_serial);
        let gives_way = matches!(&summaries, [Some(theirs), Some(own)]
            if Rival { claims: &theirs.links.claims, serial: theirs.serial, last_serial }.gives_way_to(&own.links.claims));
        if (holds || is_reserved) && !gives_way {
            let is_leaving = object.is_some_and(|it| it.is_deleting() && !it.is_paused());
            let record = if owner.namespace == key.namespace { record } else { None };
            request.claim_holders.push(ClaimHolder { claim, owner, is_leaving, record });
        } else {
            self.0.push((claim, owner));
        }
        Ok(())
    }
}
