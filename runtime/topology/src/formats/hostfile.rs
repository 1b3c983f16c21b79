//! Open MPI hostfiles, MPICH machinefiles, the host files of PBS, LSF and Grid Engine, and `-H`: one reader takes what
//! any of them does.

use std::collections::{HashMap, HashSet};

use super::{numbered_lines, words};
use crate::hostlist::{self, is_ipv6};
use crate::limits::MAX_RANKS;
use crate::spec::Origin;
use crate::text::{quoted, suggestion};
use crate::validate::node_count;
use crate::{Error, NodeSpec, Result, Spec, Topology};

pub(super) fn parse(text: &str) -> Result<Spec> {
    let mut hosts = Hosts::default();
    let mut open_comment = None;
    for (number, line) in numbered_lines(text) {
        if let [host, options @ ..] = words(&without_comments(line, number, &mut open_comment)).as_slice() {
            let mut entry = Entry::parse(host).map_err(|error| error.at(number))?;
            let options = match options {
                // Grid Engine writes `HOST SLOTS QUEUE@HOST PROCESSORS`.
                [slots, queue, ..] if is_number(slots) && queue.contains('@') => &[format!("slots={slots}")],
                _ => options,
            };
            options
                .iter()
                .try_for_each(|option| entry.set_option(option))
                .map_err(|error| error.at(number))?;
            hosts.add(entry, Origin(Some(number))).map_err(|error| error.at(number))?;
        }
    }
    match open_comment {
        Some(line) => Err(Error::invalid("this `/*` comment is never closed").at(line)),
        None => hosts.finish(),
    }
}

impl Topology {
    /// Parses mpirun's `-H a:2,b`. A host has one slot each time that it is named without a count;
    /// `a:*` has as many as cores.
    ///
    /// # Errors
    /// If a host or a count is not valid.
    pub fn from_hosts(list: &str) -> Result<Self> {
        Self::from_host_list(list, Some(1))
    }

    /// As [`Self::from_hosts`], but a host that is named once without a count has no stated slots, as in a hostfile.
    ///
    /// # Errors
    /// If a host or a count is not valid.
    pub fn from_bare_hosts(list: &str) -> Result<Self> {
        Self::from_host_list(list, None)
    }

    fn from_host_list(list: &str, slots_if_bare: Option<usize>) -> Result<Self> {
        let mut hosts = Hosts::default();
        for item in hostlist::items(list) {
            let entry = match item.strip_suffix(":*").or(item.strip_suffix(":auto")) {
                Some(host) => Entry::parse(host)?,
                None => {
                    Entry::parse(item).map(|entry| Entry { slots: entry.slots.or(slots_if_bare), ..entry })?
                }
            };
            hosts.add(entry, Origin::default())?;
        }
        Self::new(hosts.finish()?)
    }

    /// The nodes as an Open MPI hostfile.
    pub fn to_hostfile(&self) -> String {
        self.node_lines(|index, node| {
            let user = self.access(index).user.map(|user| user + "@").unwrap_or_default();
            let slots = node.stated_slots().map(|slots| format!(" slots={slots}")).unwrap_or_default();
            let most = node.max_slots().map(|most| format!(" max-slots={most}")).unwrap_or_default();
            format!("{user}{}{slots}{most}", node.name())
        })
    }

    /// The nodes as an MPICH machinefile.
    pub fn to_machinefile(&self) -> String {
        self.node_lines(|index, node| {
            let name = node.name();
            let user = self.access(index).user.map(|user| format!(" user={user}")).unwrap_or_default();
            match node.stated_slots() {
                Some(slots) if is_ipv6(name) => format!("[{name}]:{slots}{user}"),
                Some(slots) => format!("{name}:{slots}{user}"),
                None => format!("{name}{user}"),
            }
        })
    }

    fn node_lines(&self, line: impl Fn(usize, &crate::Node) -> String) -> String {
        self.nodes().iter().enumerate().map(|(index, node)| line(index, node) + "\n").collect()
    }
}

/// Drops `#`, `//` and `/* */` comments. `open` holds the line on which an unfinished one began.
fn without_comments(line: &str, number: usize, open: &mut Option<usize>) -> String {
    let mut kept = String::new();
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        match (open.is_some(), c, chars.peek()) {
            (true, '*', Some('/')) | (false, '/', Some('*')) => {
                *open = open.xor(Some(number));
                chars.next();
                kept.push(' ');
            }
            (true, ..) => {}
            (false, '#', _) | (false, '/', Some('/')) => break,
            (false, ..) => kept.push(c),
        }
    }
    kept
}

/// One line, or one item of `-H`.
#[derive(Default)]
pub(super) struct Entry<'a> {
    hostlist: &'a str,
    excluded: bool,
    user: Option<String>,
    slots: Option<usize>,
    max_slots: Option<usize>,
}

impl<'a> Entry<'a> {
    /// Parses `[^][user@]host[:slots]`.
    pub(super) fn parse(word: &'a str) -> Result<Self> {
        let (excluded, word) = word.strip_prefix('^').map_or((false, word), |rest| (true, rest));
        let (user, host) = word.rsplit_once('@').map_or((None, word), |(user, host)| (Some(user), host));
        let (hostlist, slots) = match host.rsplit_once(':') {
            Some((name, slots)) if !is_ipv6(host) && !slots.ends_with(']') => (name, Some(count(slots)?)),
            _ => (host, None),
        };
        Ok(Self { hostlist, excluded, user: user.map(str::to_owned), slots, max_slots: None })
    }

    fn set_option(&mut self, option: &str) -> Result<()> {
        let Some((key, value)) = option.split_once('=') else {
            let option = quoted(option);
            return Err(Error::invalid(format!(
                "unexpected {option}: a line has one host, then options such as slots=4"
            )));
        };
        self.set(key, value)
    }

    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let repeated = match key.to_lowercase().replace('_', "-").as_str() {
            "slots" | "cpu" | "count" | "np" => self.slots.replace(count(value)?).is_some(),
            "max-slots" | "slots-max" | "max-cpu" | "cpu-max" | "max-count" | "count-max" => {
                self.max_slots.replace(count(value)?).is_some()
            }
            "user" | "username" | "user-name" => self.user.replace(value.to_owned()).is_some(),
            // Binding and interface hints: ranks find a working address themselves.
            "binding" | "ifhn" | "iface" => false,
            "boards" | "sockets" | "cores" => {
                return Err(Error::invalid(format!(
                    "{} is not used; give the number of ranks as slots=N",
                    quoted(key)
                )));
            }
            "port" => {
                return Err(Error::invalid(
                    "`port` is not supported; set Port for this host in ~/.ssh/config",
                ));
            }
            _ => {
                let hint = suggestion(key, ["slots", "max-slots", "user", "binding", "ifhn"]);
                return Err(Error::invalid(format!("unknown key {}{hint}", quoted(key))));
            }
        };
        if repeated {
            let option = quoted(&format!("{key}={value}"));
            return Err(Error::invalid(format!("{option} sets what this line has already set")));
        }
        Ok(())
    }
}

fn count(text: &str) -> Result<usize> {
    text.parse().map_err(|_| Error::invalid(format!("{} is not a number of slots", quoted(text))))
}

/// Hosts in order of first mention, with their slots added up.
#[derive(Default)]
pub(super) struct Hosts {
    nodes: Vec<NodeSpec>,
    index: HashMap<String, usize>,
    excluded: HashSet<String>,
    mentions: usize,
    any_count: bool,
}

impl Hosts {
    pub(super) fn add(&mut self, entry: Entry<'_>, origin: Origin) -> Result<()> {
        let names = hostlist::expand(entry.hostlist)?;
        if names.is_empty() {
            return Err(Error::invalid("the host name is missing"));
        }
        self.mentions += names.len();
        if self.mentions > MAX_RANKS {
            return Err(Error::limit(format!(
                "hosts are named more than {MAX_RANKS} times, which is the limit"
            )));
        }
        if entry.excluded {
            self.excluded.extend(names);
            return node_count(self.excluded.len());
        }
        // As in Open MPI, a maximum alone is also the count.
        let slots = entry.slots.or(entry.max_slots);
        self.any_count |= slots.is_some();
        for name in names {
            let user = entry.user.clone();
            let mention = NodeSpec { name, slots, max_slots: entry.max_slots, user, origin };
            match self.index.get(&mention.name) {
                Some(&known) => merge(&mut self.nodes[known], mention)?,
                None => {
                    self.index.insert(mention.name.clone(), self.nodes.len());
                    self.nodes.push(mention);
                }
            }
        }
        node_count(self.nodes.len())
    }

    pub(super) fn finish(mut self) -> Result<Spec> {
        // Repeated names and no counts make a PBS nodefile, where one mention means one slot.
        if !self.any_count && self.nodes.iter().any(|node| node.slots.is_some()) {
            self.nodes.iter_mut().for_each(|node| node.slots = node.slots.or(Some(1)));
        }
        let first = self.nodes.first().and_then(|node| node.origin.0);
        self.nodes.retain(|node| node.slots != Some(0) && !self.excluded.contains(&node.name));
        if self.nodes.is_empty() {
            return Err(Error::invalid("no host with a slot is listed").at(first));
        }
        // Among names, a bare number is a count: `node1,4`, or a first line that counts the hosts.
        if let Some(number) = self.nodes.iter().find(|node| is_number(&node.name))
            && !self.nodes.iter().all(|node| is_number(&node.name))
        {
            let cause = format!(
                "{} is a number and not a host; write HOST:N for N slots, or start a table with the headings hostname,slots",
                quoted(&number.name)
            );
            return Err(Error::invalid(cause).at(number.origin.0));
        }
        Ok(Spec::flat(self.nodes))
    }
}

fn is_number(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && name.parse::<f64>().is_ok()
}

fn merge(node: &mut NodeSpec, again: NodeSpec) -> Result<()> {
    if let (Some(first), Some(second)) = (&node.user, &again.user)
        && first != second
    {
        let (host, first, second) = (quoted(&node.name), quoted(first), quoted(second));
        return Err(Error::invalid(format!("host {host} has two users, {first} and {second}")));
    }
    node.user = node.user.take().or(again.user);
    node.slots = Some(node.slots.unwrap_or(1).saturating_add(again.slots.unwrap_or(1)));
    node.max_slots = match (node.max_slots, again.max_slots) {
        (Some(first), Some(second)) => Some(first.saturating_add(second)),
        (first, second) => first.or(second),
    };
    Ok(())
}
