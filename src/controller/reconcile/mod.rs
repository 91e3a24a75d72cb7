//! What each kind of task does.

mod audit;
pub mod config;
pub mod handover;
pub mod in_use;
pub mod inputs;
pub mod inquiry;
pub mod instance;
pub mod module;
pub mod moves;
pub mod persist;
pub mod provider;
pub mod readers;
pub mod report;
pub mod resource;
pub mod secret;
pub mod sharing;
pub mod slow;
