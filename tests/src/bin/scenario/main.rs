//! The rank program of the end-to-end tests: `scenario TOPIC NAME [ARG...]`.
//!
//! Each topic is a module with a `run(name, args)`. One program for all saves linking many.

mod chaos;
mod deploy;
mod faults;
mod launch;
mod mistakes;
mod network;
mod process;
mod service;
mod survival;
mod trace;
mod windows;

use std::process::ExitCode;

/// What a scenario returns. An error is printed, and the exit status is 1.
type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    tierlink_launch::run_agent_if_asked();
    let words: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match words.as_slice() {
        [topic, name, args @ ..] => match topic.as_str() {
            "deploy" => deploy::run(name, args),
            "launch" => launch::run(name, args),
            "network" => network::run(name, args),
            "process" => process::run(name, args),
            "trace" => trace::run(name, args),
            "chaos" => chaos::run(name, args),
            "faults" => faults::run(name, args),
            "mistakes" => mistakes::run(name, args),
            "service" => service::run(name, args),
            "survival" => survival::run(name, args),
            "windows" => windows::run(name, args),
            _ => Err(format!("no topic {topic}").into()),
        },
        _ => Err("usage: scenario TOPIC NAME [ARG...]".into()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("scenario: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
