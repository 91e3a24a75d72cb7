//! Ctrl-C and SIGTERM. Each one is firmer than the last, and none skips saving a result.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

use super::progress::Progress;
use crate::{engine::Engine, runner::Cancellation};

pub fn watch(engine: Engine, progress: Progress) -> io::Result<Cancellation> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // A handler stays for good, so a closed terminal no longer kills an apply.
    drop(signal(SignalKind::hangup())?);
    let stop = Cancellation::default();
    let Cancellation { asked, insisted } = stop.clone();
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        next().await;
        progress.say("\nStopping: running changes will finish and be saved. Interrupt again to cancel them.");
        asked.cancel();
        next().await;
        progress.say("\nAsking the providers to cancel. Interrupt again to end them, which may lose what they made.");
        insisted.cancel();
        tokio::join!(engine.interrupt(), async {
            next().await;
            engine.shutdown().await;
        });
    });
    Ok(stop)
}
