use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tierlink_trace::Trace;

use crate::exports::arrows;
use crate::script::{Script, assert_fails, file, micros, ping_pong};

const HOUR: i64 = 3_600_000_000;

#[test]
fn recorded_offsets_are_applied() {
    let mut script = ping_pong(Script::flat(2));
    script.set_clock(1, HOUR, HOUR);
    assert_eq!(arrows(&script.trace()), [(101, 130), (201, 240)]);
}

#[test]
fn a_wrong_offset_is_corrected_without_changing_durations() {
    for error in [HOUR, -HOUR, 50, -50] {
        let mut script = ping_pong(Script::flat(2));
        script.set_clock(1, error, 0);
        let summary = script.trace().summary();
        assert_eq!(micros(summary.seconds) / 100, 2, "{error}");
        assert_eq!(Vec::from_iter(summary.per_rank.iter().map(|it| micros(it.call_seconds))), [136, 126]);
    }
}

#[test]
fn ranks_of_a_node_share_one_estimate() {
    let mut script = ping_pong(Script::on(&[vec![vec![2]]]));
    script.set_clock(0, HOUR, HOUR - 10);
    script.set_clock(1, HOUR, HOUR + 10);
    assert_eq!(arrows(&script.trace()), [(101, 130), (201, 240)]);
}

#[test]
fn events_that_no_clock_can_explain_are_refused() {
    let (_dir, path) = file(
        "CLKPERIOD 1\nNCPUS 2\n1 RECVMSG 0 0 BY 1 FROM 2 LEN 1\n2 SENDMSG 0 0 FROM 1 TO 2 LEN 1\n\
         3 RECVMSG 0 0 BY 2 FROM 1 LEN 1\n4 SENDMSG 0 0 FROM 2 TO 1 LEN 1",
    );
    assert_fails(Trace::read(path), "cannot have been sent yet");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn no_message_arrives_before_it_left_under_drift_and_skew(
        pairs in prop::collection::vec((0..5usize, 0..5usize), 1..40),
        rates in prop::array::uniform5(50..200i64),
        skews in prop::array::uniform5(-100_000..100_000i64),
    ) {
        let mut script = Script::flat(5);
        (0..5).for_each(|rank| script.set_clock(rank, skews[rank], 0));
        for (step, &(from, to)) in (0..).zip(&pairs) {
            script.message((from, 2 * step * rates[from]), (to, (2 * step + 1) * rates[to]), 8);
        }
        let arrows = arrows(&script.trace());
        prop_assert_eq!(arrows.len(), pairs.len());
        prop_assert!(arrows.iter().all(|&(sent, received)| 0 <= sent && sent <= received));
    }
}
