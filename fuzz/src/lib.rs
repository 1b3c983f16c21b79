//! What the fuzz targets share.

use std::io::Write;
use std::sync::LazyLock;

use tempfile::NamedTempFile;
use tierlink::{Comm, Job};

/// For readers that are collective: a job of one rank.
pub fn world() -> &'static Comm {
    static JOB: LazyLock<Job> = LazyLock::new(|| Job::join().expect("a process can be a job by itself"));
    JOB.world()
}

/// For readers that take a path.
pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("the temporary folder is writable");
    file.write_all(bytes).expect("there is room");
    file
}

/// For readers of two files: the input up to its first form feed, and the rest.
pub fn two_files_of(bytes: &[u8]) -> [NamedTempFile; 2] {
    let mut parts = bytes.splitn(2, |&byte| byte == b'\x0c');
    [(); 2].map(|()| file_of(parts.next().unwrap_or_default()))
}
