//! What can be timed.

use std::str::FromStr;

use tierlink_collectives::Operation;

use crate::error::Error;

/// A pattern of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Workload {
    /// One message from rank 0 to rank 1 and one back. The time is half the round trip.
    PingPong,
    /// Windows of 64 non-blocking sends from rank 0 to rank 1, with one empty reply. The time is per message.
    Rate,
    /// One collective call. Reductions sum `f64`, from one buffer into another.
    Collective(Operation),
}

impl Workload {
    /// Every workload.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::PingPong, Self::Rate].into_iter().chain(Operation::ALL.iter().copied().map(Self::Collective))
    }

    /// Its name in reports, which is that of `peer_bench.c` where that has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::PingPong => "pingpong",
            Self::Rate => "rate",
            Self::Collective(Operation::Broadcast) => "bcast",
            Self::Collective(Operation::ExclusiveScan) => "exscan",
            Self::Collective(operation) => operation.name(),
        }
    }
}

impl FromStr for Workload {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found =
            Operation::named(name).map(Self::Collective).or_else(|| Self::all().find(|it| it.name() == name));
        found.ok_or_else(|| {
            let names: Vec<_> = Self::all().map(Self::name).collect();
            Error::Invalid(format!("expected one of: {}", names.join(", ")))
        })
    }
}
