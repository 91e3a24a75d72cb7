//! Why a task could not finish.

use crate::{cluster::ApiError, sidecar, store::secrets};

/// No variant quotes an object's contents.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Api(#[from] ApiError),
    #[error("{0}")]
    Bridge(#[from] sidecar::ClientError),
    #[error("{0}")]
    UnreadableRecord(secrets::Unreadable),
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
