//! A DSMC case file.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| _ = tierlink_dsmc::Settings::parse(text));
