//! A job's standard output and error, in the order in which they came, within a bound.
//!
//! The log is the files `output.0`, `output.1` and so on. Each holds records: a byte for the stream, a length of four bytes
//! in little-endian order, and that many bytes. The first file and the latest ones are kept, since the start of a run says
//! what it is, and the end how it went.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// With [`KEPT_SEGMENTS`], this keeps 256 MiB. That is a month of a line a second, and little beside a
/// usual quota.
pub(crate) const SEGMENT_BYTES: u64 = 16 << 20;
const KEPT_SEGMENTS: u64 = 16;
const HEADER_BYTES: usize = 5;
pub(crate) const MOST_RECORD_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdout = 1,
    Stderr = 2,
}

fn path_of(folder: &Path, segment: u64) -> PathBuf {
    folder.join(format!("output.{segment}"))
}

pub(crate) struct Writer {
    folder: PathBuf,
    segment_bytes: u64,
    segment: u64,
    file: File,
    written: u64,
}

impl Writer {
    pub fn create(folder: &Path, segment_bytes: u64) -> io::Result<Self> {
        let file = File::create(path_of(folder, 0))?;
        Ok(Self { folder: folder.to_owned(), segment_bytes, segment: 0, file, written: 0 })
    }

    /// After an error the log is as it was.
    pub fn append(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let record = [&[stream as u8][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat();
        if self.written > 0 && self.written + record.len() as u64 > self.segment_bytes {
            self.file = File::create(path_of(&self.folder, self.segment + 1))?;
            (self.segment, self.written) = (self.segment + 1, 0);
            if self.segment >= KEPT_SEGMENTS {
                fs::remove_file(path_of(&self.folder, self.segment + 1 - KEPT_SEGMENTS))?;
            }
        }
        self.file
            .write_all_at(&record, self.written)
            .inspect_err(|_| drop(self.file.set_len(self.written)))?;
        self.written += record.len() as u64;
        Ok(())
    }
}

/// Reads a log while it is written.
pub(crate) struct Reader {
    folder: PathBuf,
    /// The segment that is open, and how much of it has been read.
    open: Option<(u64, File, u64)>,
}

impl Reader {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), open: None }
    }

    /// Writes out all that is new.
    pub fn copy_to(&mut self, stdout: &mut impl Write, stderr: &mut impl Write) -> io::Result<()> {
        loop {
            // Looked for first: once a later segment exists, the open one is whole.
            let next = self.next_segment()?;
            while let Some((stream, bytes)) = self.next_record()? {
                let out: &mut dyn Write = if stream == Stream::Stdout as u8 { stdout } else { stderr };
                out.write_all(&bytes).and_then(|()| out.flush())?;
            }
            let Some((segment, file)) = next else { return Ok(()) };
            let dropped = segment - self.open.as_ref().map_or(0, |(read, ..)| read + 1);
            if dropped > 0 {
                let (dropped, kept) =
                    ((dropped * SEGMENT_BYTES) >> 20, (KEPT_SEGMENTS * SEGMENT_BYTES) >> 20);
                writeln!(
                    stderr,
                    "\nwarning: {dropped} MiB of output are missing here, since only {kept} MiB are kept"
                )?;
            }
            self.open = Some((segment, file, 0));
        }
    }

    fn next_segment(&self) -> io::Result<Option<(u64, File)>> {
        let mut later: Vec<u64> = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            later.extend(
                entry?
                    .file_name()
                    .to_str()
                    .and_then(|name| name.strip_prefix("output.")?.parse::<u64>().ok()),
            );
        }
        later.retain(|segment| self.open.as_ref().is_none_or(|(open, ..)| segment > open));
        later.sort_unstable();
        // The oldest may have been removed since it was listed.
        Ok(later
            .into_iter()
            .find_map(|segment| Some((segment, File::open(path_of(&self.folder, segment)).ok()?))))
    }

    /// `None` unless a whole one is there.
    fn next_record(&mut self) -> io::Result<Option<(u8, Vec<u8>)>> {
        let Some((_, file, position)) = &mut self.open else { return Ok(None) };
        let read = |bytes: &mut [u8], at: u64| match file.read_exact_at(bytes, at) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            result => result.map(|()| true),
        };
        let mut header = [0; HEADER_BYTES];
        if !read(&mut header, *position)? {
            return Ok(None);
        }
        let [stream, length @ ..] = header;
        let mut bytes = vec![0; (u32::from_le_bytes(length) as usize).min(MOST_RECORD_BYTES)];
        if !read(&mut bytes, *position + HEADER_BYTES as u64)? {
            return Ok(None);
        }
        *position += (HEADER_BYTES + bytes.len()) as u64;
        Ok(Some((stream, bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_gets_everything_and_a_latecomer_the_start_and_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let (mut writer, mut follower) =
            (Writer::create(folder.path(), 1).unwrap(), Reader::new(folder.path()));
        let (mut followed, mut errors) = (Vec::new(), Vec::new());
        for number in 0..100 {
            writer.append(Stream::Stdout, &[number]).unwrap();
            follower.copy_to(&mut followed, &mut errors).unwrap();
        }
        assert!(followed.into_iter().eq(0..100) && errors.is_empty());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count() as u64, KEPT_SEGMENTS);

        let mut kept = Vec::new();
        Reader::new(folder.path()).copy_to(&mut kept, &mut errors).unwrap();
        assert!(kept.into_iter().eq([0].into_iter().chain(85..100)));
        assert!(String::from_utf8(errors).unwrap().contains("1344 MiB of output are missing"));
    }
}
