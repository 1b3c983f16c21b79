//! The TOML file: reading, errors, writing and drawing.

use std::fs;
use std::time::Duration;

use tierlink_topology::units::{parse_bandwidth, parse_bytes, parse_duration};
use tierlink_topology::{EXAMPLE, Figures, LaunchMethod, Topology};

use crate::{outline, refused};

pub const FULL: &str = r#"
[[site]]
name = "rennes"
uplink = { latency = "5ms", bandwidth = "100Mbit/s" }
gateway = "me@front"
gateway_port = 4000
user = "ann"

[[site.cluster]]
name = "para"
nodes = ["p[09-10]", { nodes = "big", slots = 8, max_slots = 9, user = "bob" }]
slots = 2
memory = "64GiB"
gflops = 12.5
os = "linux"
arch = "x86_64"
libraries = ["libm.so.6"]
launch = "slurm"
slurm_args = ["-p", "it's \"long\""]

[[site]]
name = "lyon"
uplink = { latency = "1ms", bandwidth = "1Gbit/s" }
[[site.cluster]]
name = "nova"
nodes = "n1"
agent = "bin/tierlink"

[[site]]
name = "nancy"
[[site.cluster]]
name = "gros"
nodes = "[::1]"

[[link]]
between = ["nancy", "lyon"]
latency = "7ms"
bandwidth = "400Mbit/s"
"#;

const HEAD: &str = "[[site]]\nname = \"s\"\n[[site.cluster]]\nname = \"c\"\n";

#[test]
fn nodes_come_in_file_order() {
    assert_eq!(
        outline(FULL),
        "rennes/para/p09:2 rennes/para/p10:2 rennes/para/big:8 lyon/nova/n1:? nancy/gros/::1:?"
    );
}

#[test]
fn sites_are_their_uplinks_apart_unless_linked() {
    let topology = Topology::parse(FULL).unwrap();
    let figures = |ms, mbit: f64| Figures::new(Duration::from_millis(ms), mbit * 125e3);
    assert_eq!(topology.between_sites(0, 1), figures(6, 100.0));
    assert_eq!(topology.between_sites(1, 2), figures(7, 400.0));
    assert_eq!(topology.between_sites(2, 1), figures(7, 400.0));
    assert_eq!(topology.uplink(2), Figures::UPLINK);
    assert!(topology.stated_uplink(2).is_empty());
}

#[test]
fn the_innermost_launch_key_wins() {
    let topology = Topology::parse(FULL).unwrap();
    let [first, big, lyon] = [0, 2, 3].map(|node| topology.access(node));
    assert_eq!(
        [first.user.as_deref(), big.user.as_deref(), lyon.user.as_deref()],
        [Some("ann"), Some("bob"), None]
    );
    assert_eq!((big.gateway.as_deref(), big.launch), (Some("me@front"), Some(LaunchMethod::Slurm)));
}

#[test]
fn a_file_may_be_utf16_and_its_agent_is_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("grid");
    let text = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    fs::write(&path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!(Topology::read(&path).unwrap().access(3).agent, Some(folder.path().join("bin/tierlink")));
}

#[test]
fn errors_name_the_line_and_cause() {
    for (tail, line, cause) in [
        ("nodes = \"a\"\nslot = 2", 6, "unknown key `slot`; did you mean `slots`?"),
        ("nodes = \"a\"\nnetwork = { latncy = \"1ms\" }", 6, "did you mean `latency`?"),
        ("nodes = \"a\"\nnetwork = { latency = 5 }", 6, "`5` is not a time such as"),
        ("nodes = \"a\"\nnetwork = { bandwidth = \"0Mbit/s\" }", 6, "positive rate"),
        ("nodes = \"a\"\nlaunch = \"slrum\"", 6, "did you mean `slurm`?"),
        ("nodes = \"a\"\nslots = 0", 6, "at least 1"),
        ("nodes = \"a\"\nslots = -1", 6, "whole number"),
        ("nodes = \"a\"\ngflops = nan", 4, "positive"),
        ("nodes = \"a\"\ngateway = \"-v\"", 4, "sign"),
        ("slots = 1", 3, "missing key `nodes`"),
        ("nodes = []", 4, "has no nodes"),
        ("nodes = \"a[3-1]\"", 5, "runs backwards"),
        ("nodes = \"a;b\"", 5, "not a valid host name"),
        ("nodes = \"a[1-1000001]\"", 5, "limit"),
        ("nodes = \"a", 5, "string"),
        (
            "nodes = \"a\"\n[[site.cluster]]\nname = \"d\"\nnodes = \"a\"",
            8,
            "`a` is already defined on line 5",
        ),
        ("nodes = \"a\"\n[[site]]\nname = \"t\"", 7, "has no cluster"),
        ("nodes = \"a\"\n[[link]]\nbetween = [\"s\", \"ss\"]", 7, "unknown site `ss`; did you mean `s`?"),
        ("nodes = \"a\"\n[[link]]\nbetween = [\"s\"]", 7, "exactly two"),
    ] {
        refused(&format!("{HEAD}{tail}"), line, cause);
    }
    refused("[site]\nname = \"a\"", 1, "[[name]]");
    refused("# new\nversion = 2\nplanet = 1", 2, "format version 2");
}

#[test]
fn units_are_read_as_people_write_them() {
    for text in ["100Mbit/s", "100 Mbps", "12.5MB/s", "1.25E7Bps", "0.1gbit/s"] {
        assert_eq!(parse_bandwidth(text), Ok(12.5e6), "{text}");
    }
    for text in ["1.5ms", "1500 us", "1500µs", "1.5e-3s"] {
        assert_eq!(parse_duration(text), Ok(Duration::from_micros(1500)), "{text}");
    }
    assert_eq!(
        ["2GiB", "2G", "2GB"].map(|text| parse_bytes(text).unwrap()),
        [2 << 30, 2 << 30, 2_000_000_000]
    );
    for text in ["", "5", "ms", "-1ms", "1,5ms", "infs", "1e400s"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn written_files_read_back() {
    let (full, example) = (Topology::parse(FULL).unwrap(), Topology::parse(EXAMPLE).unwrap());
    for topology in
        [full, example, Topology::single_node("a b", 0), Topology::from_shape(&[vec![vec![1, 2], vec![3]]])]
    {
        assert_eq!(Topology::parse(&topology.to_toml()).unwrap(), topology);
    }
}

#[test]
fn a_subset_keeps_only_the_links_that_it_needs() {
    let topology = Topology::parse(FULL).unwrap();
    let far = topology.subset(|node| node >= 3).unwrap();
    assert_eq!((far.sites().len(), far.between_sites(0, 1)), (2, topology.between_sites(1, 2)));
    assert_eq!(topology.subset(|node| node != 4).unwrap().links().count(), 0);
    assert!(topology.subset(|_| false).is_err());
}

#[test]
fn the_tree_shows_what_was_stated() {
    let expected = "\
3 sites, 3 clusters, 5 nodes, at least 14 slots
├── rennes  3 nodes, 12 slots  uplink 5ms, 100Mbit/s
│   └── para  3 nodes, 12 slots  by slurm  through me@front
│       ├── p[09-10]  each 2 slots, 64GiB, 12.5 Gflop/s, linux, x86_64
│       └── big  8 slots, 64GiB, 12.5 Gflop/s, linux, x86_64
├── lyon  1 node, at least 1 slot  uplink 1ms, 1Gbit/s
│   └── nova  1 node, at least 1 slot
│       └── n1  a slot per core
└── nancy  1 node, at least 1 slot
    └── gros  1 node, at least 1 slot
        └── ::1  a slot per core
link lyon - nancy  7ms, 400Mbit/s
";
    assert_eq!(Topology::parse(FULL).unwrap().to_tree(), expected);
}

#[test]
fn names_stay_text_in_a_graph() {
    let dot = Topology::parse(&FULL.replace("\"rennes\"", r#"'a"]; b\N'"#)).unwrap().to_dot();
    assert!(dot.contains(r#"s0 [label="a\"]; b\\N", shape"#), "{dot}");
    assert!(dot.contains("wan -- s1 [label=\"1ms, 1Gbit/s\"]"), "{dot}");
}
