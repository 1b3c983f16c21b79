//! The CPUs that the calling thread may run on. The masks here have any length, where `cpu_set_t` ends at 1,024 CPUs.

#![allow(unsafe_code)]

use std::ffi::c_ulong;
use std::io;

const WORD_BITS: usize = c_ulong::BITS as usize;
/// Well above the 8,192 that Linux can be built for.
const MOST_CPUS: usize = 1 << 16;

pub(super) fn allowed_cpus() -> io::Result<Vec<usize>> {
    read_mask(|mask| {
        // SAFETY: the call writes at most the given number of bytes.
        check(unsafe { libc::sched_getaffinity(0, size_of_val(mask), mask.as_mut_ptr().cast()) })
    })
}

pub(super) fn allow_only(cpus: &[usize]) -> io::Result<()> {
    set_mask(&mask_of(cpus))
}

/// Runs `look` while the calling thread may use every CPU of its cpuset, to which the kernel cuts any mask.
pub(super) fn unpinned<T>(look: impl FnOnce() -> T) -> T {
    let Ok(pinned) = allowed_cpus() else { return look() };
    let widened = set_mask(&[c_ulong::MAX; MOST_CPUS / WORD_BITS]);
    let seen = look();
    if let Err(error) = widened.and_then(|()| allow_only(&pinned)) {
        tracing::warn!(%error, "cannot change this thread's CPUs");
    }
    seen
}

fn set_mask(mask: &[c_ulong]) -> io::Result<()> {
    // SAFETY: the call reads at most the given number of bytes.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(mask), mask.as_ptr().cast()) })
}

/// The kernel refuses a mask that is shorter than its own with `EINVAL`, so this tries ever longer ones.
fn read_mask(fill: impl Fn(&mut [c_ulong]) -> io::Result<()>) -> io::Result<Vec<usize>> {
    let mut bits = libc::CPU_SETSIZE as usize;
    loop {
        let mut mask = vec![0; bits / WORD_BITS];
        match fill(&mut mask) {
            Ok(()) => {
                return Ok((0..bits)
                    .filter(|cpu| mask[cpu / WORD_BITS] >> (cpu % WORD_BITS) & 1 == 1)
                    .collect());
            }
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) && bits < MOST_CPUS => bits *= 2,
            Err(error) => return Err(error),
        }
    }
}

fn mask_of(cpus: &[usize]) -> Vec<c_ulong> {
    let mut mask = vec![0; cpus.iter().max().map_or(0, |last| last / WORD_BITS + 1)];
    for cpu in cpus {
        mask[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS);
    }
    mask
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_may_have_over_1024_cpus() {
        let cpus = [0, 63, 64, 1023, 1024, 5000];
        let kernel = mask_of(&cpus);
        let read = read_mask(|mask| {
            let room = mask.get_mut(..kernel.len()).ok_or(io::Error::from_raw_os_error(libc::EINVAL))?;
            room.copy_from_slice(&kernel);
            Ok(())
        });
        assert_eq!(read.unwrap(), cpus);
    }

    #[test]
    fn a_thread_gets_the_cpus_that_it_asks_for_and_can_still_count_the_others() {
        let bind = || {
            let all = allowed_cpus().unwrap();
            let last = *all.last().unwrap();
            allow_only(&[last]).unwrap();
            assert!(unpinned(allowed_cpus).unwrap().len() >= all.len());
            assert_eq!(allowed_cpus().unwrap(), [last]);
        };
        std::thread::spawn(bind).join().unwrap();
    }
}
