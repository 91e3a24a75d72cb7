//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Providers inherit the limit, and some programs close every descriptor up to it. A container may allow a billion.
const ENOUGH: u64 = 1 << 20;
/// The most that macOS accepts, whatever its hard limit says.
const OPEN_MAX: u64 = 10_240;

/// Each watch is a connection and each provider has pipes, so the usual soft limit of 1,024 is soon reached.
///
/// If it cannot be raised, the error of whatever runs into it says so.
pub fn raise_limit() {
    let Rlimit { current: Some(soft), maximum } = getrlimit(Resource::Nofile) else { return };
    let wanted = [ENOUGH, OPEN_MAX].map(|limit| limit.min(maximum.unwrap_or(limit)));
    for limit in wanted.into_iter().filter(|limit| *limit > soft) {
        if setrlimit(Resource::Nofile, Rlimit { current: Some(limit), maximum }).is_ok() {
            return;
        }
    }
}
