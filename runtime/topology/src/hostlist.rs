//! Slurm's notation for many hosts: `para[01-16],login`.

use std::fmt::Write;
use std::net::Ipv6Addr;

use crate::limits::{MAX_NAME_BYTES, MAX_NODES, MAX_RANKS};
use crate::text::quoted;
use crate::{Error, Result};

/// The names of a hostlist, in order and with duplicates. A range's lower bound sets its zero padding.
///
/// ```
/// assert_eq!(tierlink_topology::hostlist::expand("n[08-10].lyon,login")?, ["n08.lyon", "n09.lyon", "n10.lyon", "login"]);
/// # Ok::<(), tierlink_topology::Error>(())
/// ```
///
/// # Errors
/// If the list is malformed, or names more than [`MAX_NODES`] hosts.
pub fn expand(list: &str) -> Result<Vec<String>> {
    let explain =
        |error: Error| Error::new(error.kind(), format!("hostlist {}: {}", quoted(list), error.cause()));
    let patterns = items(list).map(Pattern::parse).collect::<Result<Vec<_>>>().map_err(explain)?;
    let count = patterns.iter().map(Pattern::count).fold(0, u64::saturating_add);
    if count > MAX_NODES as u64 {
        return Err(explain(Error::limit(format!(
            "it names more than {MAX_NODES} hosts, which is the limit"
        ))));
    }
    Ok(patterns.iter().flat_map(Pattern::names).collect())
}

/// A hostlist that [`expand`]s to these names, in this order.
pub fn compress<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let names: Vec<S> = names.into_iter().collect();
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    let mut items = Vec::new();
    let mut rest = names.as_slice();
    while let [first, others @ ..] = rest {
        let affixes = others.first().and_then(|second| affixes(first, second));
        let numbers: Vec<&str> = rest.iter().map_while(|name| number_within(name, affixes?)).collect();
        items.push(match affixes {
            Some((prefix, suffix)) => format!("{prefix}[{}]{suffix}", ranges(&numbers)),
            None => (*first).to_owned(),
        });
        rest = &rest[numbers.len().max(1)..];
    }
    items.join(",")
}

/// Expands Slurm's counts per node, as in `SLURM_TASKS_PER_NODE`: `2(x3),1` is 2, 2, 2, 1.
///
/// # Errors
/// If the text is malformed, or covers more than [`MAX_NODES`] nodes.
#[doc(hidden)]
pub fn expand_counts(text: &str) -> Result<Vec<usize>> {
    let mut counts = Vec::new();
    for item in text.split(',').map(str::trim) {
        let (count, times) =
            item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        let (Ok(count @ ..=MAX_RANKS), Ok(times)) = (count.parse::<usize>(), times.parse::<usize>()) else {
            return Err(Error::invalid(format!(
                "{} is not a list of task counts such as 2(x3),1",
                quoted(text)
            )));
        };
        crate::validate::node_count(counts.len().saturating_add(times))?;
        counts.resize(counts.len() + times, count);
    }
    Ok(counts)
}

/// Splits at commas and blanks outside brackets.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut bracketed = false;
    list.split(move |c: char| {
        bracketed = c == '[' || (bracketed && c != ']');
        !bracketed && (c == ',' || c.is_whitespace())
    })
    .filter(|item| !item.is_empty())
}

/// Whether this is a bare IPv6 address, with or without a zone.
pub(crate) fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, ""));
    address.parse::<Ipv6Addr>().is_ok()
        && zone.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Text and bracketed ranges in alternation.
struct Pattern<'a> {
    fields: Vec<(&'a str, Vec<Run>)>,
    suffix: &'a str,
}

struct Run {
    first: u64,
    last: u64,
    width: usize,
}

const MAX_DIGITS: usize = 18;

impl<'a> Pattern<'a> {
    fn parse(item: &'a str) -> Result<Self> {
        let mut fields = Vec::new();
        if let Some(address) =
            item.strip_prefix('[').and_then(|item| item.strip_suffix(']')).filter(|item| is_ipv6(item))
        {
            return Ok(Self { fields, suffix: address });
        }
        let mut longest = 0;
        let mut rest = item;
        while let Some((text, after)) = rest.split_once('[').filter(|(text, _)| !text.contains(']')) {
            let (inside, after) =
                after.split_once(']').ok_or_else(|| Error::invalid("a `[` is never closed"))?;
            let runs = inside.split(',').map(Run::parse).collect::<Result<Vec<_>>>()?;
            longest += text.len() + runs.iter().map(|run| run.width).max().unwrap_or(0);
            fields.push((text, runs));
            rest = after;
        }
        if rest.contains(']') {
            return Err(Error::invalid("a `]` has no `[`"));
        }
        if longest + rest.len() > MAX_NAME_BYTES {
            return Err(Error::limit(format!("a name is over the limit of {MAX_NAME_BYTES} bytes")));
        }
        Ok(Self { fields, suffix: rest })
    }

    fn count(&self) -> u64 {
        let numbers =
            |runs: &[Run]| runs.iter().map(|run| run.last - run.first + 1).fold(0, u64::saturating_add);
        self.fields.iter().map(|(_, runs)| numbers(runs)).fold(1, u64::saturating_mul)
    }

    fn names(&self) -> Vec<String> {
        let mut names = vec![String::new()];
        for (index, (text, runs)) in self.fields.iter().enumerate() {
            let numbers =
                runs.iter().flat_map(|run| (run.first..=run.last).map(|number| (number, run.width)));
            let tails: Vec<String> =
                numbers.map(|(number, width)| format!("{text}{number:0width$}")).collect();
            // Slurm's order: the last field varies fastest, then the first, the second and so on.
            names = if index + 1 == self.fields.len() {
                names.iter().flat_map(|stem| tails.iter().map(move |tail| format!("{stem}{tail}"))).collect()
            } else {
                tails.iter().flat_map(|tail| names.iter().map(move |stem| format!("{stem}{tail}"))).collect()
            };
        }
        names.iter_mut().for_each(|name| name.push_str(self.suffix));
        names
    }
}

impl Run {
    fn parse(text: &str) -> Result<Self> {
        let (low, high) = text.split_once('-').unwrap_or((text, text));
        let (low, high) = (low.trim(), high.trim());
        match (number(low), number(high)) {
            (Some(first), Some(last)) if first <= last => Ok(Self { first, last, width: low.len() }),
            (Some(_), Some(_)) => Err(Error::invalid(format!("the range {} runs backwards", quoted(text)))),
            _ => Err(Error::invalid(format!("{} is not a number or a range such as 1-4", quoted(text)))),
        }
    }
}

fn number(digits: &str) -> Option<u64> {
    let valid = digits.len() <= MAX_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| valid)
}

/// The text around the one number in which two names differ.
fn affixes<'a>(a: &'a str, b: &str) -> Option<(&'a str, &'a str)> {
    let is_digit = |c: char| c.is_ascii_digit();
    let common: usize = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum();
    let prefix = a[..common].trim_end_matches(is_digit);
    let affixes = (prefix, a[prefix.len()..].trim_start_matches(is_digit));
    number_within(a, affixes).and(number_within(b, affixes)).map(|_| affixes)
}

fn number_within<'a>(name: &'a str, (prefix, suffix): (&str, &str)) -> Option<&'a str> {
    name.strip_prefix(prefix)?.strip_suffix(suffix).filter(|digits| number(digits).is_some())
}

fn ranges(numbers: &[&str]) -> String {
    let mut out = String::new();
    let mut rest = numbers;
    while let [first, ..] = rest {
        let (start, width) = (number(first).unwrap_or(0), first.len());
        let length =
            rest.iter().zip(start..).take_while(|&(digits, n)| *digits == format!("{n:0width$}")).count();
        let separator = if out.is_empty() { "" } else { "," };
        let _ = match length {
            1 => write!(out, "{separator}{first}"),
            _ => write!(out, "{separator}{first}-{}", rest[length - 1]),
        };
        rest = &rest[length..];
    }
    out
}
