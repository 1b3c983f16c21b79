//! What the user chose for the whole job. Every rank gets the same copy when it joins.

pub(crate) mod variables;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The job's settings. Start from the default, and assign to its fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// Which links join the ranks.
    pub transport: Transport,
    /// Which links are encrypted.
    pub encrypt: Encrypt,
    /// Whether all nodes are this machine, with the topology's latency and bandwidth imposed on their links.
    pub emulate: bool,
    /// The only network interface to use.
    pub interface: Option<String>,
    /// The only ports to listen on.
    pub port_range: Option<RangeInclusive<u16>>,
    /// How long a rank or node may be silent before it counts as lost.
    pub failure_timeout: Duration,
    /// How many bytes a rank holds of messages for which it has posted no receive.
    pub unexpected_budget: usize,
    /// Whether every send waits for its receive.
    pub synchronous_sends: bool,
    /// Whether ranks are bound to cores where there are enough.
    pub bind_to_cores: bool,
    /// Where ranks write their traces.
    pub trace_dir: Option<PathBuf>,
    /// Seeds artificial message delays, for tests.
    #[doc(hidden)]
    pub delay_seed: Option<u64>,
}

impl Settings {
    /// A [failure timeout](Self::failure_timeout) that never passes. It is ten years, which any clock can add.
    pub const NO_FAILURE_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            transport: Transport::Auto,
            encrypt: Encrypt::Auto,
            emulate: false,
            interface: None,
            port_range: None,
            failure_timeout: Duration::from_secs(20),
            unexpected_budget: 160 << 20,
            synchronous_sends: false,
            bind_to_cores: true,
            trace_dir: None,
            delay_seed: None,
        }
    }
}

/// Which links join the ranks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Transport {
    /// Shared memory within a node, TCP within a site, QUIC between sites.
    #[default]
    Auto,
    /// TCP for every pair.
    Tcp,
    /// QUIC for every pair.
    Quic,
}

/// Which links are encrypted. A greater value encrypts more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Encrypt {
    /// None.
    None,
    /// Every link that leaves a site.
    Wan,
    /// Every link that may leave a node. This is the default.
    Auto,
    /// Every link but shared memory, even over loopback.
    All,
}

/// A word that names none of a setting's values, from parsing a [`Transport`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected}")]
pub struct UnknownChoice {
    expected: &'static str,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Tcp => "tcp",
            Self::Quic => "quic",
        })
    }
}

impl FromStr for Transport {
    type Err = UnknownChoice;

    fn from_str(word: &str) -> Result<Self, UnknownChoice> {
        choose(word, [Self::Auto, Self::Tcp, Self::Quic], "auto, tcp or quic")
    }
}

impl fmt::Display for Encrypt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::All => "all",
            Self::Auto => "auto",
            Self::Wan => "wan",
            Self::None => "none",
        })
    }
}

impl FromStr for Encrypt {
    type Err = UnknownChoice;

    fn from_str(word: &str) -> Result<Self, UnknownChoice> {
        choose(word, [Self::Auto, Self::All, Self::Wan, Self::None], "auto, all, wan or none")
    }
}

fn choose<C: ToString, const N: usize>(
    word: &str,
    choices: [C; N],
    expected: &'static str,
) -> Result<C, UnknownChoice> {
    choices.into_iter().find(|choice| choice.to_string() == word).ok_or(UnknownChoice { expected })
}
