use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tierlink_trace::{Cause, Finding, Reach, Summary};
use tierlink_trace_format::Event;

use crate::script::{Script, micros};

/// Two sites of one node with two ranks, 10 ms and 12.5 MB/s apart. All ranks begin at 0.
pub fn two_sites() -> Script {
    let mut script = Script::on(&[vec![vec![2]], vec![vec![2]]]);
    (0..4).for_each(|rank| script.call(rank, "join", 0, 0));
    script
}

fn loss(summary: &Summary) -> (Cause, Option<Reach>, &str, i64) {
    let Finding { cause, level, location, seconds, .. } = &summary.verdict.findings[1];
    (*cause, *level, location, micros(*seconds))
}

/// Rank 0 passes something to rank 1 at once, and by way of rank 2 to rank 3.
fn broadcast(sent: i64, arrives: i64, bytes: usize) -> Script {
    let mut script = two_sites();
    script.collective = Some(0);
    script.call(0, "broadcast at a.rs:1", sent - 1, sent + 1);
    script.message((0, sent), (1, sent), bytes);
    script.message((0, sent), (2, arrives), bytes);
    script.message((2, arrives), (3, arrives), bytes);
    for (rank, end) in [(1, sent), (2, arrives), (3, arrives)] {
        script.call(rank, "broadcast at a.rs:1", 0, end + 1);
    }
    script
}

#[test]
fn waiting_for_a_leader_that_waits_for_the_wan_is_not_imbalance() {
    // Three round trips for the connection, and one way for the message.
    let summary = broadcast(2, 70_002, 0).trace().summary();
    let wan = summary.verdict.findings.iter().find(|it| it.cause == Cause::Latency).unwrap();
    assert_eq!((wan.level, wan.location.as_str()), (Some(Reach::Wan), "a.rs:1"));
    // The ranks of the first site have ended, and wait for the job to.
    assert!((69_990..=70_000).contains(&micros(wan.seconds)), "{wan:?}");
    assert!(summary.verdict.text.contains("WAN latency, with 100%, mostly in broadcast at a.rs:1"));
}

#[test]
fn a_long_message_is_charged_to_bandwidth_beyond_its_latency() {
    let summary = broadcast(2, 1_070_002, 12_500_000).trace().summary();
    assert_eq!(loss(&summary), (Cause::Bandwidth, Some(Reach::Wan), "a.rs:1", 1_000_000));
    assert_eq!(
        (summary.call_sites[0].total.bytes, summary.call_sites[0].total.wan_bytes),
        (37_500_000, 12_500_000)
    );
}

#[test]
fn waiting_in_a_collective_for_a_busy_rank_is_imbalance_however_indirect() {
    let summary = broadcast(1_000_000, 1_000_000, 8).trace().summary();
    assert_eq!(loss(&summary), (Cause::Imbalance, None, "a.rs:1", 750_000));
    assert_eq!(summary.verdict.findings[1].late_rank, Some(0));
}

#[test]
fn a_late_sender_is_named_with_the_call_that_waited_even_in_a_probe() {
    for (waits_in, received) in
        [("recv at b.rs:9", 1000), ("probe at b.rs:8", 1003), ("MPI_Iprobe at b.c:7", 1003)]
    {
        let mut script = Script::flat(2);
        script.call(0, "join", 0, 0);
        script.call(0, "send at b.rs:4", 1000, 1004);
        script.call(1, waits_in, 0, 1001);
        script.call(1, "recv at b.rs:10", 1002, 1004);
        script.message((0, 1000), (1, received), 8);
        let summary = script.trace().summary();
        assert_eq!(loss(&summary), (Cause::LateSender, None, "b.rs:4", 500));
        assert_eq!(summary.verdict.findings[1].awaited_in.as_deref(), Some(waits_in));
        assert_eq!(
            (summary.critical_path.messages, micros(summary.critical_path.rank_seconds[0])),
            (1, 1000)
        );
    }
}

#[test]
fn a_rendezvous_that_waits_for_its_receive_is_a_late_receiver() {
    let mut script = Script::flat(2);
    script.rendezvous = true;
    script.call(1, "join", 0, 0);
    script.call(0, "send_sync at c.rs:2", 0, 1002);
    script.call(1, "recv", 1000, 1002);
    script.event(1, 1000, Event::Started(0));
    script.message((0, 0), (1, 1001), 8);
    assert_eq!(loss(&script.trace().summary()), (Cause::LateReceiver, None, "c.rs:2", 500));

    script.call(0, "finish", 2000, 2000);
    let path = script.trace().summary().critical_path;
    assert_eq!(Vec::from_iter(path.rank_seconds.into_iter().map(micros)), [998, 1000]);
}

#[test]
fn small_sends_that_wait_for_a_full_link_are_charged_to_bandwidth() {
    let mut script = two_sites();
    // Each takes 800 us on the wire. The first 26 fit the link's buffer.
    let returns = |number: i64| (800 * (number - 25)).max(2 * number + 2);
    for number in 0..1000 {
        script.call(0, "send at d.rs:3", returns(number - 1), returns(number));
        script.message((0, returns(number - 1) + 1), (2, 10_800 + 800 * number), 10_000);
    }
    let summary = script.trace().summary();
    assert!(summary.per_rank[0].transfer_seconds > 0.99 * summary.per_rank[0].call_seconds, "{summary}");
    assert!(
        summary.verdict.findings.iter().all(|it| it.cause != Cause::Calls || it.seconds < 0.01),
        "{summary}"
    );
}

#[test]
fn a_call_without_a_line_is_named_with_its_function() {
    let mut script = Script::flat(1);
    script.call(0, "MPI_Bcast at in read_input", 0, 5);
    assert!(script.trace().summary().to_string().contains("call is MPI_Bcast in read_input,"));
}

#[test]
fn waiting_at_the_end_is_imbalance_and_not_the_critical_path() {
    let mut script = two_sites();
    (0..4).for_each(|rank| script.call(rank, "finish", if rank == 1 { 900 } else { 100 }, 901 + rank as i64));
    let summary = script.trace().summary();
    assert_eq!(loss(&summary), (Cause::Imbalance, None, "", 600));
    assert_eq!(micros(summary.critical_path.rank_seconds[1]), 902);
}

#[test]
fn the_gain_of_another_placement_is_predicted() {
    let mut script = two_sites();
    (0..4).for_each(|rank| script.call(rank, "recv", 0, 2_070_001));
    (0..2).for_each(|rank| script.message((rank, 0), (rank + 2, 2_070_000), 12_500_000));
    let prediction = script.trace().summary().verdict.prediction.unwrap();
    assert!((2.069..2.071).contains(&prediction.as_traced_seconds) && prediction.placed_seconds < 0.01);
    assert!(script.trace().summary().to_string().contains("Another placement would gain 100%"));
}

#[test]
fn a_region_has_the_bytes_that_were_sent_or_started_within_it() {
    let mut script = two_sites();
    script.message((0, 1), (2, 2), 1);
    script.event(0, 10, Event::BeginRegion("loop"));
    script.message((0, 11), (1, 12), 20);
    script.message((0, 13), (2, 14), 300);
    script.event(0, 14, Event::Started(0));
    script.event(0, 15, Event::EndRegion);
    script.message((0, 16), (3, 17), 4000);
    let regions = script.trace().summary().regions;
    assert_eq!((regions[0].bytes, regions[0].wan_bytes), (4320, 4300));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn the_causes_add_up_to_the_time(
        messages in prop::collection::vec((0..4usize, 0..4usize, 0..500i64, 1..200i64, any::<[bool; 2]>()), 0..30),
        calls in prop::collection::vec((0..4usize, 0..500i64, 0..300i64, 0..3usize), 0..20),
    ) {
        let mut script = two_sites();
        for (rank, start, length, name) in calls {
            script.call(rank, ["wait", "probe", "finish"][name], start, start + length);
            script.event(rank, start, Event::Started(0));
        }
        for (from, to, sent, transit, [collective, rendezvous]) in messages {
            (script.collective, script.rendezvous) = (collective.then_some(0), rendezvous);
            script.message((from, sent), (to, sent + transit), 100);
        }
        let summary = script.trace().summary();
        let sum: f64 = summary.verdict.findings.iter().map(|it| it.seconds).sum();
        prop_assert!((sum - summary.seconds).abs() < 1e-9, "{summary}");
    }
}
