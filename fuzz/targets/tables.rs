//! A scheduling problem's tables of costs and edges.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [costs, edges] = tierlink_fuzz::two_files_of(input);
    let _ = tierlink_trace::Problem::read_tables(costs.path(), edges.path());
});
