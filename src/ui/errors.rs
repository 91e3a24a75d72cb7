//! Prints the errors in a run's files.

use std::process::ExitCode;

use super::{excerpt, terminal};
use crate::source::SourceError;

/// A longer list would hide the rest of the output.
pub const MAX_LISTED: usize = 20;

pub fn report_errors(errors: &[SourceError]) -> ExitCode {
    for error in errors.iter().take(MAX_LISTED) {
        terminal::error(&error.to_string());
        excerpt::of_error(error).inspect(|excerpt| terminal::tell(&format!("{excerpt}\n")));
    }
    if errors.len() > MAX_LISTED {
        terminal::error(&format!("and {} more", errors.len() - MAX_LISTED));
    }
    ExitCode::FAILURE
}
