//! An application's manifest.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = tierlink_deploy::Manifest::parse(text, "app.toml".as_ref());
});
