//! How a run tells of its progress and hears that it should stop. The runner itself prints nothing.

use std::{convert::Infallible, time::Duration};

use tokio_util::sync::CancellationToken;

use crate::{engine::Done, manifest::ObjectRef, status::Action};

#[derive(Clone, Default)]
pub struct Cancellation {
    /// Start nothing new.
    pub asked: CancellationToken,
    /// Do not even finish a change that has several steps.
    pub insisted: CancellationToken,
}

pub enum Event {
    /// With the time that it took.
    Done(Done, Duration),
    /// The ID of a remote object that was not deleted.
    Untracked(String),
    /// Something that a person must act on before the run ends.
    Trouble(String),
    Warning(String),
}

#[derive(Clone, Copy)]
pub enum Activity {
    Reading,
    /// `Action::None` stands for the deletion of a replacement's old object.
    Changing(Action),
}

#[tonic::async_trait]
pub trait Reporter: Send + Sync {
    fn report(&self, id: &ObjectRef, event: Event);

    /// Shows that a call is under way, until the future is dropped.
    async fn attend(&self, id: &ObjectRef, activity: Activity) -> Infallible;
}

impl dyn Reporter {
    pub async fn during<T>(&self, id: &ObjectRef, activity: Activity, call: impl Future<Output = T>) -> T {
        tokio::select! {
            biased;
            never = self.attend(id, activity) => match never {},
            result = call => result,
        }
    }
}

/// For a run that nobody watches.
pub struct Silent;

#[tonic::async_trait]
impl Reporter for Silent {
    fn report(&self, _: &ObjectRef, _: Event) {}

    async fn attend(&self, _: &ObjectRef, _: Activity) -> Infallible {
        std::future::pending().await
    }
}
