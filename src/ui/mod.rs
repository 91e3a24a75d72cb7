//! What a person sees and sends: text for terminals and pull requests, progress, and signals.
//!
//! The drivers return data, and `compat` and `cli` show it through this layer. `render` and `markdown` make text of
//! statuses, `errors` prints what is wrong with the files, and `excerpt` adds the line at fault without its secrets.
//! Text from users and providers could hold control characters, so it passes through [`terminal::harmless`].

pub mod errors;
pub mod excerpt;
pub mod findings;
pub mod history;
pub mod markdown;
pub mod progress;
pub mod render;
pub mod signals;
pub mod terminal;
pub mod tree;
