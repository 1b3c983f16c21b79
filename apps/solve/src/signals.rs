//! Remembering SIGINT and SIGTERM. A job hears them only while it runs, and a solver runs several.

use std::sync::Once;
use std::sync::atomic::{AtomicU8, Ordering};
use std::{io, thread};

use tokio::signal::unix::{SignalKind, signal};

use crate::{Error, Result};

/// The signal that has come, or 0.
static RECEIVED: AtomicU8 = AtomicU8::new(0);

/// Takes over both signals for the rest of this process's life. If that fails, they end it as before.
pub(crate) fn listen() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| drop(start()));
}

fn start() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = runtime.block_on(async { signal(kind) })?;
        runtime.spawn(async move {
            signals.recv().await;
            RECEIVED.store(kind.as_raw_value() as u8, Ordering::Relaxed);
        });
    }
    thread::Builder::new()
        .name("signals".to_owned())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .map(drop)
}

pub(crate) fn check() -> Result<()> {
    match RECEIVED.load(Ordering::Relaxed) {
        0 => Ok(()),
        signal => Err(Error::Interrupted { signal }),
    }
}
