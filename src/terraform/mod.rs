//! Terraform's language, as a pure function from files to manifests.
//!
//! `config` reads what the files declare, `eval` computes as much of each block as the files alone decide, and `emit`
//! writes the result as manifests. [`Configuration`] takes a module through all three. The machine is seen only
//! through an [`Environment`], and providers only through the schemas that the caller supplies.

pub mod config;
pub mod emit;
mod environment;
pub mod eval;
mod lower;

use std::collections::HashSet;

pub use config::{
    providers::{Provider, ProviderSchemas, Wanted},
    syntax::{check_all_read, is_configuration, is_named},
    variables::{Assignment, Variables},
};
pub use environment::Environment;
pub use lower::{Configuration, Lowered, Output, Protected};

use crate::{schema::names, source::SourceError};

/// Every result, or else every error, each said once.
fn all<T, C: FromIterator<T>>(
    results: impl IntoIterator<Item = Result<T, SourceError>>,
) -> Result<C, Vec<SourceError>> {
    let (mut kept, mut errors, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for result in results {
        match result {
            Ok(value) => kept.push(value),
            Err(error) => {
                if seen.insert(error.to_string()) {
                    errors.push(error);
                }
            }
        }
    }
    if errors.is_empty() { Ok(C::from_iter(kept)) } else { Err(errors) }
}

/// The end of a message about a name that does not exist.
fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    names::nearest(given, known).map(|near| format!("; did you mean {near}?")).unwrap_or_default()
}
