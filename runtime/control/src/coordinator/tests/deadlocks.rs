//! Which stalls end a job, which are only shown, and which are neither.

use super::*;
use crate::coordinator::Activity;
use crate::protocol::notice::BlockedCall;

fn waiting_for(peers: &[usize]) -> WaitReport {
    let call = BlockedCall {
        description: format!("recv from {peers:?}"),
        location: "src/main.rs:41".into(),
        peers: peers.iter().copied().collect(),
        collective: None,
        over_budget: false,
    };
    WaitReport {
        calls: vec![call],
        all_threads_blocked: true,
        quiet: true,
        generation: 1,
        frames: Vec::new(),
    }
}

impl Rig {
    fn stall(&mut self, rank: usize, report: WaitReport) {
        self.answers[rank] = Some(Some(report.clone()));
        self.say(rank, FromRank::Stalled(Some(report)));
    }

    /// Ranks 1 and 2 are stalled like this, and the others compute.
    fn with_pair(survive: bool, first: WaitReport, second: WaitReport) -> Self {
        let mut rig = Self::joined(survive);
        rig.stall(1, first);
        rig.stall(2, second);
        rig
    }

    #[track_caller]
    fn assert_goes_on(&mut self) {
        self.pass(60);
        assert_eq!(self.events, []);
    }

    #[track_caller]
    fn assert_only_suspected(&mut self) {
        self.pass(60);
        let [Event::Warning(warning)] = &self.events[..] else { panic!("{:?}", self.events) };
        assert!(warning.starts_with("suspected deadlock: rank 1 waits for rank 2"), "{warning}");
    }
}

#[test]
fn a_cycle_ends_the_job_while_others_compute() {
    let mut rig = Rig::with_pair(false, waiting_for(&[2]), waiting_for(&[1]));
    rig.stall(0, waiting_for(&[2]));
    rig.pass(1);
    let cycle = "deadlock: rank 2 waits for rank 1, which waits for rank 2";
    rig.assert_over(1, &[cycle, "waits in recv from [1] (src/main.rs:41)", "rank 0 ("]);
}

#[test]
fn a_cycle_with_a_way_out_is_none() {
    let mut rig = Rig::with_pair(false, waiting_for(&[2]), waiting_for(&[1, 3]));
    rig.stall(3, waiting_for(&[4]));
    rig.assert_goes_on();
}

#[test]
fn a_frame_in_flight_or_in_a_queue_may_end_the_wait() {
    let with_frames =
        |peer, sent, received| WaitReport { frames: vec![(peer, sent, received)], ..waiting_for(&[peer]) };
    Rig::with_pair(false, WaitReport { quiet: false, ..waiting_for(&[2]) }, waiting_for(&[1]))
        .assert_goes_on();
    Rig::with_pair(false, with_frames(2, 1, 0), waiting_for(&[1])).assert_goes_on();

    let mut rig = Rig::with_pair(false, with_frames(2, 5, 3), with_frames(1, 3, 4));
    rig.assert_goes_on();
    rig.stall(2, with_frames(1, 3, 5));
    rig.pass(1);
    rig.assert_over(1, &["deadlock"]);
}

#[test]
fn a_stale_report_is_not_believed() {
    let moved_on = WaitReport { generation: 2, ..waiting_for(&[1]) };
    for second_answer in [Some(Some(moved_on)), Some(None), None] {
        let mut rig = Rig::with_pair(false, waiting_for(&[2]), waiting_for(&[1]));
        rig.answers[2] = second_answer;
        rig.assert_goes_on();
    }
}

#[test]
fn a_free_thread_leaves_doubt() {
    let threaded = WaitReport { all_threads_blocked: false, ..waiting_for(&[2]) };
    Rig::with_pair(false, threaded, waiting_for(&[1])).assert_only_suspected();
}

#[test]
fn a_rank_that_could_still_revoke_leaves_doubt() {
    let mut rig = Rig::with_pair(true, waiting_for(&[2]), waiting_for(&[1]));
    rig.assert_only_suspected();
    rig.kill(0);
    (3..RANKS).for_each(|rank| rig.stall(rank, waiting_for(&[0, 1])));
    rig.pass(1);
    rig.assert_over(1, &["deadlock: rank 1 waits for rank 2"]);
}

#[test]
fn a_finished_rank_will_never_send() {
    let mut rig = Rig::joined(false);
    rig.say(2, FromRank::Close { sent: Vec::new() });
    rig.stall(2, WaitReport { calls: Vec::new(), all_threads_blocked: false, ..waiting_for(&[]) });
    rig.assert_goes_on();
    rig.stall(1, waiting_for(&[2]));
    rig.pass(1);
    rig.assert_over(1, &["rank 1 waits for rank 2, which has finished"]);
}

#[test]
fn different_collectives_in_one_place_are_a_mismatch() {
    let collective = |peer, sequence, signature: &str| {
        let mut report = waiting_for(&[peer]);
        report.calls[0].collective = Some((0, sequence, signature.into()));
        report
    };
    for (sequence, verdict) in [(4, "called reduce (src/main.rs:41), but rank 1 ("), (5, "deadlock")] {
        let mut rig = Rig::with_pair(false, collective(2, 4, "broadcast"), collective(1, sequence, "reduce"));
        rig.pass(1);
        rig.assert_over(1, &[verdict]);
    }
}

#[test]
fn a_full_budget_is_named() {
    let mut sender = waiting_for(&[2]);
    sender.calls[0].over_budget = true;
    let mut rig = Rig::with_pair(false, sender, waiting_for(&[1]));
    rig.pass(1);
    rig.assert_over(1, &["160 MiB", "--unexpected-budget"]);
}

#[test]
fn the_status_tells_waiting_from_computing_from_silent() {
    let mut rig = Rig::joined(true);
    rig.stall(0, waiting_for(&[1]));
    rig.answers[1] = Some(None);
    rig.say(1, FromRank::Progress { name: "step".into(), value: 12.0 });
    rig.say(3, FromRank::Close { sent: Vec::new() });
    [4, 5].into_iter().for_each(|rank| rig.kill(rank));
    let query = rig.machine.query_all();
    rig.collect();

    let status = rig.machine.status(query);
    assert_eq!(status.ranks[2].activity, Activity::Silent);
    let text = status.to_string();
    let lines: Vec<_> = text.lines().map(|line| line.split_once("): ").unwrap().1).collect();
    let waiting = "waiting in recv from [1] (src/main.rs:41)";
    assert_eq!(lines, [waiting, "computing; step = 12", "not answering", "finished", "lost"]);
}
