use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;
use tierlink_trace::{Format, Trace};
use tierlink_trace_format::Event;

use crate::script::{Script, file, ping_pong};

const AWKWARD: &str = "</title><script>alert(\"1\")</script> # \\\n&";

pub fn exported(trace: &Trace, format: Format) -> String {
    let mut bytes = Vec::new();
    trace.export(format, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn chrome_events(trace: &Trace) -> Vec<Value> {
    let document: Value = serde_json::from_str(&exported(trace, Format::Chrome)).unwrap();
    document["traceEvents"].as_array().unwrap().clone()
}

/// When each message left and arrived, in microseconds.
pub fn arrows(trace: &Trace) -> Vec<(i64, i64)> {
    let mut arrows: BTreeMap<_, (_, _)> = BTreeMap::new();
    for event in chrome_events(trace).iter().filter(|event| event["id"].is_u64()) {
        let arrow = arrows.entry(event["id"].as_u64()).or_default();
        *if event["ph"] == "s" { &mut arrow.0 } else { &mut arrow.1 } = event["ts"].as_f64();
    }
    arrows.into_values().map(|(sent, received)| (sent.unwrap() as i64, received.unwrap() as i64)).collect()
}

/// With an awkward name, a region that overlaps a call, and a message that never arrives.
fn awkward_trace() -> Trace {
    let mut script = ping_pong(Script::flat(3));
    script.event(1, 5, Event::BeginRegion(AWKWARD));
    script.event(1, 120, Event::EndRegion);
    script.event(1, 150, Event::BeginRegion(""));
    script.message((0, 102), (2, 103), 8);
    let dir = script.write();
    std::fs::remove_file(dir.path().join("rank-2.trace")).unwrap();
    Trace::read(dir.path()).unwrap()
}

#[test]
fn chrome_json_keeps_names_and_binds_each_arrow_to_a_slice() {
    let trace = awkward_trace();
    assert_eq!(arrows(&trace), [(101, 130), (201, 240)]);
    let events = chrome_events(&trace);
    assert!(events.iter().any(|event| event["name"] == AWKWARD && event["dur"] == 115.0));
    for [slice, end] in events.array_windows().filter(|[_, event]| event["id"].is_u64()) {
        assert!(slice["ph"] == "X" && slice["ts"] == end["ts"] && slice["tid"] == end["tid"]);
    }
}

#[test]
#[ignore = "needs pj_dump, from pajeng"]
fn pj_dump_reads_paje() {
    let (_dir, path) = file(exported(&awkward_trace(), Format::Paje));
    let dump = Command::new("timeout").args(["60", "pj_dump"]).arg(path).output().unwrap();
    assert!(dump.status.success(), "{dump:?}");
    let text = String::from_utf8(dump.stdout).unwrap();
    let count = |kind| text.lines().filter(|line| line.starts_with(kind)).count();
    assert_eq!((count("Link"), count("State")), (2, 8), "{text}");
}

#[test]
fn intel_text_keeps_the_graph_and_the_times() {
    let trace = awkward_trace();
    let (_dir, path) = file(exported(&trace, Format::Intel));
    let again = Trace::read(path).unwrap();
    assert_eq!(
        (again.graph().nodes(), again.graph().edges()),
        (trace.graph().nodes(), trace.graph().edges())
    );
    assert_eq!(again.compute_seconds(1), trace.compute_seconds(1));
    // The original lacks a rank.
    assert!(!again.is_complete());
}

fn report(trace: &Trace) -> String {
    let mut bytes = Vec::new();
    trace.write_report(AWKWARD, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn the_report_shows_names_as_text_and_loads_nothing() {
    let page = report(&awkward_trace());
    assert!(page.contains("&#60;script&#62;alert(&#34;1&#34;)"));
    // The page's own two, and none from the names in its data.
    assert_eq!((page.matches("<script").count(), page.matches("</script").count()), (2, 2));
    assert!(["src=", "href=", "url(", "innerHTML"].iter().all(|text| !page.contains(text)));
}

fn report_data(script: &Script) -> Value {
    let page = report(&script.trace());
    let (_, data) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn a_long_trace_is_summarised_without_losing_time_or_its_long_steps() {
    assert_eq!(report_data(&ping_pong(Script::flat(2)))["resolution"], 0);

    // The page's room is divided among the ranks, so one busy rank of many soon has too little.
    let mut script = Script::flat(100);
    (1..100).for_each(|rank| script.call(rank, "join", 0, 0));
    (0..210_000).for_each(|step| script.call(0, "test", 4 * step, 4 * step + 1));
    script.call(0, "long", 900_000, 1_000_000);
    let data = report_data(&script);
    let pieces: Vec<i64> = serde_json::from_value(data["ranks"][0]["pieces"].clone()).unwrap();
    assert!(data["resolution"].as_i64() > Some(0) && pieces.len() / 5 <= 4000, "{}", pieces.len());
    assert_eq!(pieces.iter().step_by(5).sum::<i64>(), 1_000_000_000);
    // 75% work and 25% in calls, to the base 101.
    assert_eq!((pieces[1], pieces[3]), (4, 75 + 25 * 101));
    assert_eq!(pieces[pieces.len() - 5..][..2], [100_000_000, 1]);
}

#[test]
fn an_arrow_that_takes_no_time_still_ends_after_it_starts() {
    let mut script = Script::flat(2);
    script.message((1, 5), (0, 5), 8);
    let events = chrome_events(&script.trace());
    let time = |phase: &str| events.iter().find(|event| event["ph"] == phase).unwrap()["ts"].as_f64();
    assert!(time("s") < time("f"));
}
