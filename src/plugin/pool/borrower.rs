//! Two guards against waiting in a full pool.
//!
//! The number of processes is capped. Two pieces of work that each held one process and waited for a second could
//! therefore wait for ever. A [`Borrower`] knows whether it holds a lease already, so that its next one can go to a
//! side process, for which a permit is kept free.
//!
//! A change stores its intent before it starts, and a wait for a process after that would leave an intent with no call
//! behind it. A [`Reservation`] keeps a lease from the plan until the change starts.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::plugin::Lease;

/// A caller stores an intent and comes back well within this time.
const RESERVED_FOR: Duration = Duration::from_secs(10);

/// One piece of work that takes leases. Each of them holds a copy.
#[derive(Clone, Default)]
pub struct Borrower {
    copies: Arc<()>,
    pub priority: RatePriority,
}

/// How work stands to the rate of its provider configuration.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum RatePriority {
    /// It waits behind all other work.
    Routine,
    #[default]
    Normal,
    /// It neither waits nor counts.
    Exempt,
}

impl Borrower {
    pub fn new(priority: RatePriority) -> Self {
        Self { priority, ..Self::default() }
    }

    pub fn holds_a_lease(&self) -> bool {
        Arc::strong_count(&self.copies) > 1
    }
}

/// A lease that lapses, so that a change that never starts keeps no process alive.
pub struct Reservation(Arc<Mutex<Option<Lease>>>);

impl Reservation {
    pub fn new(lease: Lease) -> Self {
        let held = Arc::new(Mutex::new(Some(lease)));
        let lapsing = Arc::downgrade(&held);
        tokio::spawn(async move {
            tokio::time::sleep(RESERVED_FOR).await;
            drop(lapsing.upgrade().and_then(|held| held.lock().take()));
        });
        Self(held)
    }

    /// `None` if it has lapsed or its process has died.
    pub fn take(&self) -> Option<Lease> {
        self.0.lock().take().filter(|lease| lease.is_usable())
    }
}
