//! The local runner: manifests come from files, records live in a folder, and a person is asked.

mod command;
mod excerpt;
pub mod import;
pub mod load;
pub mod markdown;
pub mod moving;
mod outputs;
pub mod progress;
mod protection;
pub mod remote;
pub mod render;
pub mod run;
mod serials;
pub mod signals;
pub mod stack;
pub mod state;
pub mod store;
pub mod terminal;
mod verdict;

pub use command::{DEFAULT_STATE, Job, Task, execute, report_mistakes};
