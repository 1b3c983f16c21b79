//! Every format of machine file, rankfiles, hostlists and units.

#![no_main]

use tierlink_topology::{Placement, Topology, hostlist, units};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(topology) = Topology::parse(text) {
        let again = Topology::parse(&topology.to_toml()).expect("what it writes, it reads");
        assert_eq!((again.nodes().len(), again.slots()), (topology.nodes().len(), topology.slots()));
    }
    if let Ok(names) = hostlist::expand(text) {
        assert_eq!(hostlist::expand(&hostlist::compress(&names)).expect("what it writes, it reads"), names);
    }
    let _ = (Placement::parse_rankfile(text, None), hostlist::expand_counts(text));
    let _ = (units::parse_bandwidth(text), units::parse_bytes(text), units::parse_duration(text));
});
