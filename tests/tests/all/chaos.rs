//! Losses of nodes and links on the test grid, over real ssh. `scenario/chaos` explains the plans:
//! ranks 0-3 are in site `s1`, 4-5 in `s2`, and 6-7 with the launcher in `s0`.

use std::time::Duration;

use tierlink_tests::*;

fn on_the_grid(words: &str) -> Running {
    Grid::new("1,2,1").with("--delay-ms", 4).isolate().script(&format!("$SCENARIO chaos {words}")).start()
}

/// The job's output is passed on, so that a test can require more than the driver's own verdict.
#[track_caller]
fn play(plan: &str) -> Finished {
    on_the_grid(&format!("play {plan}")).finish().succeeds()
}

#[test]
#[ignore = "needs root and sshd"]
fn a_cut_link_ends_the_job() {
    play("rust plain auto 3 200:cut:4").says("error: node s2/c/s2n0 (ranks 4-5) has not answered for 3 s");
}

#[test]
#[ignore = "needs root and sshd"]
fn a_dead_or_frozen_node_ends_the_job() {
    play("rust plain auto 3 200:kill-agent:2").says("s1n1");
    play("rust plain auto 3 200:freeze-agent:2").says("error: node s1/c/s1n1 (ranks 2-3) has not answered");
}

#[test]
#[ignore = "needs root and sshd"]
fn an_outage_nearly_as_long_as_the_timeout_loses_nothing() {
    play("rust plain auto 10 200:cut:0 8200:heal:0 8300:stop:0");
}

#[test]
#[ignore = "needs root and sshd"]
fn connections_that_are_reset_in_an_outage_lose_nothing() {
    play(
        "rust plain tcp 10 500:reset:0 700:cut:0 800:reset:0 800:reset:2 2500:heal:0 3500:reset:4 4000:stop:0",
    );
}

#[test]
#[ignore = "needs root and sshd"]
fn the_site_of_rank_0_is_cut_off_and_ends_itself() {
    play("rust survive auto 3 200:cut:0 300:stop:0")
        .says("warning: site s1 (ranks 0-3)")
        .says("4 of 8 ranks");
}

#[test]
#[ignore = "needs root and sshd"]
fn a_site_that_comes_back_stays_out() {
    play("rust survive auto 3 200:cut:4 4000:heal:4 6000:stop:0").says("6 of 8 ranks");
}

#[test]
#[ignore = "needs root and sshd"]
fn an_mpi_program_goes_on_after_a_loss_only_if_it_asks_to() {
    play("mpi survive auto 3 200:kill:2 1500:stop:0").says("7 of 8 ranks");
    play("mpi plain auto 3 200:kill:2").says("error: rank 2 (");
}

/// `TIERLINK_CHAOS=FIRST,COUNT` chooses other seeds.
#[test]
#[ignore = "needs root and sshd"]
fn random_harm_gives_no_hang_and_no_wrong_result() {
    const GRIDS: u64 = 4;
    let seeds = std::env::var("TIERLINK_CHAOS").unwrap_or_else(|_| "0,12".to_owned());
    let (first, count) = seeds.split_once(',').expect("TIERLINK_CHAOS is FIRST,COUNT");
    let (first, count): (u64, u64) = (first.parse().unwrap(), count.parse().unwrap());
    // Most of a run is spent waiting for a timeout, so several grids share the seeds.
    let boundary = |grid| first + count * grid / GRIDS;
    let start =
        |grid| on_the_grid(&format!("seeds {} {}", boundary(grid), boundary(grid + 1) - boundary(grid)));
    let grids: Vec<Running> = (0..GRIDS).map(start).collect();
    let deadline = DEADLINE + Duration::from_secs(10 * count);
    let passed = grids
        .into_iter()
        .map(|grid| grid.within(deadline).finish().succeeds().stdout.matches("passed").count());
    assert_eq!(passed.sum::<usize>() as u64, count);
}
