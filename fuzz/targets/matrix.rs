//! Matrix Market, .npy, and pairs of index and value files.

#![no_main]

use std::sync::LazyLock;

use tierlink::Job;
use tierlink_matrix::{OpenOptions, Summary};

static JOB: LazyLock<Job> = LazyLock::new(|| Job::join().expect("a process can be a job by itself"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let whole = tierlink_fuzz::file_of(input);
    let [indices, values] = tierlink_fuzz::two_files_of(input);
    let pair = OpenOptions::new().values(values.path().to_owned());
    for (options, file) in [(OpenOptions::new(), whole), (pair, indices)] {
        let _ = options.open(JOB.world(), file.path()).and_then(|matrix| Summary::of(&matrix));
    }
});
