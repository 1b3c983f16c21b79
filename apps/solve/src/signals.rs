//! Remembering SIGINT and SIGTERM. A job hears them only while it runs, and a solver runs several.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{Error, Result};

/// The signal that has come, or 0.
static RECEIVED: OnceLock<Arc<AtomicUsize>> = OnceLock::new();

/// Takes over both signals for the rest of this process's life. If that fails, they end it as before.
pub(crate) fn listen() {
    RECEIVED.get_or_init(|| {
        let received = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            let _ = signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize);
        }
        received
    });
}

pub(crate) fn check() -> Result<()> {
    match RECEIVED.get().map_or(0, |received| received.load(Ordering::Relaxed)) {
        0 => Ok(()),
        signal => Err(Error::Interrupted { signal: signal as u8 }),
    }
}
