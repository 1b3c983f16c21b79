//! The solver's history of measurements.

#![no_main]

// The reader is private, and its crate would bring the matrix kernels with it.
#[allow(dead_code)]
#[path = "../../apps/solve/src/survey/history.rs"]
mod history;

/// Stands in for the function that `history` takes from its parent.
fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().last().unwrap_or_default()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Old samples are dropped, so `NOW` stands for the time.
    let now = std::time::UNIX_EPOCH.elapsed().expect("it is past 1970").as_secs().to_string();
    let text = str::from_utf8(input).map(|text| text.replace("NOW", &now));
    let file = tierlink_fuzz::file_of(text.as_ref().map_or(input, String::as_bytes));
    if let Ok(mut history) = history::History::open(file.path()) {
        history.record("node", [1.0, 2.0]);
    }
});
