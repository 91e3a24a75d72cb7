//! Takes every way of reaching a server from a thread, and so from the programs that it starts.
//!
//! A seccomp filter does this where a network namespace could not: it needs no privilege, works in a
//! container, and also covers servers on unix sockets, such as Docker's. A provider only has to listen.

use std::sync::LazyLock;

/// Whether providers can be sealed on this machine. The error is a clause that says why not.
pub fn availability() -> Result<(), String> {
    static TRIAL: LazyLock<Result<(), String>> = LazyLock::new(|| {
        let thread = std::thread::Builder::new().spawn(this_thread).map_err(|error| error.to_string())?;
        thread.join().unwrap_or_else(|_| Err("the trial of a seccomp filter failed".to_owned()))
    });
    TRIAL.clone()
}

/// Cannot be undone.
#[cfg(target_os = "linux")]
pub fn this_thread() -> Result<(), String> {
    let applied = filter().map_err(seccompiler::Error::from).and_then(|filter| seccompiler::apply_filter(&filter));
    applied.map_err(|error| format!("this system refuses a seccomp filter ({error})"))?;
    // An emulator may accept a filter and not enforce it.
    match std::net::UdpSocket::bind("127.0.0.1:0") {
        Err(error) if error.raw_os_error() == Some(libc::ENETUNREACH) => Ok(()),
        _ => Err("this system does not enforce a seccomp filter".to_owned()),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn this_thread() -> Result<(), String> {
    Err("that needs Linux".to_owned())
}

#[cfg(target_os = "linux")]
fn filter() -> Result<seccompiler::BpfProgram, seccompiler::BackendError> {
    use seccompiler::{
        SeccompAction, SeccompCmpArgLen::Dword, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };
    /// The bits of a socket's type that are not flags.
    const TYPE_MASK: u64 = 0xf;
    let when = |index, test, value: i32| {
        SeccompRule::new(vec![SeccompCondition::new(index, Dword, test, value.unsigned_abs().into())?])
    };
    // Datagrams are sent without a connection.
    let sockets =
        vec![when(0, SeccompCmpOp::Ne, libc::AF_UNIX)?, when(1, SeccompCmpOp::MaskedEq(TYPE_MASK), libc::SOCK_DGRAM)?];
    // An io_uring opens and connects sockets without these calls.
    let refused = [(libc::SYS_socket, sockets), (libc::SYS_connect, vec![]), (libc::SYS_io_uring_setup, vec![])];
    let refusal = SeccompAction::Errno(libc::ENETUNREACH.unsigned_abs());
    SeccompFilter::new(refused.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
