//! A part of a checkpoint, behind a correct checksum. What is restored is also taken out in every way.

#![no_main]

use std::fs;

use serde::de::IgnoredAny;
use tierlink_checkpoint::Checkpoints;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().expect("the temporary folder is writable");
    // The seed's generation, since a part must say where it lies.
    let generation = folder.path().join("checkpoint-1000000000000000");
    let part = [input, &crc32fast::hash(input).to_le_bytes()].concat();
    fs::create_dir(&generation)
        .and_then(|()| fs::write(generation.join("part-0-of-1"), part))
        .expect("there is room");

    let mut checkpoints = Checkpoints::open(tierlink_fuzz::world(), &folder).expect("the folder exists");
    if let Ok(Some(saved)) = checkpoints.restore() {
        for name in ["field", "seed", "title"] {
            let _ = (saved.array::<f64>(name), saved.offset(name));
            let _ = (saved.states::<IgnoredAny>(name), saved.shared::<String>(name));
        }
    }
});
