//! Prints the errors in a run's files.

use std::process::ExitCode;

use super::{excerpt, terminal};
use crate::source::Mistake;

/// A longer list would hide the rest of the output.
pub const MAX_LISTED: usize = 20;

pub fn report_mistakes(mistakes: &[Mistake]) -> ExitCode {
    for mistake in mistakes.iter().take(MAX_LISTED) {
        terminal::error(&mistake.to_string());
        excerpt::of_mistake(mistake).inspect(|excerpt| terminal::tell(&format!("{excerpt}\n")));
    }
    if mistakes.len() > MAX_LISTED {
        terminal::error(&format!("and {} more", mistakes.len() - MAX_LISTED));
    }
    ExitCode::FAILURE
}
