//! Jobs that go on after a loss.

use super::*;
use crate::protocol::messages::Contribution;

fn agree(value: u64) -> FromRank {
    let contribution = Contribution { value, call: "agree".into(), location: "src/main.rs:41".into() };
    FromRank::Agree { context: 7, round: 0, members: [3, 0, 1, 2].into_iter().collect(), contribution }
}

#[test]
fn an_agreement_outlasts_two_losses_and_is_the_same_for_all() {
    let mut rig = Rig::joined(true);
    rig.kill(0);
    rig.say(1, agree(0b0111));
    rig.say(2, agree(0b1101));
    rig.kill(3);
    let agreed = Notice::Agreed { context: 7, round: 0, all: 0b0101, max: 0b1101, lost: vec![3, 0] };
    assert!(rig.heard(1, &agreed) && !rig.heard(4, &agreed));
    assert_eq!(rig.inboxes[1], rig.inboxes[2]);
}

#[test]
fn a_site_that_was_cut_off_is_one_loss_and_cannot_come_back() {
    let mut rig = Rig::joined(true);
    rig.reachable = vec![0];
    rig.pass(20);
    let [Event::Lost { ranks, cause, message }] = &rig.events[..] else { panic!("{:?}", rig.events) };
    assert!(message.starts_with(cause) && !cause.contains("goes on"), "{cause}");
    assert_eq!((&ranks[..], &rig.expelled[..]), (&[2, 3, 4, 5][..], &[1, 2][..]));
    assert!(message.starts_with("site "), "{message}");

    rig.reachable = vec![0, 1, 2];
    rig.say(2, FromRank::Revoke { context: 0 });
    rig.exit(3, Exit::Code(1));
    rig.finish(&[0, 1]);
    [0, 1].into_iter().for_each(|rank| rig.exit(rank, Exit::Code(0)));
    assert!(!rig.heard(0, &Notice::Revoked { context: 0 }));
    rig.assert_over(0, &[]);
}

#[test]
fn an_unreachable_report_from_the_side_that_is_cut_off_loses_nobody_else() {
    let mut rig = Rig::joined(true);
    rig.say(4, FromRank::Unreachable { peer: 0, cause: "no route".into() });
    rig.reachable = vec![0, 1];
    rig.pass(30);
    assert!(matches!(&rig.events[..], [Event::Lost { ranks, .. }] if ranks == &[4, 5]), "{:?}", rig.events);
}

#[test]
fn a_loss_while_closing_does_not_hold_up_the_release() {
    let mut rig = Rig::joined(true);
    rig.say(5, FromRank::Close { sent: vec![(0, 3)] });
    rig.kill(5);
    (0..5).for_each(|rank| rig.say(rank, FromRank::Close { sent: Vec::new() }));
    (0..4).for_each(|rank| rig.say(rank, FromRank::Finish));
    rig.kill(4);
    assert!(rig.heard(0, &Notice::Drain { expected: Vec::new() }) && rig.heard(0, &Notice::Release));
}

#[test]
fn the_programs_own_failure_lets_the_others_finish_and_then_fails_the_job() {
    let ending_after = |cause: fn(&mut Rig)| {
        let mut rig = Rig::joined(true);
        cause(&mut rig);
        rig.finish(&[1, 2, 3, 4, 5]);
        (1..RANKS).for_each(|rank| rig.exit(rank, Exit::Code(0)));
        assert!(rig.heard(1, &Notice::Release));
        rig
    };
    ending_after(|rig| rig.say(0, FromRank::Fail { status: 1, message: "disk full".into(), abort: false }))
        .assert_over(1, &["rank 0 (", "disk full"]);
    ending_after(|rig| rig.exit(0, Exit::Code(3))).assert_over(3, &["rank 0 (", "status 3"]);
    ending_after(|rig| rig.exit(0, Exit::Code(255))).assert_over(255, &["rank 0 ("]);
    ending_after(|rig| rig.kill(0)).assert_over(0, &[]);
    ending_after(|rig| rig.exit(0, Exit::Code(137))).assert_over(0, &[]);
}

#[test]
fn every_rank_must_opt_in() {
    let mut rig = Rig::unjoined();
    rig.say(0, FromRank::Join { survive: true });
    rig.kill(5);
    rig.say(1, FromRank::Join { survive: false });
    rig.assert_over(137, &["rank 5 ("]);
}

#[test]
fn an_abort_or_the_last_loss_ends_the_job() {
    let mut rig = Rig::joined(true);
    rig.say(1, FromRank::Fail { status: 3, message: "bad input".into(), abort: true });
    rig.assert_over(3, &["rank 1 (", "bad input"]);

    let mut rig = Rig::joined(true);
    (0..RANKS).for_each(|rank| rig.kill(rank));
    rig.assert_over(137, &["rank 5 ("]);
}

/// Who is lost after rank 4 has failed to reach `peers`, while only the `reachable` nodes send heartbeats.
fn lost_after_reports(peers: [usize; 2], reachable: &[usize]) -> Vec<usize> {
    let mut rig = Rig::joined(true);
    rig.reachable = reachable.to_vec();
    for peer in peers {
        rig.say(4, FromRank::Unreachable { peer, cause: "no route".into() });
        rig.pass(1);
    }
    rig.pass(5);
    (0..RANKS)
        .filter(|rank| {
            rig.events.iter().any(|it| matches!(it, Event::Lost { ranks, .. } if ranks.contains(rank)))
        })
        .collect()
}

#[test]
fn a_rank_that_cannot_reach_two_healthy_nodes_is_the_one_lost() {
    assert_eq!(lost_after_reports([0, 2], &[0, 1, 2]), [4]);
    assert_eq!(lost_after_reports([0, 1], &[0, 1, 2]), [0, 1]);
    assert_eq!(lost_after_reports([0, 2], &[0, 2]), [0]);
}
