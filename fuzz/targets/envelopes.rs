//! The numbered frames of a link between sites.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = tierlink::fuzzing::envelopes(input);
});
