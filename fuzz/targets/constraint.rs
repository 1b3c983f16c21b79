//! The language of constraints on a job's size.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(constraint) = text.parse::<tierlink_deploy::Constraint>() {
        let _ = constraint.sizes(12);
    }
});
