//! Terraform's language.
//!
//! [`lower`] reads a `module` from its `source`, gives its `variables` values and finds its `providers`. It then makes a
//! `draft` of each block, by `partial` evaluation of its `fields`, and writes the drafts as `manifests`.

pub mod config;
pub mod emit;
pub mod eval;
pub mod lower;

use std::collections::HashSet;

pub use crate::terraform::config::providers::Pin;
pub use crate::terraform::config::syntax::{check_all_read, is_configuration, is_named};
pub use crate::terraform::config::variables::{Assignment, Variables};
pub use lower::{Lowered, Output, Protected, lower, lower_pinned};

use crate::{schema::names, source::SourceError};

/// Every result, or else every mistake, each said once.
fn all<T, C: FromIterator<T>>(
    results: impl IntoIterator<Item = Result<T, SourceError>>,
) -> Result<C, Vec<SourceError>> {
    let (mut errors, mut seen) = (Vec::new(), HashSet::new());
    let kept = results.into_iter().filter_map(|result| result.map_err(|error| errors.push(error)).ok()).collect();
    errors.retain(|error| seen.insert(error.to_string()));
    if errors.is_empty() { Ok(kept) } else { Err(errors) }
}

/// The end of a message about a name that does not exist.
fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    names::nearest(given, known).map(|near| format!("; did you mean {near}?")).unwrap_or_default()
}
