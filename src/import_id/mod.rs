//! Import IDs: what a provider's refusal means, which formats it states, and how an ID is built.

mod arguments;
pub mod build;
mod fill;
mod format;
mod matching;
mod refusal;
mod sources;
mod stated;
mod table;

use std::sync::LazyLock;

pub use arguments::{arguments, arguments_of_id};
pub use format::{Format, has_empty_part};
pub use refusal::{Probe, Refusal, classify, probes};
use regex::Regex;
pub use sources::{Sources, fields_path};
pub use table::Table;

/// A pattern of this module, compiled on first use.
type Pattern = LazyLock<Regex>;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("patterns are constants that the tests compile")
}
