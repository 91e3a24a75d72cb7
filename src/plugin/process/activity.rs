//! The calls that one process has under way, and how its calls have gone.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A call that is dropped after this long may be stuck in the provider, with a lock that later calls need.
const OVERDUE: Duration = Duration::from_secs(5);

pub struct Activity(Mutex<State>);

struct State {
    under_way: usize,
    /// The last reply, or the first call after a time with none.
    silent_since: Instant,
    has_failed: bool,
    /// How many calls their callers have ever dropped. The provider goes on with each until it answers.
    dropped: usize,
}

/// Counts as under way until it is dropped.
pub struct Call<'a> {
    activity: &'a Activity,
    started: Instant,
    is_answered: bool,
}

impl Default for Activity {
    fn default() -> Self {
        Self(Mutex::new(State { under_way: 0, silent_since: Instant::now(), has_failed: false, dropped: 0 }))
    }
}

impl Activity {
    pub fn begin(&self) -> Call<'_> {
        let (mut state, started) = (self.0.lock(), Instant::now());
        if state.under_way == 0 {
            state.silent_since = started;
        }
        state.under_way += 1;
        Call { activity: self, started, is_answered: false }
    }

    /// Whether the provider may be working on more than one call, if it has answered this many of the dropped ones.
    pub fn is_shared(&self, late_answers: usize) -> bool {
        let state = self.0.lock();
        state.under_way > 1 || state.dropped > late_answers
    }

    /// How long it has had calls and answered none.
    pub fn silence(&self) -> Duration {
        let state = self.0.lock();
        if state.under_way == 0 { Duration::ZERO } else { state.silent_since.elapsed() }
    }

    pub fn note_failure(&self) {
        self.0.lock().has_failed = true;
    }

    pub fn has_failed(&self) -> bool {
        self.0.lock().has_failed
    }
}

impl Call<'_> {
    /// Returns how long the answer took.
    pub fn answered(&mut self) -> Duration {
        self.is_answered = true;
        self.activity.0.lock().silent_since = Instant::now();
        self.started.elapsed()
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let mut state = self.activity.0.lock();
        state.under_way -= 1;
        state.dropped += usize::from(!self.is_answered);
        state.has_failed |= !self.is_answered && self.started.elapsed() >= OVERDUE;
    }
}
