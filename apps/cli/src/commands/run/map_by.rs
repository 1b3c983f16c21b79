//! The values of mpirun's `--map-by` and `--bind-to`.

use std::num::NonZeroUsize;

use tierlink_launch::{Binding, Domain};
use tierlink_topology::MapBy;

/// `[ppr:N:]WHAT[:MODIFIER...]`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Policy {
    pub(super) by: MapBy,
    /// `WHAT`, if that is a part of a node.
    domain: Option<Domain>,
    /// The `N` of `ppr`.
    ranks_each: Option<NonZeroUsize>,
    /// `PE=N`.
    cores_per_rank: Option<NonZeroUsize>,
    pub(super) oversubscribe: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BindTo {
    None,
    Domain(Domain),
}

/// How a node's slots follow from the number of its domains of one kind.
#[derive(Clone, Copy)]
pub(super) enum Slots {
    RanksIn(Domain, NonZeroUsize),
    /// At most one for so many cores.
    CoresEach(NonZeroUsize),
}

impl Policy {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let count =
            |word: &str| word.parse().map_err(|_| format!("expected a count from 1 on, but found `{word}`"));
        let (mut words, mut policy) = (text.split([':', ',']), Self::default());
        let mut what = words.next().unwrap_or_default();
        if what == "ppr" {
            policy.ranks_each = Some(count(words.next().unwrap_or_default())?);
            what = words.next().unwrap_or_default();
        }
        match (domain(what), policy.ranks_each) {
            // Without a count, ranks take cores in turn as they take slots.
            (Some(Domain::Core | Domain::Thread), None) => {}
            (Some(domain), _) => policy.domain = Some(domain),
            (None, Some(_)) if what == "node" => {}
            (None, Some(_)) => {
                return Err("expected ppr:N:node, or ppr:N: and package, numa, l3cache or core".into());
            }
            (None, None) if what.is_empty() => {}
            (None, None) => policy.by = what.parse().map_err(|error| format!("{error}"))?,
        }
        for modifier in words {
            match (modifier, modifier.strip_prefix("pe=")) {
                (_, Some(cores)) => policy.cores_per_rank = Some(count(cores)?),
                ("oversubscribe", _) => policy.oversubscribe = true,
                ("nooversubscribe", _) => policy.oversubscribe = false,
                _ => {
                    return Err(format!(
                        "`{modifier}` is not supported; the modifiers are PE=N and OVERSUBSCRIBE"
                    ));
                }
            }
        }
        Ok(policy)
    }

    pub(super) fn per_node(&self) -> Option<NonZeroUsize> {
        self.ranks_each.filter(|_| self.domain.is_none())
    }

    pub(super) fn slots(&self) -> Option<Slots> {
        match (self.ranks_each, self.domain) {
            (Some(ranks), Some(domain)) => Some(Slots::RanksIn(domain, ranks)),
            _ => self.cores_per_rank.map(Slots::CoresEach),
        }
    }

    /// `None` where ranks are not bound, or bind themselves to even shares of the cores.
    pub(super) fn binding(&self, bind_to: Option<BindTo>, may_overload: bool) -> Option<Binding> {
        let is_plain = self.domain.is_none() && self.cores_per_rank.is_none();
        let mut binding = Binding::to(match bind_to {
            Some(BindTo::None) => return None,
            Some(BindTo::Domain(Domain::Core)) if is_plain => return None,
            Some(BindTo::Domain(domain)) => domain,
            None => self.cores_per_rank.map(|_| Domain::Core).or(self.domain)?,
        });
        binding.spread_over = self.domain;
        binding.ranks_at_a_time = self.ranks_each.unwrap_or(NonZeroUsize::MIN);
        binding.cores_per_rank = self.cores_per_rank;
        binding.may_overload = may_overload;
        Some(binding)
    }
}

impl BindTo {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.to_ascii_lowercase();
        let mut words = text.split([':', ',']);
        let what = words.next().unwrap_or_default();
        // These ask for what happens here anyway.
        if !words.all(|modifier| ["overload", "overload-allowed", "if-supported"].contains(&modifier)) {
            return Err("the modifiers are OVERLOAD and IF-SUPPORTED");
        }
        match what {
            "none" => Ok(Self::None),
            word => domain(word)
                .map(Self::Domain)
                .ok_or("expected none, hwthread, core, l3cache, numa or package"),
        }
    }
}

fn domain(word: &str) -> Option<Domain> {
    match word {
        "hwthread" => Some(Domain::Thread),
        "core" => Some(Domain::Core),
        "l3cache" => Some(Domain::L3Cache),
        "numa" => Some(Domain::Numa),
        "package" | "socket" => Some(Domain::Package),
        _ => None,
    }
}
