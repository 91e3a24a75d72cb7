//! Which records hold which claims.

use std::collections::{BTreeSet, HashMap};

use crate::manifest::ObjectRef;

const MAX_HOLDERS: usize = 4;

#[derive(Default)]
pub struct Owners {
    claims: HashMap<ObjectRef, Vec<String>>,
    holders: HashMap<String, BTreeSet<ObjectRef>>,
}

impl Owners {
    /// Replaces the claims of a record. Returns whether it gave one up.
    pub fn set(&mut self, owner: &ObjectRef, claims: &[String]) -> bool {
        if self.claims(owner) == claims {
            return false;
        }
        let old = self.claims.remove(owner).unwrap_or_default();
        for claim in &old {
            if self.holders.get_mut(claim).is_some_and(|holders| holders.remove(owner) && holders.is_empty()) {
                self.holders.remove(claim);
            }
        }
        for claim in claims {
            self.holders.entry(claim.clone()).or_default().insert(owner.clone());
        }
        if !claims.is_empty() {
            self.claims.insert(owner.clone(), claims.to_vec());
        }
        old.iter().any(|claim| !claims.contains(claim))
    }

    pub fn claims(&self, owner: &ObjectRef) -> &[String] {
        self.claims.get(owner).map_or(&[], Vec::as_slice)
    }

    /// The first few records other than that of `asker` that hold the claim. Equal random values share one.
    pub fn claim_holders<'a>(
        &'a self,
        asker: &'a ObjectRef,
        claim: &str,
    ) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.holders.get(claim).into_iter().flatten().filter(move |holder| *holder != asker).take(MAX_HOLDERS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::dependencies::tests::key;

    #[test]
    fn a_claim_has_holders_only_while_another_holds_it() {
        let (mut owners, a, b) = (Owners::default(), key("a"), key("b"));
        assert!(!owners.set(&a, &["x".into(), "y".into()]));
        assert_eq!(
            (owners.claim_holders(&a, "x").count(), Vec::from_iter(owners.claim_holders(&b, "x"))),
            (0, vec![&a])
        );
        assert!(owners.set(&a, &["y".into()]));
        assert_eq!((owners.claim_holders(&b, "x").count(), owners.claim_holders(&b, "y").count()), (0, 1));
    }
}
