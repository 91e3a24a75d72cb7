//! Terraform's language, as a pure function from files to manifests.
//!
//! `config` reads what the files declare, `eval` computes as much of each block as the files and the [`Facts`] decide,
//! and `emit` writes the result as manifests. A [`Loader`] reads the modules, and [`Configuration::expand`] takes them
//! through the rest. Both work in stages: they say what they lack, and the caller finds it and calls again. The machine
//! is seen only through an [`Environment`].

pub mod config;
pub mod emit;
mod environment;
pub mod eval;
mod expand;
mod facts;
mod interface;
mod load;
mod lowered;
mod portable;

use std::collections::HashSet;

pub use config::{
    providers::{BUILT_IN, Provider, ProviderSchemas, Wanted},
    syntax::{check_all_read, is_configuration, is_named},
    variables::{Assignment, Variables},
};
pub use environment::Environment;
pub use expand::Expansion;
pub use facts::{Call, Facts, InstanceFacts, Needs, Placement, Planned, Purpose, Read};
pub use load::{Configuration, Loader, WantedPackage};
pub use lowered::{Condition, Deferred, Fate, Formula, Lowered, Orphan, Output, Timing, violation};
pub use portable::Sight;

use crate::{schema::names, source::SourceError};

/// The parser and the evaluator recurse. Their limits on nesting keep them within this.
pub const STACK_BYTES: usize = 256 << 20;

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
