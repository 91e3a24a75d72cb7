//! Which records hold which claims.

use super::edges::Edges;
use crate::manifest::ObjectRef;

const MAX_HOLDERS: usize = 4;

/// A record that holds a claim which another one asks about.
pub struct Rival<'a> {
    pub claims: &'a [String],
    pub serial: u64,
    /// Of the newest record that its resource is known to have had.
    pub last_serial: Option<u64>,
}

impl Rival<'_> {
    /// A restored record may claim an object that it has given up since. It keeps newcomers away, but must not drive
    /// out a record whose stored claims are `own`, if that already has the object or its name.
    pub fn gives_way_to(&self, own: &[String]) -> bool {
        self.last_serial > Some(self.serial) && self.claims.iter().any(|claim| own.contains(claim))
    }
}

#[derive(Default)]
pub struct Owners(Edges<String>);

impl Owners {
    /// Replaces the claims of a record.
    pub fn set(&mut self, owner: &ObjectRef, claims: &[String]) {
        self.0.set(owner, claims.to_vec());
    }

    pub fn claims(&self, owner: &ObjectRef) -> &[String] {
        self.0.targets(owner)
    }

    /// The first few records other than that of `asker` that hold the claim. Equal random values share one.
    pub fn claim_holders<'a>(
        &'a self,
        asker: &'a ObjectRef,
        claim: &str,
    ) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.0.origins(&claim.to_owned()).filter(move |holder| *holder != asker).take(MAX_HOLDERS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::dependencies::tests::key;

    #[test]
    fn a_claim_has_holders_only_while_another_holds_it() {
        let (mut owners, a, b) = (Owners::default(), key("a"), key("b"));
        owners.set(&a, &["x".into(), "y".into()]);
        assert_eq!(
            (owners.claim_holders(&a, "x").count(), Vec::from_iter(owners.claim_holders(&b, "x"))),
            (0, vec![&a])
        );
        owners.set(&a, &["y".into()]);
        assert_eq!((owners.claim_holders(&b, "x").count(), owners.claim_holders(&b, "y").count()), (0, 1));
    }
}
