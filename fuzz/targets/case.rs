//! A DSMC case file.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(settings) = tierlink_dsmc::Settings::parse(text) {
        let _ = tierlink_dsmc::Study::new(&settings);
    }
});
