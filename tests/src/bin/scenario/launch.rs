//! Ranks for the launcher's tests.

use crate::Outcome;

pub fn run(name: &str, args: &[String]) -> Outcome {
    match name {
        "arguments" => println!("{args:?}"),
        _ => return Err(format!("no scenario {name}").into()),
    }
    Ok(())
}
