//! What all commands' arguments have in common, checked by walking them.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::{Command, CommandFactory, Parser};

use crate::{Cli, commands};

/// Every command, with the words that call it.
fn all_commands() -> Vec<(String, Command)> {
    let mut all = vec![("tierlink".to_owned(), Cli::command())];
    let mut next = 0;
    while let Some((words, command)) = all.get(next).cloned() {
        all.extend(command.get_subcommands().map(|sub| (format!("{words} {}", sub.get_name()), sub.clone())));
        next += 1;
    }
    all
}

/// The words of a shell line's first `tierlink` command.
fn words_of(example: &str) -> Vec<OsString> {
    let line = &example[example.find("tierlink ").expect("an example calls tierlink")..];
    let words = line.split('\'').enumerate().flat_map(|(index, part)| match index % 2 {
        0 => part.trim_end_matches(')').split_whitespace().collect(),
        _ => vec![part],
    });
    words.take_while(|word| !["|", ">"].contains(word)).map(Into::into).collect()
}

#[test]
fn the_arguments_are_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn every_command_has_examples_that_parse() {
    for (words, command) in all_commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let (_, examples) = help.split_once("Example").unwrap_or_else(|| panic!("{words} has no example"));
        let examples: Vec<_> = examples.lines().filter(|line| line.starts_with("  ")).collect();
        assert!(examples.iter().any(|example| example.contains(&words)), "no example calls {words}");
        for example in examples {
            let mut words = words_of(example);
            commands::run::respell(&mut words);
            // A rank program's arguments are checked too.
            let program = words.iter().rposition(|word| word == "tierlink").unwrap_or_default();
            for words in [&words[..], &words[program..]] {
                Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}\n{error}"));
            }
        }
    }
}

#[test]
fn everything_is_described() {
    for (words, command) in all_commands() {
        assert!(command.get_about().is_some(), "{words}");
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{words}: {}", argument.get_id());
        }
    }
}

#[test]
fn an_option_is_spelled_alike_everywhere() {
    let (mut short_of, mut long_of) = (BTreeMap::new(), BTreeMap::new());
    for (words, command) in all_commands() {
        for option in command.get_arguments().filter(|argument| !argument.is_positional()) {
            let (long, short) = (option.get_long().map(str::to_owned), option.get_short());
            let form = (short, option.get_action().takes_values());
            // `-n` is a count everywhere, so it does not stand for the `--ranks` that chooses some from a trace.
            let chooses_ranks = long.as_deref() == Some("ranks")
                && option.get_value_names().is_some_and(|names| names[0] == "LIST");
            if let Some(long) = long.clone().filter(|_| !chooses_ranks) {
                assert_eq!(*short_of.entry(long).or_insert(form), form, "{words}: {}", option.get_id());
            }
            if let Some(short) = short {
                assert_eq!(*long_of.entry(short).or_insert(long.clone()), long, "{words}: -{short}");
            }
        }
    }
}

#[test]
fn times_and_sizes_take_units() {
    let mut tried = 0;
    for (words, command) in all_commands() {
        for option in command.get_arguments() {
            let values = match option.get_value_names().map(|names| names[0].as_str()) {
                Some("TIME") => ["90", "1.5s", "250ms"],
                Some("SIZE" | "SIZES") => ["4096", "64KiB", "1MB"],
                Some(name @ ("SECONDS" | "BYTES")) => panic!("{words}: {name} should be TIME or SIZE"),
                _ => continue,
            };
            let alone = clap::Arg::new("value").value_parser(option.get_value_parser().clone());
            let parses = |value| Command::new("x").arg(&alone).try_get_matches_from(["x", value]).is_ok();
            assert!(values.into_iter().all(parses) && !parses("3furlongs"), "{words}: {}", option.get_id());
            tried += 1;
        }
    }
    assert!(tried > 0);
}
