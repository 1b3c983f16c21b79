//! Matrix Market, .npy, .npz, tables, archives, and pairs of index and value files.

#![no_main]

use tierlink_matrix::{OpenOptions, Shape, Summary};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = String::from_utf8_lossy(input).parse::<Shape>();
    let whole = tierlink_fuzz::file_of(input);
    let [indices, values] = tierlink_fuzz::two_files_of(input);
    let pair = OpenOptions::new().values(values.path().to_owned());
    for (options, file) in [(OpenOptions::new(), whole), (pair, indices)] {
        let _ = options.open(tierlink_fuzz::world(), file.path()).and_then(|matrix| Summary::of(&matrix));
    }
});
