//! What is done to one job, and when: `rust survive auto 3 100:kill:0 150:cut:2 900:stop:0`.
//!
//! That is its program (`rust` or `mpi`), whether it survives losses, its transport, its failure timeout in seconds,
//! and then events, each as milliseconds since all ranks were up, an action, and a rank that it aims at.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// In rank order. The last is the launcher's.
pub const HOSTS: [&str; 4] = ["s1n0", "s1n1", "s2n0", "s0n0"];
pub const RANKS_PER_HOST: usize = 2;
pub const RANKS: usize = HOSTS.len() * RANKS_PER_HOST;
const RANDOM_TIMEOUT_MS: u64 = 3000;

pub fn host_of(rank: usize) -> &'static str {
    HOSTS[rank / RANKS_PER_HOST]
}

pub fn site_of(host: &str) -> &str {
    &host[..2]
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Kill,
    Freeze,
    KillAgent,
    FreezeAgent,
    /// Drops all that enters or leaves the rank's site, until it is healed.
    Cut,
    Heal,
    /// Resets the TCP connections between the rank's host and other sites, all but ssh's.
    Reset,
    /// Lets the program finish.
    Stop,
}

const ACTIONS: [(Action, &str); 8] = [
    (Action::Kill, "kill"),
    (Action::Freeze, "freeze"),
    (Action::KillAgent, "kill-agent"),
    (Action::FreezeAgent, "freeze-agent"),
    (Action::Cut, "cut"),
    (Action::Heal, "heal"),
    (Action::Reset, "reset"),
    (Action::Stop, "stop"),
];

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub action: Action,
    pub rank: usize,
}

pub struct Plan {
    pub is_mpi: bool,
    pub survive: bool,
    pub transport: String,
    pub timeout: Duration,
    /// In order of their moments.
    pub events: Vec<(u64, Event)>,
}

impl Plan {
    pub fn random(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let mut events = Vec::new();
        let mut add = |moment, action, rank| events.push((moment, Event { action, rank }));
        // Early harm meets links that are being set up, and harm after the stop meets the closing.
        let (mut moment, mut has_cut) = (0, false);
        for _ in 0..random.random_range(1..=2) {
            moment += random.random_range(0..20u64).pow(2);
            let (anyone, remote) =
                (random.random_range(0..RANKS), random.random_range(0..RANKS - RANKS_PER_HOST));
            match random.random_range(0..10) {
                0..3 => add(moment, Action::Kill, anyone),
                3..5 => add(moment, Action::Freeze, anyone),
                5 => add(
                    moment,
                    *[Action::KillAgent, Action::FreezeAgent].choose(&mut random).unwrap(),
                    remote,
                ),
                _ if has_cut => add(moment, Action::Reset, remote),
                kind => {
                    has_cut = true;
                    add(moment, Action::Cut, remote);
                    match kind {
                        6 => {}
                        7 => add(
                            moment + RANDOM_TIMEOUT_MS + random.random_range(500..1500),
                            Action::Heal,
                            remote,
                        ),
                        _ => {
                            add(moment + random.random_range(10..RANDOM_TIMEOUT_MS / 2), Action::Heal, remote)
                        }
                    }
                }
            }
        }
        add(random.random_range(moment.saturating_sub(100)..moment + 300), Action::Stop, 0);
        events.sort_by_key(|&(moment, _)| moment);
        let transport = (*["auto", "auto", "tcp", "quic"].choose(&mut random).unwrap()).to_owned();
        Self {
            survive: random.random_bool(0.7),
            is_mpi: random.random_bool(0.4),
            transport,
            timeout: Duration::from_millis(RANDOM_TIMEOUT_MS),
            events,
        }
    }

    /// The program's first argument.
    pub fn mode(&self) -> &'static str {
        if self.survive { "survive" } else { "plain" }
    }

    /// The ranks that the job is entitled to lose.
    pub fn victims(&self) -> BTreeSet<usize> {
        let struck = |moment: u64, Event { action, rank: target }, rank| match action {
            Action::Kill | Action::Freeze => rank == target,
            Action::KillAgent | Action::FreezeAgent => host_of(rank) == host_of(target),
            Action::Cut => site_of(host_of(rank)) == site_of(host_of(target)) && !self.heals_in_time(moment),
            Action::Heal | Action::Reset | Action::Stop => false,
        };
        (0..RANKS)
            .filter(|&rank| self.events.iter().any(|&(moment, event)| struck(moment, event, rank)))
            .collect()
    }

    fn heals_in_time(&self, cut: u64) -> bool {
        let in_time = cut..cut + self.timeout.as_millis() as u64;
        self.events.iter().any(|(moment, event)| event.action == Action::Heal && in_time.contains(moment))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = if self.is_mpi { "mpi" } else { "rust" };
        write!(f, "{program} {} {} {}", self.mode(), self.transport, self.timeout.as_secs_f64())?;
        self.events.iter().try_for_each(|(moment, Event { action, rank })| {
            let (_, name) = ACTIONS.iter().find(|(known, _)| known == action).expect("all are listed");
            write!(f, " {moment}:{name}:{rank}")
        })
    }
}

impl FromStr for Plan {
    type Err = Box<dyn std::error::Error>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let [program, mode, transport, timeout, events @ ..] = &words[..] else {
            return Err("too few words".into());
        };
        let event = |word: &&str| -> Result<_, Self::Err> {
            let [moment, name, rank] = word.split(':').collect::<Vec<_>>()[..] else {
                return Err(format!("{word} is not MOMENT:ACTION:RANK").into());
            };
            let &(action, _) = ACTIONS.iter().find(|(_, known)| *known == name).ok_or("no such action")?;
            Ok((moment.parse()?, Event { action, rank: rank.parse()? }))
        };
        Ok(Self {
            is_mpi: *program == "mpi",
            survive: *mode == "survive",
            transport: (*transport).to_owned(),
            timeout: Duration::try_from_secs_f64(timeout.parse()?)?,
            events: events.iter().map(event).collect::<Result<_, _>>()?,
        })
    }
}
