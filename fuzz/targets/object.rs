//! A serde value and the label that names its type.

#![no_main]

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let _ = tierlink::fuzzing::object(message);
});
