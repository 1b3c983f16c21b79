//! An application's package.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Anything else is taken for a manifest, and would name files around the temporary one.
    if input.starts_with(b"PK\x03\x04") {
        let _ = tierlink_deploy::Package::open(tierlink_fuzz::file_of(input).path());
    }
});
