//! The engine's frames and their framing on TCP.

#![no_main]

libfuzzer_sys::fuzz_target!(|damage: &[u8]| {
    let _ = tierlink::fuzzing::frames(damage);
    let _ = tierlink::fuzzing::frames_on_credit(damage);
});
