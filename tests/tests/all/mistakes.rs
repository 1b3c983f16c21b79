//! A wrong program fails with who, what and where, and no rank sees wrong data.

use std::process::Stdio;

use tierlink_tests::*;

const SOURCE: &str = "scenario/mistakes.rs:";
/// Elements: a message in one frame, and one that waits for its receive.
const SMALL_AND_LARGE: [usize; 2] = [4, 1 << 20];

/// Checks what every mistake has in common.
#[track_caller]
fn caught(options: &str, words: &str) -> Finished {
    let ended = scenario(options, &format!("mistakes {words}")).finish().exits(1).says("rank 1");
    assert!(!ended.stdout.contains("returned"), "a call succeeded\n{}", ended.stderr);
    assert_eq!(ended.stderr.matches("error:").count(), 1, "{}", ended.stderr);
    ended
}

#[test]
fn doubles_are_not_received_as_integers() {
    for count in SMALL_AND_LARGE {
        caught("-n 2", &format!("wrong-type {count}")).says("f64").says("i64").says("rank 0 (").says(SOURCE);
    }
}

#[test]
fn an_object_is_not_received_as_another_type() {
    for count in [4, 200_000] {
        caught("-n 4", &format!("wrong-object {count}")).says("Vec<u32>").says("Vec<i32>").says(SOURCE);
    }
}

#[test]
fn a_message_is_not_cut_to_fit() {
    for count in SMALL_AND_LARGE {
        caught("-n 2", &format!("short-buffer {count}")).says(&(count + 1).to_string()).says(SOURCE);
    }
}

#[test]
fn a_broadcast_does_not_meet_a_reduce() {
    // As the root it only sends, like the others; elsewhere it only receives, like the root.
    for odd_one in [0, 1] {
        caught("-n 2", &format!("other-kind {odd_one}")).says("broadcast").says("reduce").says(SOURCE);
    }
}

#[test]
fn ranks_must_agree_on_the_root_even_if_all_only_send() {
    for then_another_broadcast in [0, 1] {
        caught("-n 2", &format!("other-root {then_another_broadcast}")).says("broadcast").says("root");
    }
}

#[test]
fn ranks_must_agree_on_the_count() {
    for count in [0, 8, 1 << 20] {
        caught("-n 4", &format!("other-count {count}"))
            .says(&format!("{count} f64"))
            .says("4 f64")
            .says(SOURCE);
    }
}

#[test]
fn ranks_must_agree_on_the_operator() {
    for count in SMALL_AND_LARGE {
        let ended = caught("-n 4", &format!("other-operator {count}")).says(SOURCE);
        let message = ended.stderr.to_lowercase();
        assert!(message.contains("max") && message.contains("sum"), "{message}");
    }
}

#[test]
fn a_message_that_nobody_received_fails_the_job() {
    for words in ["never-received", "never-received-after-revoking"] {
        caught("-n 2", words).says("rank 0").says("tag 7").says(SOURCE);
    }
}

#[test]
fn agree_does_not_meet_shrink() {
    caught("-n 2", "agree-against-shrink").says("called agree").says("called shrink").says(SOURCE);
}

#[test]
fn receiving_first_is_a_deadlock_on_every_link() {
    let jobs = ["auto", "tcp", "quic"].map(|transport| {
        std::thread::spawn(move || caught(&format!("-n 3 --transport {transport}"), "receive-first"))
    });
    for job in jobs {
        let cycle = "deadlock: rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0";
        job.join().unwrap().says(cycle).says("tag 7").says(SOURCE);
    }
}

#[test]
fn sending_more_than_is_buffered_first_is_a_deadlock() {
    caught("-n 2", &format!("send-first {}", 16 << 20)).says("deadlock").says("send to rank 1").says(SOURCE);
}

#[test]
fn sending_64_kib_first_completes_or_is_explained() {
    let ended = scenario("-n 2", "mistakes send-first 65536").finish();
    if ended.status != 0 {
        ended.exits(1).says("deadlock").says("send to rank 1 with tag 7");
    }
}

#[test]
fn synchronous_sends_expose_reliance_on_buffering() {
    scenario("-n 2", "mistakes send-first 8").finish().succeeds();
    caught("-n 2 --synchronous-sends", "send-first 8").says("deadlock").says("tag 7");
}

#[test]
fn waiting_for_a_rank_that_has_finished_is_caught() {
    caught("-n 2", "skipped-barrier").says("barrier").says("rank 0");
}

#[test]
fn a_deadlock_is_found_while_other_ranks_work() {
    let ended = caught("-n 4", "cycle-beside-work").says("rank 0 waits for rank 1, which waits for rank 0");
    assert!(!ended.stderr.contains("rank 2"), "{}", ended.stderr);
}

#[test]
fn a_deadlock_of_several_threads_is_certain_once_all_are_blocked() {
    caught("-n 2", "threads-all-blocked").says("error: deadlock").says("tag 7").says("tag 8");
}

#[test]
fn a_deadlock_that_a_thread_could_end_is_shown_and_the_job_goes_on() {
    let mut job = scenario("-n 2", "mistakes rescued-by-thread").stdin(Stdio::piped()).start();
    job.stderr_when(|text| text.contains("suspected deadlock: rank 0 waits for rank 1"));
    drop(job.stdin());
    job.finish().succeeds();
}

#[test]
fn a_cycle_through_a_future_is_suspected_only_while_its_program_lies_still() {
    let mut still = scenario("-n 2", "mistakes awaiting-first").stdin(Stdio::piped()).start();
    assert_eq!(scenario("-n 2", "mistakes working-beside-a-future 5").finish().succeeds().stderr, "");
    still.stderr_when(|text| text.contains("suspected deadlock: rank 0 waits for rank 1"));
    drop(still.stdin());
    still.finish().succeeds();
}

#[test]
fn a_flood_of_a_million_messages_is_held_back_and_completes() {
    is_held_back_and_completes("blocking");
}

#[test]
#[ignore = "takes minutes unoptimised on a busy machine"]
fn a_flood_of_dropped_requests_is_held_back_and_completes() {
    is_held_back_and_completes("async");
}

#[test]
#[ignore = "takes minutes unoptimised on a busy machine"]
fn a_flood_in_a_scope_is_held_back_and_completes() {
    is_held_back_and_completes("scoped");
}

fn is_held_back_and_completes(form: &str) {
    let words = format!("mistakes flood-then-other 1000000 {form}");
    let mut job = scenario("-n 3 --stdin 2", &words).stdin(Stdio::piped()).start();
    eventually("the sender was held back", || {
        let status = tierlink(&format!("status {}", job.pid())).finish();
        status.stdout.contains("budget")
    });
    drop(job.stdin());
    let ended = job.finish().succeeds();
    let peaks: Vec<usize> = ended.stdout.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(peaks.len() == 3 && peaks.iter().sum::<usize>() < 300 << 10, "peak KiB: {peaks:?}");
}

#[test]
fn a_message_behind_a_flood_is_a_deadlock_that_names_the_budget() {
    for form in ["blocking", "async", "scoped"] {
        caught("-n 2", &format!("flood-then-same 1000000 {form}"))
            .says("deadlock")
            .says("(160 MiB)")
            .says("--unexpected-budget");
    }
}

#[test]
fn the_budget_decides_whether_a_flood_fits() {
    scenario("-n 2 --unexpected-budget 64MiB", "mistakes flood-then-same 10000").finish().succeeds();
    caught("-n 2 --unexpected-budget 4MiB", "flood-then-same 10000").says("(4 MiB)");
}

#[test]
fn a_message_behind_a_flood_of_collectives_is_a_deadlock_that_names_their_limit() {
    scenario("-n 2", "mistakes flood-of-broadcasts 16000").finish().succeeds();
    caught("-n 2", "flood-of-broadcasts 1000000")
        .says("deadlock: rank 0 waits for rank 1")
        .says("broadcast_async, behind 16384 unfinished collectives");
}
