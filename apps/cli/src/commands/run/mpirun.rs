//! mpirun's long options with one dash, such as `-np`, which clap would read as a run of short ones.

use std::ffi::OsString;

use clap::{Arg, Args, Command};

/// Gives the long options of a `tierlink run` command line their second dash. Returns how many of the words
/// are ours and not its program's.
pub(crate) fn respell(words: &mut [OsString]) -> usize {
    let subcommand = words.iter().skip(1).position(|word| word != "--json").map(|index| index + 1);
    let Some(index) = subcommand.filter(|&index| words[index] == "run") else { return words.len() };
    index + 1 + respell_options(&mut words[index + 1..], &super::Args::augment_args(Command::new("run")))
}

/// Stops at the program, whose arguments are its own, and returns its position.
pub(super) fn respell_options(words: &mut [OsString], syntax: &Command) -> usize {
    let count = words.len();
    let mut words = words.iter_mut().enumerate();
    while let Some((position, word)) = words.next() {
        let Some(name) = word.to_str().and_then(|word| word.strip_prefix('-')).filter(|&name| name != "-")
        else {
            // An option with a value that is not text still starts with a dash.
            if word != "--" && word.as_encoded_bytes().starts_with(b"-") {
                continue;
            }
            return position;
        };
        let option = syntax.get_arguments().find(|option| is_named(option, name.trim_start_matches('-')));
        if option.is_some() && name.len() > 1 && !name.starts_with('-') {
            *word = format!("--{name}").into();
        }
        if let Some(option) =
            option.filter(|option| option.get_action().takes_values() && !option.is_require_equals_set())
        {
            words.nth(option.get_num_args().map_or(0, |count| count.min_values().saturating_sub(1)));
        }
    }
    count
}

fn is_named(option: &Arg, name: &str) -> bool {
    let mut short = option.get_short().into_iter().chain(option.get_all_short_aliases().unwrap_or_default());
    let mut long = option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
    short.any(|short| name.chars().eq([short])) || long.any(|long| long == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_options_before_the_program_are_respelled() {
        let line = "tierlink run --detach -np 2 -x -ppn --emulate -n3 -machinefile f prog -np 4";
        let mut words: Vec<OsString> = line.split(' ').map(Into::into).collect();
        assert_eq!(respell(&mut words), 11);
        let expected = "tierlink run --detach --np 2 -x -ppn --emulate -n3 --machinefile f prog -np 4";
        assert_eq!(words.join(" ".as_ref()), expected);
    }
}
