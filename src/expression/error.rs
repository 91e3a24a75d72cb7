//! Why an expression has no value.

use std::fmt;

use crate::schema::names::nearest;

const MAX_QUOTED_CHARS: usize = 60;
const MAX_CANDIDATES: usize = 200;

/// Holds nothing that is or derives from a secret, so it is safe to show.
#[derive(Clone, Debug, thiserror::Error)]
pub struct ExpressionError {
    /// Made of fixed words and the expression's own text.
    message: String,
    /// The same with values quoted.
    detailed: Option<String>,
    /// A name that was not found, then those that exist. Only an error that is shown compares them.
    names: Vec<String>,
    /// A secret decided the failure, so what `try` and `can` make of it is secret too.
    pub(super) secret: bool,
    /// A limit was passed, which nothing may catch.
    fatal: bool,
}

impl fmt::Display for ExpressionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hint = self.names.split_first().map(|(given, known)| suggestion(given, known.iter().map(String::as_str)));
        write!(f, "{}{}", self.detailed.as_ref().unwrap_or(&self.message), hint.unwrap_or_default())
    }
}

impl ExpressionError {
    /// The message must quote no value: that is for [`Self::detailed`].
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), detailed: None, names: Vec::new(), secret: false, fatal: false }
    }

    pub fn limit(message: String) -> Self {
        Self { fatal: true, ..Self::new(message) }
    }

    /// Gives a wording that is used unless a secret turns out to be involved.
    pub fn detailed(self, detailed: String) -> Self {
        Self { detailed: (!self.secret).then_some(detailed), ..self }
    }

    /// Ends the message with the text at fault, unless a secret turns out to be involved.
    pub fn quoting(self, text: &str) -> Self {
        let detailed = format!("{}: {}", self.message, quoted(text));
        self.detailed(detailed)
    }

    /// Suggests one of the names that exist, unless a secret turns out to be involved.
    pub fn suggesting<'a>(self, given: &str, known: impl Iterator<Item = &'a String>) -> Self {
        let known = known.take(MAX_CANDIDATES).filter(|name| name.len() <= MAX_QUOTED_CHARS).cloned();
        let secret = self.secret;
        Self { names: std::iter::once(given.to_owned()).chain(known).collect(), ..self }.secret_if(secret)
    }

    pub fn secret_if(self, secret: bool) -> Self {
        if secret { Self { detailed: None, names: Vec::new(), secret, ..self } } else { self }
    }

    /// Whether `try` may recover from it.
    pub fn is_catchable(&self) -> bool {
        !self.fatal
    }

    pub fn is_secret(&self) -> bool {
        self.secret
    }

    /// Says where the failure was.
    pub fn within(self, place: impl fmt::Display) -> Self {
        let placed = |text| format!("{place}: {text}");
        Self { message: placed(self.message), detailed: self.detailed.map(placed), ..self }
    }
}

/// Sets apart a failure that an expression may recover from. The outer error is one that it may not.
pub fn caught<T>(result: super::Result<T>) -> super::Result<super::Result<T>> {
    match result {
        Err(error) if error.fatal => Err(error),
        other => Ok(other),
    }
}

pub fn fail<T>(message: impl Into<String>) -> super::Result<T> {
    Err(ExpressionError::new(message))
}

pub fn no_common_type() -> ExpressionError {
    ExpressionError::new("the values have no common type")
}

pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// The end of a message about a name that does not exist.
pub fn suggestion<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let comparable = Some(given).filter(|given| given.len() <= MAX_QUOTED_CHARS);
    let found = comparable.and_then(|given| nearest(given, candidates));
    found.map(|name| format!("; did you mean {}?", name.escape_debug())).unwrap_or_default()
}
