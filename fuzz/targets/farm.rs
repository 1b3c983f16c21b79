//! A task farm's checkpoint, as it is and behind a correct checksum.

#![no_main]

use tierlink_farm::{Farm, Goal};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let sealed =
        [format!("tierlink-checkpoint 1 {:08x}\n", crc32fast::hash(input)).as_bytes(), input].concat();
    let file = tierlink_fuzz::file_of(if input.starts_with(b"{") { &sealed } else { input });
    let farm = Farm::new(Goal::Count(4)).checkpoint(file.path(), &[1]);
    let _ = farm.run(tierlink_fuzz::world(), |task| Ok((task.index() as f64, ())));
});
