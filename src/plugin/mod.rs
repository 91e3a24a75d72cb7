//! Runs unmodified provider binaries and speaks plugin protocols 5 and 6 to them.
//!
//! The engine knows only the traits of `provider`. [`Plugins`] implements them with a [`Host`], which keeps a `pool` of
//! warm `process`es and speaks the `protocol` to them. Nothing here logs what a provider prints or returns: it may hold
//! secrets.

pub mod built_in;
pub mod client;
pub mod host;
pub mod plugins;
pub mod pool;
pub mod process;
pub mod protocol;
pub mod provider;

pub use crate::plugin::protocol::schemas::Schemas;
pub use host::{Configuration, Host, Setup};
pub use plugins::Plugins;
pub use pool::borrower::{Borrower, RatePriority, Reservation};
pub use pool::{PoolLimits, Purpose};
pub use process::environment::Environment;
pub use provider::{Lease, Providers};

pub use crate::schema::Diagnostic;
use crate::{
    install::Binary,
    status::Message,
    value::{Path, Value},
};

/// Its texts may quote secrets.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PluginError {
    /// The provider refused its configuration.
    #[error("{}", self.message())]
    Rejected(Vec<Diagnostic>),
    /// The provider could not start, or the call certainly never reached it.
    #[error("{0}")]
    Unavailable(Message),
    /// The call may have run, but no reply came.
    #[error("{0}")]
    Lost(Message),
    /// The call ran, but its reply cannot be decoded.
    #[error("{0}")]
    BadReply(Message),
}

impl PluginError {
    fn shutting_down() -> Self {
        Self::Unavailable("tfbridge is shutting down".to_owned().into())
    }

    pub fn message(&self) -> Message {
        match self {
            Self::Rejected(said) => Message::quoting("the provider rejected its configuration: ", errors(said)),
            Self::Unavailable(message) | Self::Lost(message) | Self::BadReply(message) => message.clone(),
        }
    }

    fn preempted(binary: &Binary) -> Self {
        Self::Unavailable(format!(
            "provider {binary} did not answer with this provider config, and had to make room for others in a full pool"
        ).into())
    }
}

fn errors(diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().filter(|it| it.is_error).map(Diagnostic::to_string).collect::<Vec<_>>().join("; ")
}

/// With errors among the diagnostics, the value may be null.
#[derive(Clone)]
pub struct Reply<T> {
    pub value: T,
    pub diagnostics: Vec<Diagnostic>,
}

impl<T> Reply<T> {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|it| it.is_error)
    }
}

/// All that a provider knows of one remote object.
#[derive(Clone, Default)]
pub struct ResourceState {
    pub state: Value,
    pub private: Vec<u8>,
    /// Null if there is none.
    pub identity: Value,
}

#[derive(Clone, Default)]
pub struct Planned {
    pub instance: ResourceState,
    /// As the provider gave them, so also paths whose value does not change.
    pub requires_replace: Vec<Path>,
    /// Whether the provider asks to be excused from the consistency checks.
    pub legacy: bool,
}

#[derive(Clone, Default)]
pub struct Applied {
    pub instance: ResourceState,
    pub legacy: bool,
}

/// An object as it was stored for another resource type, perhaps by another provider.
pub struct ForeignState<'a> {
    /// With its host and namespace.
    pub provider: &'a str,
    pub type_name: &'a str,
    pub schema_version: i64,
    pub state_json: &'a [u8],
    pub private: Vec<u8>,
    /// The version of its schema, and JSON.
    pub identity: Option<(i64, &'a [u8])>,
}

/// What it takes to keep an ephemeral resource open, and to close it. Only the process that opened it can.
#[derive(Clone, Default)]
pub struct Tenure {
    pub private: Option<Vec<u8>>,
    /// In seconds since the Unix epoch.
    pub renew_at: Option<i64>,
}
