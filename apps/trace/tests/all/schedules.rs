use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tierlink_topology::Topology;
use tierlink_trace::{Algorithm, Booking, Problem, Schedule, Sharing};

use crate::graphs;
use crate::script::{assert_fails, file, micros};

const NO_EDGES: &str = "from to cost";

fn problem(costs: &str, edges: &str) -> tierlink_trace::Result<Problem> {
    let (costs, edges) = (file(costs), file(edges));
    Problem::read_tables(&costs.1, &edges.1)
}

fn booking<'a>(schedule: &'a Schedule, task: &str) -> &'a Booking {
    schedule.tasks.iter().find(|booking| booking.task == task).unwrap()
}

/// A cost is `TASK P1 P2 P3`, an edge `FROM TO COST`, and a booking `TASK PROCESSOR START-FINISH`, in the order of booking.
#[track_caller]
fn assert_schedules(costs: &str, edges: &str, expected: [(Algorithm, &str); 3]) {
    let table = |heading: &str, rows: &str| format!("{heading}\n{}", rows.replace(", ", "\n"));
    let problem = problem(&table("task P1 P2 P3", costs), &table("from to cost", edges)).unwrap();
    for (algorithm, bookings) in expected {
        let schedule = problem.schedule(algorithm);
        let shown = |it: &Booking| format!("{} {} {}-{}", it.task, it.processor, it.start, it.finish);
        assert_eq!(Vec::from_iter(schedule.tasks.iter().map(shown)).join(", "), bookings, "{algorithm:?}");
        assert_eq!(schedule.makespan, booking(&schedule, "10").finish);
    }
}

/// The example of Topcuoglu, Hariri and Wu (2002), with their makespans of 80 for HEFT and 86 for CPOP. PEFT's schedule
/// is not theirs, but was computed apart from this crate.
#[test]
fn the_example_of_hefts_paper_is_reproduced() {
    let costs = "1 14 16 9, 2 13 19 18, 3 11 13 19, 4 13 8 17, 5 12 13 10, 6 13 16 9, 7 7 15 11, 8 5 11 14, \
             9 18 12 20, 10 21 7 16";
    let edges = "1 2 18, 1 3 12, 1 4 9, 1 5 11, 1 6 14, 2 8 19, 2 9 16, 3 7 23, \
             4 8 27, 4 9 23, 5 9 13, 6 8 15, 7 10 17, 8 10 11, 9 10 13";
    assert_schedules(
        costs,
        edges,
        [
            (
                Algorithm::Heft,
                "1 P3 0-9, 3 P3 9-28, 4 P2 18-26, 2 P1 27-40, 5 P3 28-38, \
                 6 P2 26-42, 9 P2 56-68, 7 P3 38-49, 8 P1 57-62, 10 P2 73-80",
            ),
            (
                Algorithm::Cpop,
                "1 P2 0-16, 2 P2 16-35, 3 P1 28-39, 7 P1 39-46, 4 P3 25-42, \
                 5 P2 35-48, 9 P2 65-77, 6 P3 42-51, 8 P3 54-68, 10 P2 79-86",
            ),
            (
                Algorithm::Peft,
                "1 P2 0-16, 4 P2 16-24, 2 P2 24-43, 5 P3 27-37, 3 P1 28-39, \
                 6 P1 39-52, 7 P1 52-59, 9 P2 50-62, 8 P1 62-67, 10 P2 78-85",
            ),
        ],
    );
}

/// The example of Arabnejad and Barbosa (2014), with their makespan of 122 for PEFT. The other schedules were computed apart
/// from this crate.
#[test]
fn the_example_of_pefts_paper_is_reproduced() {
    let costs = "1 22 21 36, 2 22 18 18, 3 32 27 43, 4 7 10 4, 5 29 27 35, 6 26 17 24, 7 14 25 30, 8 29 23 36, \
             9 15 21 8, 10 13 16 33";
    let edges = "1 2 17, 1 3 31, 1 4 29, 1 5 13, 1 6 7, 2 8 3, 2 9 30, 3 7 16, \
             4 8 11, 4 9 7, 5 9 57, 6 8 5, 7 10 9, 8 10 42, 9 10 7";
    assert_schedules(
        costs,
        edges,
        [
            (
                Algorithm::Heft,
                "1 P2 0-21, 5 P2 21-48, 6 P3 28-52, 2 P1 38-60, 4 P3 52-56, \
                 3 P2 48-75, 8 P1 67-96, 7 P2 75-100, 9 P3 105-113, 10 P1 120-133",
            ),
            (
                Algorithm::Cpop,
                "1 P1 0-22, 5 P1 22-51, 4 P3 51-55, 3 P2 53-80, 7 P2 80-105, \
                 2 P1 51-73, 9 P1 73-88, 6 P2 29-46, 8 P3 76-112, 10 P1 154-167",
            ),
            (
                Algorithm::Peft,
                "1 P1 0-22, 4 P1 22-29, 6 P2 29-46, 2 P1 29-51, 3 P1 51-83, \
                 5 P3 35-70, 8 P2 54-77, 7 P1 83-97, 9 P3 81-89, 10 P2 106-122",
            ),
        ],
    );
}

#[test]
fn peft_looks_ahead_where_heft_is_greedy() {
    let problem = problem("a 1 2\nb 50 3", "a b 20").unwrap();
    let makespans =
        [Algorithm::Heft, Algorithm::Cpop, Algorithm::Peft].map(|it| problem.schedule(it).makespan);
    assert_eq!(makespans, [24.0, 5.0, 5.0]);
}

#[test]
fn tables_may_come_from_a_spreadsheet() {
    let costs = "# by hand\r\n\"P1\";\"P2\";\"Task\"\r\n1;2;a\r\n;;\r\n50;3;b";
    let problem = problem(costs, "Cost,note,To,From\n20,slow,b,a").unwrap();
    assert_eq!(problem.schedule(Algorithm::Heft).makespan, 24.0);
}

#[test]
fn titles_quotes_and_decimal_commas_change_nothing() {
    for (costs, edges) in [
        (
            "Costs, in seconds\n\ntask;P1;P2;note\na;1,5;2;\"x;\ny\"\nb;50;3;",
            "My edges\nsource,target,weight\na,b,20",
        ),
        (",0,1\na,1.5,2\nb,50,3", ",from,to,cost,\n,a,b,20,"),
        ("job  cpu  gpu\n\"a, first\"  1.5  2\nb  50  3", "\"a, first\",b,20"),
    ] {
        assert_eq!(problem(costs, edges).unwrap().schedule(Algorithm::Heft).makespan, 24.5, "{costs}");
    }
    // An edge shows that this is a task.
    assert_eq!(problem("a 4\nb 4\nsum 8", "a sum 0").unwrap().schedule(Algorithm::Heft).makespan, 16.0);
}

#[test]
fn costs_that_may_mean_something_else_are_refused() {
    for (costs, cause) in [
        ("task\tP1\tP2\na\t10\t20\nb\t\t20\t5", ":3: the cell in column 2 is empty"),
        ("a,10,20\nb,,20", ":2: the cell in column 2 is empty"),
        ("task,P1\na,10\nb,10,5", ":3: column 3 has `5`, but no heading"),
        ("task P1 P2\na 10 20\nb 10 20\nTotal 20 40", ":4: the row `Total` is the sum of the others"),
        ("task P1 P2\na 10 20\nb 10 20\nSumme 20 40", ":4: the row `Summe` is the sum of the others"),
        ("task P1 P2\nAverage 10 20\na 10 20\nb 10 20", ":2: the row `Average` looks like a summary"),
        ("task P1 P2 Mean\na 10 20 15\nb 10 20 15", ":1: the column `Mean` does not look like a processor"),
        ("task P1 P2 Summe\na 10 20 30\nb 1 2 3", ":1: the column `Summe` is the sum of the others"),
        ("task P1 P1\na 1 2\nb 1 2", ":1: the column `P1` is there twice"),
        ("job 1 2\na 10 20\nb 10 20", ":1: the row `job` may be a task or the headings"),
        ("task;P1\na;1,234\nb;1", ":2: `1,234` may have decimals or thousands"),
        ("task;P1\na;1.234\nb;1,5", ":2: `1.234` may have decimals or thousands"),
        ("task,P1,note\n\na,1,\"x\nb,2,y", ":3: a quote is never closed"),
    ] {
        assert_fails(problem(costs, "a b 5"), cause);
    }
}

#[test]
fn edges_that_may_mean_something_else_are_refused() {
    for (edges, cause) in [
        ("task\tdepends_on\tcost\nb\ta\t5", ":1: expected the headings from, to and cost, but found `task`"),
        ("from,to,cost,latency\na,b,5,1", "but found `latency`"),
        ("from,to\na,b", "but `cost` is missing"),
        ("", "the file is empty"),
        ("# none\n\n", "the file is empty"),
        ("from,to,cost\na,,5", ":2: the cell in column 2 is empty"),
        ("a b 5 1", ":1: expected 3 columns"),
    ] {
        assert_fails(problem("a 10 20\nb 10 20", edges), cause);
    }
}

#[test]
fn a_short_task_fills_a_gap() {
    let schedule = problem("task,x,y\na,1,90\nb,90,1\nc,30,5", "from,to,cost\na,b,10")
        .unwrap()
        .schedule(Algorithm::Heft);
    assert_eq!(
        (booking(&schedule, "b").start, booking(&schedule, "c").start, schedule.makespan),
        (11.0, 0.0, 12.0)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn schedules_are_feasible(
        costs in prop::collection::vec(prop::array::uniform3(0..20u8), 10),
        edges in prop::collection::vec((0..10usize, 0..10usize, 0..30u8), 0..25),
    ) {
        let mut edges: Vec<_> = edges.into_iter().filter(|(from, to, _)| from > to).collect();
        edges.sort_unstable();
        edges.dedup_by_key(|&mut (from, to, _)| (from, to));
        let problem = problem(
            &costs.iter().enumerate().fold("task,x1,x2,x3".to_owned(), |table, (task, [a, b, c])| format!("{table}\n{task},{a},{b},{c}")),
            &edges.iter().fold(NO_EDGES.to_owned(), |table, (from, to, cost)| format!("{table}\n{from} {to} {cost}")),
        ).unwrap();
        for &algorithm in Algorithm::ALL {
            let schedule = problem.schedule(algorithm);
            let of = |task: usize| booking(&schedule, &task.to_string());
            for &(from, to, cost) in &edges {
                let delay = if of(from).processor == of(to).processor { 0 } else { cost };
                prop_assert!(of(from).finish + f64::from(delay) <= of(to).start);
            }
            for (task, costs) in costs.iter().enumerate() {
                let processor = schedule.processors.iter().position(|name| *name == of(task).processor).unwrap();
                prop_assert_eq!(of(task).finish - of(task).start, f64::from(costs[processor]));
                for other in (0..task).map(of).filter(|other| other.processor == of(task).processor) {
                    prop_assert!(other.finish.min(of(task).finish) <= other.start.max(of(task).start));
                }
            }
        }
    }
}

#[test]
fn a_graph_is_scheduled_by_the_speeds_of_nodes_and_links() {
    let topology = Topology::parse(
        r#"site = [
            { name = "a", uplink = { latency = "1ms", bandwidth = "8Mbit/s" }, cluster = [{ name = "a", nodes = "slow", gflops = 10 }] },
            { name = "b", uplink = { latency = "1ms", bandwidth = "8Mbit/s" }, cluster = [{ name = "b", nodes = "fast", gflops = 30 }] },
        ]"#,
    )
    .unwrap();
    let text =
        r#"digraph { n0 [label="0-3000"]; n1 [label="1-3000"]; n0 -> n1 [label="2-1000-0"]; n1 -> n0 }"#;
    let schedule = |sharing| {
        Problem::from_graph(graphs::read(text).unwrap(), &topology, sharing)
            .unwrap()
            .schedule(Algorithm::Heft)
    };

    assert_eq!(micros(schedule(Sharing::InTurn).makespan), 2000 + 2000);
    let apart = schedule(Sharing::OnePerSlot);
    assert_eq!(
        ["n0", "n1", "n0'"].map(|task| booking(&apart, task).processor.as_str()),
        ["fast:0", "slow:0", "fast:0"]
    );
    assert_eq!(micros(apart.makespan), 2000 + (2 * 2000 + 1000) + 6000 + 2000);
}

#[test]
fn a_task_waits_for_each_of_two_edges_from_one_task() {
    for edges in ["a b 5\na b 7", "a b 7\na b 5"] {
        let problem = problem("task P1 P2\na 1 99\nb 99 1", edges).unwrap();
        assert_eq!(problem.schedule(Algorithm::Heft).makespan, 1.0 + 7.0 + 1.0);
    }
}

#[test]
fn the_gantt_chart_shows_names_as_text() {
    let schedule = problem("task\t<p>\n<b>&\t4", NO_EDGES).unwrap().schedule(Algorithm::Heft);
    let mut svg = Vec::new();
    schedule.write_gantt(&mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    assert!(svg.contains(">&#60;b&#62;&#38;</text>") && !svg.contains("<p>"));
    assert!(schedule.to_string().contains("<p>  [<b>&==="));
}

#[test]
fn bad_tables_are_refused_with_their_line() {
    let costs = "task P1 P2\na 1 2\nb 3 4\nc 1 1";
    assert_fails(problem("task P1 P2\na 1", ""), ":2: the cell in column 3 is empty");
    assert_fails(problem("a 1\na 2", ""), ":2: task `a` is listed twice");
    assert_fails(problem("a 1\nb NaN", ""), ":2: a cost must be from 0");
    assert_fails(problem("task P1", ""), "there are no tasks");
    assert_fails(problem(costs, "a b 1\nb z 1"), ":2: task `z` has no costs");
    assert_fails(problem(costs, "a b 1\n#REF! c 1"), ":2: task `#REF!` has no costs");
    assert_fails(problem(costs, "a b 1\nb c x"), ":2: expected a cost");
    assert_fails(problem(costs, "c a 1\nc c 1"), "task `c` is on a cycle");
}
