//! Some kinds of write to a closed socket send their thread SIGPIPE, which Rust programs ignore but which kills a C
//! program. Where the signal is blocked, the write only fails.

#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

fn only_sigpipe() -> libc::sigset_t {
    let mut signals = MaybeUninit::uninit();
    // SAFETY: the first call initialises the set.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGPIPE);
        signals.assume_init()
    }
}

/// Blocks the signal in the calling thread. Returns whether it was blocked already.
pub(crate) fn block() -> bool {
    let mut before = only_sigpipe();
    // SAFETY: both sets are initialised, and the mask is this thread's own.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, &only_sigpipe(), &mut before);
        libc::sigismember(&before, libc::SIGPIPE) == 1
    }
}

/// Runs `write` on a thread that may be the program's, and discards the signal if that raises it.
pub(crate) fn suppressed(write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let was_blocked = block();
    let written = write();
    if written.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock) {
        // SAFETY: the set is initialised, and a time of zero makes the call return at once.
        unsafe { libc::sigtimedwait(&only_sigpipe(), null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) };
    }
    if !was_blocked {
        // SAFETY: as in `block`.
        unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &only_sigpipe(), null_mut()) };
    }
    written
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::Write;

    use super::*;

    /// Whether the signal is in one of the calling thread's sets, as `/proc` names them.
    pub fn is_in(set: &str) -> bool {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix(set)).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() & 1 << (libc::SIGPIPE - 1) != 0
    }

    #[test]
    fn the_signal_is_discarded_and_the_mask_is_left_as_it_was() {
        let check = || {
            for is_blocked in [false, true] {
                let (_, mut writer) = io::pipe().unwrap();
                let write = || {
                    // A child that another test is starting may hold the reading end for a moment.
                    let failed = std::iter::repeat_with(|| writer.write_all(b"x")).find(Result::is_err);
                    assert!(is_in("SigPnd:"));
                    failed.unwrap()
                };
                assert_eq!(suppressed(write).unwrap_err().kind(), io::ErrorKind::BrokenPipe);
                assert_eq!((is_in("SigPnd:"), is_in("SigBlk:")), (false, is_blocked));
                block();
            }
        };
        std::thread::spawn(check).join().unwrap();
    }
}
