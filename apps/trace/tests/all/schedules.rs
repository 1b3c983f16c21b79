use std::fs;

use proptest::prelude::*;
use tierlink_topology::Topology;
use tierlink_trace::{Algorithm, Booking, Problem, Schedule, Sharing};

use crate::graphs;
use crate::script::{assert_fails, file, micros, reference};

const NO_EDGES: &str = "from to cost";

fn problem(costs: &str, edges: &str) -> tierlink_trace::Result<Problem> {
    let (costs, edges) = (file(costs), file(edges));
    Problem::read_tables(&costs.1, &edges.1)
}

fn booking<'a>(schedule: &'a Schedule, task: &str) -> &'a Booking {
    schedule.tasks.iter().find(|booking| booking.task == task).unwrap()
}

#[test]
#[ignore = "needs the samples in TIERLINK_REFERENCE"]
fn the_papers_schedules_are_reproduced() {
    let table = |name: &str| fs::read_to_string(reference(&format!("taskgraphs/{name}.tsv"))).unwrap();
    let (expected, bookings) = (table("expected"), table("schedules"));
    for graph in ["heft2002", "peft2014"] {
        let problem = problem(&table(&format!("{graph}_costs")), &table(&format!("{graph}_edges"))).unwrap();
        for &algorithm in Algorithm::ALL {
            let schedule = problem.schedule(algorithm);
            let key = format!("{graph}\t{}\t", format!("{algorithm:?}").to_uppercase());
            let order: Vec<_> = schedule.tasks.iter().map(|booking| booking.task.as_str()).collect();
            let row = format!("{key}{0}\t{0}\t{1}", schedule.makespan, order.join(" "));
            assert!(expected.lines().any(|line| line == row), "{row}");
            for line in bookings.lines().filter_map(|line| line.strip_prefix(&key)) {
                let Booking { task, processor, start, finish, .. } =
                    booking(&schedule, line.split('\t').next().unwrap());
                assert_eq!(line, format!("{task}\t{}\t{start}\t{finish}", &processor[1..]));
            }
        }
    }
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
