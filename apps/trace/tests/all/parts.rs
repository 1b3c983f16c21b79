use std::time::Duration;

use tierlink_trace::{Cause, Format, Part, Trace};
use tierlink_trace_format::Event;

use crate::exports::{arrows, exported};
use crate::script::{Script, assert_fails, file, micros, ping_pong};

fn part(from: u64, to: u64, ranks: &str) -> Part {
    let [from, to] = [from, to].map(|time| Some(Duration::from_micros(time)));
    Part { from, to, ranks: Some(ranks.parse().unwrap()) }
}

fn read(script: &Script, part: &Part) -> Trace {
    Trace::read_part(script.write().path(), part).unwrap()
}

/// Each rank's time computing, waiting and in transfer.
fn times(trace: &Trace) -> Vec<[i64; 3]> {
    let ranks = trace.summary().per_rank;
    ranks.iter().map(|it| [it.compute_seconds, it.waiting_seconds, it.transfer_seconds].map(micros)).collect()
}

#[test]
fn windows_that_meet_add_up_to_the_whole_wherever_they_meet() {
    let mut script = ping_pong(Script::flat(2));
    script.set_clock(1, 5_000_000, 5_000_000);
    for edge in [5, 50, 103, 120, 160, 203] {
        let [early, late] = [part(0, edge, "0-1"), part(edge, 999, "0-1")].map(|part| read(&script, &part));
        assert!(early.warnings().is_empty() && late.warnings().is_empty());
        assert_eq!(micros(late.summary().start_seconds), edge as i64);
        for (rank, whole) in times(&script.trace()).into_iter().enumerate() {
            let sum = [0, 1, 2].map(|state| times(&early)[rank][state] + times(&late)[rank][state]);
            // The last 10 us of a wait, when cut off, look like the delivery of a message that was there.
            assert!(
                sum[..2] == whole[..2] && (0..=10).contains(&(whole[2] - sum[2])),
                "{edge}: {sum:?}, {whole:?}"
            );
        }
    }
}

#[test]
fn a_window_within_one_wait_knows_its_cause_call_and_region() {
    let mut script = ping_pong(Script::flat(2));
    script.event(1, 5, Event::BeginRegion("step"));
    let summary = read(&script, &part(20, 60, "1")).summary();
    assert_eq!((micros(summary.seconds), summary.messages, summary.per_rank.len()), (40, 0, 1));
    let loss = &summary.verdict.findings[1];
    assert_eq!(
        (loss.cause, loss.call.as_deref(), micros(loss.seconds)),
        (Cause::LateSender, Some("send"), 40)
    );
    assert_eq!([&summary.calls[0].name, &summary.regions[0].name], ["recv", "step"]);
}

#[test]
fn an_export_of_a_part_has_no_arrow_with_one_end() {
    let trace = read(&ping_pong(Script::flat(2)), &part(120, 999, "0,1"));
    assert_eq!((trace.summary().messages, arrows(&trace)), (2, vec![(201, 240)]));
    let links = |kind| exported(&trace, Format::Paje).lines().filter(|line| line.starts_with(kind)).count();
    assert_eq!((links("7 "), links("8 ")), (1, 1));
    let (_dir, path) = file(exported(&trace, Format::Intel));
    let again = Trace::read(&path).unwrap();
    assert_eq!((again.summary().bytes, again.is_complete()), (24, false));
    assert_eq!(Trace::read_part(&path, &part(0, 999, "0")).unwrap().summary().per_rank.len(), 1);
}

#[test]
fn a_part_that_does_not_exist_is_refused() {
    let dir = ping_pong(Script::flat(2)).write();
    assert_fails(Trace::read_part(dir.path(), &part(9, 9, "0")), "the window must end after it starts");
    assert_fails(Trace::read_part(dir.path(), &part(500, 600, "0")), "the trace ends at 241.0 us");
    assert_fails(
        Trace::read_part(dir.path(), &part(0, 9, "0-2")),
        "there is no rank 2; the ranks are 0 to 1",
    );
}
