//! What a person sees: text for terminals and pull requests, progress, and signals.

pub mod errors;
pub mod excerpt;
pub mod markdown;
pub mod progress;
pub mod render;
pub mod signals;
pub mod terminal;
