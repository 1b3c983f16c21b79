//! Our own traces, Intel Trace Collector text, Graphviz and DIMACS.

#![no_main]

use tierlink_trace::{Format, Graph, Trace};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = tierlink_fuzz::file_of(input);
    let _ = Graph::read(file.path());
    if let Ok(trace) = Trace::read(file.path()) {
        trace.summary();
        trace.export(Format::Chrome, std::io::sink()).expect("a sink takes everything");
    }
});
