use tierlink_trace_format::Event;

use crate::script::{Script, micros, ping_pong};

#[test]
fn time_is_split_into_computing_calls_and_waiting() {
    let summary = ping_pong(Script::flat(2)).trace().summary();
    assert_eq!((summary.ranks, summary.messages, summary.bytes, micros(summary.seconds)), (2, 2, 1024, 241));
    let times = summary
        .per_rank
        .iter()
        .map(|it| [it.compute_seconds, it.call_seconds, it.waiting_seconds].map(micros));
    assert_eq!(Vec::from_iter(times), [[105, 136, 91], [79, 126, 91]]);
    let calls: Vec<_> =
        summary.calls.iter().map(|it| (it.name.as_str(), it.count, micros(it.seconds))).collect();
    assert_eq!(calls, [("recv", 2, 252), ("send", 2, 10), ("join", 2, 0)]);
}

#[test]
fn the_critical_path_follows_awaited_messages() {
    let path = ping_pong(Script::on(&[vec![vec![1]], vec![vec![1]]])).trace().summary().critical_path;
    let parts = [path.seconds, path.compute_seconds, path.call_seconds, path.message_seconds];
    assert_eq!(parts.map(micros), [241, 169, 4, 68]);
    assert_eq!((path.messages, path.wan_messages), (2, 2));
}

#[test]
fn the_critical_path_ignores_a_message_that_was_already_there() {
    // The longer call has other things to do first, as a collective has.
    for end in [903, 960] {
        let mut script = Script::flat(2);
        script.call(1, "join", 0, 0);
        script.call(1, "recv", 900, end);
        script.message((0, 5), (1, end - 1), 8);
        let path = script.trace().summary().critical_path;
        assert_eq!((path.messages, micros(path.rank_seconds[1])), (0, end as _));
    }
}

#[test]
fn bytes_are_counted_at_the_level_that_they_cross() {
    let mut script = Script::on(&[vec![vec![2, 1], vec![1]], vec![vec![1]]]);
    for (to, bytes) in [(0, 1), (1, 10), (2, 100), (3, 1000), (4, 10_000), (4, 10_000)] {
        script.message((0, 0), (to, 1), bytes);
    }
    let summary = script.trace().summary();
    let levels = [summary.levels.node, summary.levels.cluster, summary.levels.site, summary.levels.wan];
    assert_eq!(levels.map(|it| (it.messages, it.bytes)), [(2, 11), (1, 100), (1, 1000), (2, 20_000)]);
    assert_eq!(summary.traffic.between(0, 4).map(|flow| flow.bytes), Some(20_000));
    assert_eq!(summary.traffic.between(4, 0), None);
}

#[test]
fn regions_nest_and_unbalanced_ones_do_no_harm() {
    let mut script = Script::flat(1);
    let (outer, inner) = (Event::BeginRegion("outer"), Event::BeginRegion("in\u{1b}[2Jner"));
    for (time, event) in [(0, Event::EndRegion), (0, outer), (10, inner), (30, Event::EndRegion), (50, inner)]
    {
        script.event(0, time, event);
    }
    script.call(0, "barrier", 60, 70);
    let summary = script.trace().summary();
    assert_eq!(
        Vec::from_iter(summary.regions.iter().map(|it| (it.count, micros(it.seconds)))),
        [(1, 70), (2, 40)]
    );
    assert!(!summary.to_string().contains('\u{1b}'));
}
