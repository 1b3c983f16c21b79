use tierlink_topology::{Placement, Topology};
use tierlink_trace::{Algorithm, Graph, Replay, Sharing, Trace};
use tierlink_trace_format::{Call, Collective, Event};

use crate::graphs;
use crate::script::{Script, assert_fails, micros};
use crate::verdicts::two_sites;

/// A first message between sites: three round trips to connect, and one way.
const FIRST_MESSAGE: i64 = 70_000;

/// The replay's time with each rank at a site of its own.
fn apart(script: &Script) -> i64 {
    let trace = script.trace();
    let topology = Topology::from_shape(&vec![vec![vec![1]]; trace.ranks()]);
    micros(
        Replay::new(&trace)
            .predict(&Placement::new(topology, (0..trace.ranks()).collect()).unwrap())
            .unwrap(),
    )
}

/// A call that takes no time, and starts or collects a request.
fn instant(script: &mut Script, rank: usize, time: i64, events: &[Event<'static>]) {
    script.event(rank, time, Event::Enter(Call { name: "call", location: "" }));
    events.iter().chain([&Event::Leave]).for_each(|&event| script.event(rank, time, event));
}

#[test]
fn a_receive_counts_from_where_it_is_collected() {
    for (collected, expected) in [(100_000, 100_000), (30, FIRST_MESSAGE + 100_000 - 30)] {
        let mut script = Script::flat(2);
        instant(&mut script, 1, 0, &[Event::Started(0)]);
        // It completes during a call that waits for something else.
        script.call(1, "wait", 10, 12);
        script.message((0, 0), (1, 11), 0);
        instant(&mut script, 1, collected, &[Event::Collected(0)]);
        script.call(1, "finish", 100_000, 100_000);
        assert!((apart(&script) - expected).abs() <= 1, "{}", apart(&script));
    }
}

#[test]
fn a_non_blocking_collective_advances_beside_the_work() {
    let mut script = Script::flat(3);
    script.collective = Some(0);
    (0..3).for_each(|rank| instant(&mut script, rank, 0, &[Event::Started(0)]));
    script.message((0, 1), (1, 2), 0);
    script.message((1, 3), (2, 4), 0);
    for (rank, time) in [(0, 10), (1, 100_000), (2, 10)] {
        instant(&mut script, rank, time, &[Event::Collected(0)]);
    }
    // Rank 1 passes the message on when it has it: not before, and not only after its work.
    assert_eq!(apart(&script), 2 * FIRST_MESSAGE);
}

/// Ten steps of 100 ms of work and a message to the neighbour in a ring, as they would go on `two_sites`.
fn ring() -> Trace {
    let mut script = two_sites();
    let mut time = 0;
    for step in 0..10 {
        let transit = if step == 0 { FIRST_MESSAGE } else { 10_000 };
        time += 100_000;
        for rank in 0..4 {
            script.call(rank, "send_recv", time, time + transit + 1);
        }
        for [from, to] in [[0, 2], [2, 1], [1, 3], [3, 0]] {
            script.message((from, time), (to, time + transit), from);
        }
        time += transit + 1;
    }
    script.trace()
}

#[test]
fn a_replay_on_the_traced_machines_takes_the_traced_time() {
    let trace = ring();
    assert!((Replay::new(&trace).predict(trace.placement()).unwrap() / trace.seconds() - 1.0).abs() < 1e-3);
}

#[test]
fn the_ranks_of_a_schedule_run_side_by_side() {
    let trace = ring();
    let topology = trace.placement().topology();
    for &algorithm in Algorithm::ALL {
        let schedule = trace.schedule(topology, algorithm, Sharing::InTurn).unwrap();
        assert!((1.0..=1.001 * trace.seconds()).contains(&schedule.makespan), "{schedule}");
        let slots = std::collections::BTreeSet::from_iter(schedule.tasks.iter().map(|it| &it.processor));
        assert!(slots.len() == 4 && schedule.tasks.iter().all(|it| it.start == 0.0), "{schedule}");
    }

    let small = Topology::from_hosts("a:2").unwrap();
    let shared = trace.schedule(&small, Algorithm::Heft, Sharing::InTurn).unwrap();
    assert!((2.0..2.2).contains(&shared.makespan), "{shared}");
    assert_fails(trace.schedule(&small, Algorithm::Heft, Sharing::OnePerSlot), "4 tasks do not fit");
}

/// The longest path by the nodes' times.
fn length(graph: &Graph) -> u64 {
    let mut starts = vec![0; graph.nodes().len()];
    for _ in graph.nodes() {
        for edge in graph.edges() {
            starts[edge.to] = starts[edge.to].max(starts[edge.from] + graph.nodes()[edge.from].microseconds);
        }
    }
    starts.iter().zip(graph.nodes()).map(|(start, node)| start + node.microseconds).max().unwrap()
}

#[test]
fn weights_are_work_and_tasks_of_different_ranks_stay_parallel() {
    let trace = ring();
    assert!(trace.graph().nodes().iter().all(|node| node.microseconds == 1_000_000));
    let tasks = trace.task_graph();
    assert_eq!(tasks.clone().into_dag(), tasks);
    assert_eq!(tasks.edges().iter().map(|edge| edge.messages).sum::<u64>(), 40);
    assert_eq!((tasks.nodes().len(), length(&tasks)), (44, 1_000_010));
}

#[test]
fn a_drawing_groups_ranks_by_site_and_widens_heavy_edges() {
    let graph = ring().graph();
    let text = graph.to_string();
    assert_eq!(text.matches("subgraph cluster_").count(), 2);
    assert!(
        text.contains(r#"]; "n2"; "n3"; }"#) && text.contains("penwidth = 6 ];\n\"n3\" -> \"n0\""),
        "{text}"
    );
    let again = graphs::read(&text).unwrap();
    assert_eq!((again.nodes(), again.edges()), (graph.nodes(), graph.edges()));
}

#[test]
fn a_connection_takes_what_it_took_in_the_trace() {
    for transit in [10_000, 30_000, FIRST_MESSAGE] {
        let mut script = two_sites();
        script.call(2, "recv", 0, transit + 1);
        script.message((0, 0), (2, transit), 0);
        assert_eq!(apart(&script), transit + 1);
    }
}

#[test]
fn a_collective_is_planned_anew_for_ranks_that_are_spread_otherwise() {
    const BYTES: usize = 1_250_000;
    for block_bytes in [Some(BYTES), None] {
        // On one node, rank 0 sends to each of the others.
        let mut script = Script::on(&[vec![vec![4]]]);
        script.collective = Some(0);
        for member in 0..4 {
            let planned = Collective {
                operation: "broadcast",
                request: 0,
                context: 0,
                sequence: 0,
                size: 4,
                first: 0,
                member,
                root: 0,
                block_bytes,
            };
            instant(&mut script, member as usize, 0, &[Event::Started(0), Event::Planned(planned)]);
            instant(&mut script, member as usize, 3, &[Event::Collected(0)]);
        }
        (1..4).for_each(|rank| script.message((0, 1), (rank, 2), BYTES));
        // The traced messages would cross the WAN twice, at 100 ms each.
        let predicted =
            micros(Replay::new(&script.trace()).predict(two_sites().trace().placement()).unwrap());
        assert!((0..10_000).contains(&(predicted - FIRST_MESSAGE - 100_000)), "{predicted}");
    }
}

/// A call that starts a request at once, and collects it when it ends.
fn blocking(script: &mut Script, rank: usize, name: &'static str, start: i64, end: i64) {
    script.event(rank, start, Event::Enter(Call { name, location: "" }));
    script.event(rank, start, Event::Started(0));
    script.event(rank, end, Event::Collected(0));
    script.event(rank, end, Event::Leave);
}

/// Within a cluster, rank 0 sends and then works for a second. Rank 1 works for a second and then receives.
fn send_to_late_receiver(bytes: usize, rendezvous: bool) -> Script {
    let mut script = Script::flat(2);
    script.rendezvous = rendezvous;
    let sent = if rendezvous { 1_000_003 } else { 2 };
    blocking(&mut script, 0, "send", 0, sent);
    script.call(0, "finish", sent + 1_000_000, sent + 1_000_000);
    script.call(1, "join", 0, 0);
    blocking(&mut script, 1, "recv", 1_000_000, 1_000_003);
    script.message((0, 1), (1, 1_000_002), bytes);
    script
}

fn millis(seconds: f64) -> i64 {
    (seconds * 1e3).round() as i64
}

#[test]
fn a_send_waits_for_its_receive_where_it_is_synchronous_or_over_the_eager_limit() {
    let one_node = Placement::new(Topology::from_hosts("a:2").unwrap(), vec![0, 0]).unwrap();
    for (bytes, rendezvous, expected) in
        [(8, false, [1000, 1000]), (8, true, [2000, 2000]), (100_000, false, [1000, 2000])]
    {
        let trace = send_to_late_receiver(bytes, rendezvous).trace();
        let predicted =
            [trace.placement(), &one_node].map(|it| millis(Replay::new(&trace).predict(it).unwrap()));
        assert_eq!(predicted, expected, "{bytes} bytes");
    }
    let synchronous = send_to_late_receiver(8, true);
    // The receiver's clearance crosses the WAN.
    assert_eq!(apart(&synchronous) / 1000, 2010);
    assert_eq!(length(&synchronous.trace().task_graph()) / 1000, 2000);
}

#[test]
fn a_send_waits_until_the_links_buffer_holds_the_rest() {
    // Between sites, 3 MB is eager and takes 240 ms, of which the last 21 are buffered.
    for messages in [1, 300] {
        let mut script = Script::flat(2);
        for number in 0..messages {
            blocking(&mut script, 0, "send", 2 * number, 2 * number + 2);
            script.message((0, 2 * number + 1), (1, 1000), 3_000_000 / messages as usize);
        }
        script.call(0, "finish", 1_000_000, 1_000_000);
        let blocked = apart(&script) - 1_000_000 - (FIRST_MESSAGE - 10_000);
        assert!((218_000..220_000).contains(&blocked), "{blocked} us for {messages}");
    }
}

#[test]
fn sends_that_would_deadlock_on_other_machines_are_replayed_as_buffered() {
    let mut script = Script::flat(2);
    for rank in 0..2 {
        blocking(&mut script, rank, "send", 0, 2);
        blocking(&mut script, rank, "recv", 3, 5);
        script.call(rank, "finish", 1_000_000, 1_000_000);
    }
    (0..2).for_each(|rank| script.message((rank, 1), (1 - rank, 4), 100_000));
    let one_node = Placement::new(Topology::from_hosts("a:2").unwrap(), vec![0, 0]).unwrap();
    assert_eq!(millis(Replay::new(&script.trace()).predict(&one_node).unwrap()), 1000);
}
