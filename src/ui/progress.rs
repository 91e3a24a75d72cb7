//! What is going on, on standard error: live lines on a terminal, plain ones elsewhere.

use std::{
    convert::Infallible,
    fmt, future,
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::terminal::{self, harmless};
use crate::{
    engine::Done,
    manifest::ObjectRef,
    runner::reporter::{Activity, Event, Reporter},
    status::Action,
};

const REMINDER: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Progress {
    bars: MultiProgress,
    prefix: String,
}

impl Progress {
    /// For one of several runs that share the terminal.
    pub fn labelled(&self, label: &str) -> Self {
        Self { bars: self.bars.clone(), prefix: format!("[{}] ", label.replace('\n', " ")) }
    }

    pub fn say(&self, line: &str) {
        self.bars.suspend(|| terminal::tell(&harmless(&format!("{}{line}\n", self.prefix))));
    }

    /// Shows that `work` goes on, for as long as it does.
    pub async fn during<T>(&self, doing: &str, work: impl Future<Output = T>) -> T {
        if self.bars.is_hidden() {
            self.say(&format!("{doing}..."));
            return self.reminding(doing, work).await;
        }
        let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
        let bar = self.bars.add(ProgressBar::new_spinner().with_message(harmless(&format!("{}{doing}", self.prefix))));
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(120));
        // A bar clears itself when it is dropped, so also if `work` is.
        work.await
    }

    /// Shows how many of `total` steps `work` has counted.
    pub async fn counting<T>(&self, doing: &str, total: usize, work: impl AsyncFnOnce(&ProgressBar) -> T) -> T {
        let bar = self.bars.add(ProgressBar::new(total as u64).with_message(harmless(doing)));
        let style = ProgressStyle::with_template("{bar:24} {msg}: {pos} of {len} ({elapsed})");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let result = if self.bars.is_hidden() {
            self.say(&format!("{doing}..."));
            self.reminding(fmt::from_fn(|out| write!(out, "{doing}: {} of {total}", bar.position())), work(&bar)).await
        } else {
            bar.enable_steady_tick(Duration::from_millis(120));
            work(&bar).await
        };
        bar.finish_and_clear();
        self.bars.remove(&bar);
        result
    }

    /// Silent unless `work` takes long.
    pub fn reminding<T>(&self, doing: impl fmt::Display, work: impl Future<Output = T>) -> impl Future<Output = T> {
        // Such work has a large future, which an `async fn` would copy into each of its callers' own.
        let mut work = Box::pin(work);
        async move {
            let started = Instant::now();
            loop {
                match tokio::time::timeout(REMINDER, &mut work).await {
                    Ok(result) => return result,
                    Err(_) => self.say(&format!("{doing}... {}s so far", started.elapsed().as_secs())),
                }
            }
        }
    }
}

#[tonic::async_trait]
impl Reporter for Progress {
    fn report(&self, id: &ObjectRef, event: Event) {
        match event {
            Event::Done(done, took) => self.say(&format!("{id}: {} ({:.1}s)", past(done), took.as_secs_f32())),
            Event::Untracked(remote) => {
                self.say(&format!("{id}: the remote object {remote:?} is no longer tracked, and was not deleted"))
            }
            Event::Trouble(message) => self.say(&format!("{id}: {message}")),
            Event::Warning(message) => terminal::warn(&format!("{id}: {message}")),
        }
    }

    async fn attend(&self, id: &ObjectRef, activity: Activity) -> Infallible {
        let doing = match activity {
            Activity::Reading => return self.reminding(format!("{id}: reading"), future::pending()).await,
            Activity::Changing(Action::Create) => "creating",
            Activity::Changing(Action::Update) => "updating",
            Activity::Changing(Action::Replace) => "replacing",
            Activity::Changing(Action::Delete) => "deleting",
            Activity::Changing(Action::None) => "deleting the old object",
        };
        self.during(&format!("{id}: {doing}"), future::pending()).await
    }
}

fn past(done: Done) -> &'static str {
    match done {
        Done::Imported => "imported",
        Done::Created => "created",
        Done::Updated => "updated",
        Done::Deleted => "deleted",
        Done::DeletedOld => "deleted the old object",
        Done::Abandoned => "forgotten, and the remote object left alone",
        Done::HandedOver => "handed over",
    }
}
