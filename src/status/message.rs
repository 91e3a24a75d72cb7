//! A message of ours that may end in a provider's words.

use std::fmt;

use super::Secrets;

/// Only what is quoted can hold a secret. Scrubbing our own words would give one away, since anyone can look them up.
#[derive(Clone, Debug)]
pub struct Message {
    own: String,
    quoted: String,
}

impl Message {
    pub fn quoting(own: impl Into<String>, quoted: impl fmt::Display) -> Self {
        Self { own: own.into(), quoted: quoted.to_string() }
    }

    pub fn scrubbed(&self, secrets: &Secrets) -> String {
        format!("{}{}", self.own, secrets.scrub(&self.quoted))
    }
}

/// For text that holds nothing from a value, or from a provider that was given one.
impl From<String> for Message {
    fn from(own: String) -> Self {
        Self::quoting(own, "")
    }
}

/// May hold secrets.
impl fmt::Display for Message {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.own, self.quoted)
    }
}
