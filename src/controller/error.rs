//! Why a task could not finish.

use crate::{cluster::ApiError, manifest::ObjectRef, sidecar, store::secrets};

/// No variant quotes an object's contents.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Api(#[from] ApiError),
    #[error("{0}")]
    Bridge(#[from] sidecar::ClientError),
    #[error("{0}")]
    UnreadableRecord(secrets::Unreadable),
    #[error("{0} is taking the remote object over, and has yet to store its record")]
    HandOverPending(ObjectRef),
    #[error("the reconciliation does not come to an end")]
    Endless,
}

impl From<secrets::Error> for Error {
    fn from(error: secrets::Error) -> Self {
        match error {
            secrets::Error::Api(error) => Self::Api(error),
            secrets::Error::Unreadable(why) => Self::UnreadableRecord(why),
        }
    }
}
