//! Fuzzing by mutation: no reader panics, and whatever one accepts can be drawn, written and read back.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tierlink_topology::{Format, Placement, Topology, hostlist, units};

use crate::{foreign, hostfile, native, outline_of, placement, simgrid};

/// Pieces that mean something to one of the readers.
const PIECES: &[&str] = &[
    "",
    "\n",
    "\r",
    " ",
    "\\",
    "\"",
    "'",
    "=",
    ",",
    ":",
    "@",
    "-",
    "+",
    "^",
    "#",
    "/*",
    "(*",
    "(",
    ")",
    "[",
    "]",
    "<",
    ">",
    "/",
    "&",
    "{",
    "}",
    ".",
    "0",
    "1e308",
    "18446744073709551615",
    "é",
    "\u{feff}",
    "\0",
    "\u{1b}",
];

/// `sample` with a few stretches replaced by pieces, or by other stretches of itself.
fn mutated(sample: &'static str) -> impl Strategy<Value = String> {
    let edit = (
        any::<Index>(),
        0..6_usize,
        select(PIECES),
        prop::option::weighted(0.3, (any::<Index>(), 0..40_usize)),
    );
    prop::collection::vec(edit, 1..4).prop_map(move |edits| {
        let stretch = |text: &str, at: Index, length| {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            start..text.floor_char_boundary(start + length)
        };
        edits.into_iter().fold(sample.to_owned(), |mut text, (at, length, piece, copy)| {
            let piece = copy.map_or(piece, |(from, length)| &sample[stretch(sample, from, length)]);
            text.replace_range(stretch(&text, at, length), piece);
            text
        })
    })
}

fn survives(text: &str, format: Format) {
    for result in [Topology::parse_as(text, format), Topology::parse(text)] {
        match result {
            Ok(topology) => {
                assert_eq!(outline_of(&Topology::parse(&topology.to_toml()).unwrap()), outline_of(&topology));
                assert!(!(topology.to_tree() + &topology.to_dot()).contains(['\0', '\u{1b}']));
            }
            Err(error) => {
                assert!(!error.to_string().contains(char::is_control), "{error:?}");
                assert!(error.line().is_none_or(|line| line <= text.split(['\n', '\r']).count()), "{error}");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn toml(text in mutated(native::FULL)) { survives(&text, Format::Toml) }

    #[test]
    fn hostfiles(text in mutated(hostfile::MIXED)) { survives(&text, Format::Hostfile) }

    #[test]
    fn host_tables(text in mutated("Our lab\nhost,slots,note\na,4,\"x, y\"\nb,2,")) { survives(&text, Format::Hostfile) }

    #[test]
    fn slurm(text in mutated(foreign::SLURM)) { survives(&text, Format::Slurm) }

    #[test]
    fn magpie(text in mutated(foreign::MAGPIE)) { survives(&text, Format::MagPie) }

    #[test]
    fn rsl(text in mutated(foreign::RSL)) { survives(&text, Format::Rsl) }

    #[test]
    fn platforms(text in mutated(simgrid::PLATFORM)) { survives(&text, Format::SimGrid) }

    #[test]
    fn rankfiles(text in mutated(placement::RANKFILE)) {
        survives(&text, Format::Rankfile);
        if let Ok(placement) = Placement::parse_rankfile(&text, None) {
            prop_assert_eq!(placement.size(), placement.topology().slots());
        }
    }

    #[test]
    fn host_options(text in mutated("u@a:2,n[1-3,07]x[1-2]:4,[::1]:2")) {
        if let Ok(topology) = Topology::from_hosts(&text) {
            prop_assert_eq!(Topology::parse(&topology.to_hostfile()).unwrap().slots(), topology.slots());
        }
    }

    #[test]
    fn quantities(text in prop_oneof![mutated("1.5ms"), mutated("2.5Gbit/s"), mutated("64GiB"), mutated("2(x3),1")]) {
        if let Ok(time) = units::parse_duration(&text) {
            prop_assert_eq!(units::parse_duration(&units::format_duration(time)), Ok(time));
        }
        if let Ok(bytes) = units::parse_bytes(&text) {
            prop_assert_eq!(units::parse_bytes(&units::format_bytes(bytes)), Ok(bytes));
        }
        prop_assert!(units::parse_bandwidth(&text).ok().is_none_or(|rate| rate.is_finite() && rate > 0.0));
        prop_assert!(hostlist::expand_counts(&text).ok().is_none_or(|counts| counts.len() <= 1_000_000));
    }
}

#[test]
fn input_that_would_take_too_much_memory_is_refused_before_it_is_expanded() {
    use tierlink_topology::{ErrorKind, Format, Topology};
    for (text, format) in [
        (format!("a = [{}]", "{},".repeat(500_001)), Format::Toml),
        ("a ".repeat(5 << 20), Format::Hostfile),
        ("a,".repeat(4_000_001), Format::Hostfile),
        (format!("SwitchName=s Nodes={}[1-600000]", "x".repeat(240)), Format::Slurm),
    ] {
        assert_eq!(Topology::parse_as(&text, format).unwrap_err().kind(), ErrorKind::Limit, "{format}");
    }
}
