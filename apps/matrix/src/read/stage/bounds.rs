//! Bounds on what packed input may unpack to, and on the room that its copy may take.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;

use tierlink::topology::text::rounded_size;

/// What any input may unpack to. xz shrinks a dense matrix that is mostly zeros several thousand times.
const FREE_BYTES: u64 = 1 << 30;
/// And this many more for each byte of input. Deflate cannot pass 1,032, so one layer of it always fits.
const MAX_RATIO: u64 = 1100;

/// The bytes that have been read from the input, and that all its layers have been unpacked to.
#[derive(Default)]
pub(super) struct Budget {
    packed: Cell<u64>,
    unpacked: Cell<u64>,
}

impl Budget {
    pub fn packed(&self, input: impl Read) -> impl Read {
        Watched::new(input, |read| {
            self.packed.set(self.packed.get() + read? as u64);
            Ok(())
        })
    }

    /// Counts what `decoder` yields, and names the `method` in its errors.
    pub fn unpacked(&self, method: &'static str, decoder: impl Read) -> impl Read {
        Watched::new(decoder, move |read| {
            let len = read
                .map_err(|error| io::Error::new(error.kind(), format!("cannot unpack {method}: {error}")))?;
            self.unpacked.set(self.unpacked.get() + len as u64);
            if self.unpacked.get() > FREE_BYTES + MAX_RATIO.saturating_mul(self.packed.get()) {
                return Err(io::Error::other(format!(
                    "it unpacks to more than the limit of {} GiB plus {MAX_RATIO} times its size; if that is right, \
                     unpack it first",
                    FREE_BYTES >> 30
                )));
            }
            Ok(())
        })
    }
}

/// A reader that shows the outcome of each read to a function, which may turn it into an error.
pub(super) struct Watched<R, F> {
    inner: R,
    watch: F,
}

impl<R: Read, F: FnMut(io::Result<usize>) -> io::Result<()>> Watched<R, F> {
    pub fn new(inner: R, watch: F) -> Self {
        Self { inner, watch }
    }
}

impl<R: Read, F: FnMut(io::Result<usize>) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer);
        let len = *read.as_ref().unwrap_or(&0);
        (self.watch)(read).map(|()| len)
    }
}

/// A temporary file without a name, which leaves other programs a tenth of the space that was free.
pub(super) struct Spool {
    out: BufWriter<File>,
    len: u64,
    room: u64,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        let file = tempfile::tempfile().map_err(|error| unwritable(error.kind()))?;
        let disk = rustix::fs::fstatvfs(&file)?;
        // A file system without a limit, such as ramfs, states no size.
        let room =
            if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) / 10 * 9 };
        Ok(Self { out: BufWriter::with_capacity(1 << 16, file), len: 0, room })
    }

    /// A file with all of `input`.
    pub fn of(input: &mut dyn Read) -> io::Result<File> {
        let mut spool = Self::new()?;
        io::copy(input, &mut spool)?;
        spool.file()
    }

    /// Replaces the first bytes, where room was left for a header.
    pub fn overwrite_start(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file()?.write_all_at(bytes, 0).map_err(unwritable)
    }

    /// The file with all that has been written so far.
    pub fn file(&mut self) -> io::Result<File> {
        self.flush()?;
        self.out.get_ref().try_clone()
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.len += bytes.len() as u64;
        if self.len > self.room {
            let room = rounded_size(self.room);
            return Err(unwritable(format_args!(
                "it needs more than {room}, which is 90% of the free space"
            )));
        }
        self.out.write_all(bytes).map(|()| bytes.len()).map_err(unwritable)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(unwritable)
    }
}

fn unwritable(cause: impl std::fmt::Display) -> io::Error {
    let folder = tempfile::env::temp_dir();
    io::Error::other(format!("cannot copy it to {}: {cause}; set TMPDIR to another folder", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpacking_stops_at_a_limit_that_grows_with_the_input() {
        let budget = Budget::default();
        budget.unpacked.set(FREE_BYTES);
        io::copy(&mut budget.packed(&[0; 10][..]), &mut io::sink()).unwrap();
        let unpack = |len| io::copy(&mut budget.unpacked("xz", io::repeat(0).take(len)), &mut io::sink());
        assert!(unpack(10 * MAX_RATIO).is_ok());
        assert!(unpack(1).unwrap_err().to_string().contains("more than the limit of 1 GiB"));
    }

    #[test]
    fn a_copy_stops_before_the_disk_is_full() {
        let mut spool = Spool { room: 1 << 20, ..Spool::new().unwrap() };
        let error = io::copy(&mut io::repeat(0), &mut spool).unwrap_err();
        assert!(error.to_string().contains("it needs more than 1.0 MiB"), "{error}");
    }
}
