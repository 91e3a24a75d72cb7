//! One call to the API server, and how it can fail.

use std::time::Duration;

use kube::api::{DeleteParams, PatchParams, PostParams, Preconditions};
use serde::de::DeserializeOwned;

use crate::{manifest::FIELD_MANAGER, telemetry::causes};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub(super) code: u16,
    pub(super) message: String,
}

impl ApiError {
    pub fn unanswered(why: impl std::fmt::Display) -> Self {
        Self { code: 0, message: format!("the API server did not answer: {why}") }
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Whether the same call may succeed with nobody's help.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, 0 | 429 | 500..)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self { code: status.code, message: format!("the API server refused: {}", status.message) }
            }
            other => Self::unanswered(causes(&other)),
        }
    }
}

pub type Result<T> = std::result::Result<T, ApiError>;
pub type Built = std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Parses the reply here, because kube logs one that it cannot parse, and it may be a Secret.
pub async fn send<T: DeserializeOwned>(client: &kube::Client, request: Built) -> Result<T> {
    let reply = tokio::time::timeout(TIMEOUT, client.request_text(request.map_err(ApiError::unanswered)?)).await;
    serde_json::from_str(&reply.map_err(ApiError::unanswered)??)
        .map_err(|_| ApiError::unanswered("its reply cannot be parsed"))
}

pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ApiError { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

pub fn patch_params() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER)
}

pub fn delete_params(version: Option<&str>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { resource_version: version.map(str::to_owned), uid: None })
}
