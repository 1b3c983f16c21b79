//! The variables by which a rank joins with no launcher, Slurm's among them.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| _ = tierlink::fuzzing::environment(text));
