//! Dealing ranks onto slots.

use std::fmt;
use std::iter::repeat_n;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::placement::check_rank_count;
use crate::text::{quoted, suggestion};
use crate::{Error, ErrorKind, Node, Placement, Result, Topology};

/// The order in which ranks take slots.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MapBy {
    /// Fill each node in turn.
    #[default]
    Slot,
    /// One rank to each node in turn.
    Node,
    /// One rank to each site in turn, filling each of its nodes in turn.
    Site,
}

impl FromStr for MapBy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            // mpirun's `core` places ranks on nodes as `slot` does.
            "slot" | "core" => Ok(Self::Slot),
            "node" => Ok(Self::Node),
            "site" => Ok(Self::Site),
            _ => {
                let hint = suggestion(text, ["slot", "node", "site"]);
                Err(Error::invalid(format!("cannot map by {}{hint}", quoted(text))))
            }
        }
    }
}

impl fmt::Display for MapBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Slot => "slot",
            Self::Node => "node",
            Self::Site => "site",
        })
    }
}

/// All that mpirun's options say about placing ranks. The default is one rank per slot.
///
/// ```
/// use tierlink_topology::{MapBy, Mapping, Placement, Topology};
///
/// let mut mapping = Mapping::default();
/// mapping.by = MapBy::Node;
/// mapping.per_node = Some(2);
/// let placement = Placement::map_with(Topology::parse("a slots=4\nb slots=4")?, mapping)?;
/// assert_eq!(placement.nodes(), [0, 1, 0, 1]);
/// # Ok::<(), tierlink_topology::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Mapping {
    /// `-n`; otherwise every node is filled.
    pub ranks: Option<usize>,
    /// `--map-by`.
    pub by: MapBy,
    /// `-N`: the ranks that fill a node, in place of its slots.
    pub per_node: Option<usize>,
    /// `--oversubscribe`: spread the ranks that have no slot evenly, up to each node's maximum. With `per_node`, they
    /// go round the nodes again.
    pub oversubscribe: bool,
}

impl Placement {
    /// Deals `ranks` ranks onto the slots, or one per slot.
    ///
    /// # Errors
    /// If there are no ranks, or more than slots.
    pub fn map(topology: Topology, ranks: Option<usize>, by: MapBy) -> Result<Self> {
        Self::map_with(topology, Mapping { ranks, by, ..Mapping::default() })
    }

    /// Deals ranks onto the slots as `mapping` says.
    ///
    /// # Errors
    /// If there are no ranks, or they do not fit.
    pub fn map_with(topology: Topology, mapping: Mapping) -> Result<Self> {
        let mut room =
            topology.nodes().iter().map(|node| room_on(node, mapping)).collect::<Result<Vec<_>>>()?;
        let total: usize = room.iter().sum();
        let ranks = mapping.ranks.unwrap_or(total);
        check_rank_count(ranks)?;
        if ranks > total
            && let Some(each) = mapping.per_node
        {
            if !mapping.oversubscribe {
                return Err(no_room(format!(
                    "{ranks} ranks do not fit on {} nodes at {each} per node; pass --oversubscribe to go round again",
                    room.len()
                )));
            }
        } else if ranks > total {
            if !mapping.oversubscribe {
                return Err(no_room(format!(
                    "{ranks} ranks do not fit in the topology's {total} slots; \
                     ask for fewer, add slots, or pass --oversubscribe"
                )));
            }
            oversubscribe(topology.nodes(), &mut room, ranks, total)?;
        }
        let all = 0..room.len();
        let slots_of = |nodes: Range<usize>| nodes.flat_map(|node| repeat_n(node, room[node]));
        let hands = match mapping.by {
            MapBy::Slot => vec![slots_of(all)],
            MapBy::Node => all.map(|node| slots_of(node..node + 1)).collect(),
            MapBy::Site => topology.sites().iter().map(|site| slots_of(site.nodes())).collect(),
        };
        // As in MPICH, the ranks that are left after `per_node` on each node start again at the first.
        let nodes = round_robin(hands, ranks).into_iter().cycle().take(ranks).collect();
        let placement = Self::new(topology, nodes)?;
        for (index, node) in placement.topology().nodes().iter().enumerate() {
            let (name, ranks) = (quoted(node.name()), placement.ranks_on(index).len());
            if let Some(most) = node.max_slots().filter(|&most| ranks > most) {
                return Err(no_room(format!("{ranks} ranks do not fit on {name}, whose maximum is {most}")));
            }
        }
        Ok(placement)
    }
}

fn room_on(node: &Node, mapping: Mapping) -> Result<usize> {
    let Some(each) = mapping.per_node else { return Ok(node.slots()) };
    check_rank_count(each)?;
    let name = quoted(node.name());
    match (node.stated_slots(), node.max_slots()) {
        (_, Some(most)) if each > most => {
            Err(no_room(format!("{each} ranks per node do not fit on {name}, whose maximum is {most}")))
        }
        (Some(slots), _) if each > slots && !mapping.oversubscribe => Err(no_room(format!(
            "{each} ranks per node do not fit in the {slots} slots of {name}; ask for fewer or pass --oversubscribe"
        ))),
        _ => Ok(each),
    }
}

fn oversubscribe(nodes: &[Node], room: &mut [usize], ranks: usize, slots: usize) -> Result<()> {
    let spare = |node: &Node| node.max_slots().map_or(usize::MAX, |most| most - node.slots());
    let hands = nodes.iter().enumerate().map(|(index, node)| repeat_n(index, spare(node))).collect();
    let extra = round_robin(hands, ranks - slots);
    let most = slots + extra.len();
    if most < ranks {
        return Err(no_room(format!("{ranks} ranks do not fit: the nodes' max-slots add up to {most}")));
    }
    extra.into_iter().for_each(|node| room[node] += 1);
    Ok(())
}

/// Up to `count` items, one from each hand in turn.
fn round_robin(mut hands: Vec<impl Iterator<Item = usize>>, count: usize) -> Vec<usize> {
    let mut dealt = Vec::with_capacity(count);
    while dealt.len() < count && !hands.is_empty() {
        hands.retain_mut(|hand| hand.next().map(|item| dealt.push(item)).is_some());
    }
    dealt.truncate(count);
    dealt
}

fn no_room(cause: String) -> Error {
    Error::new(ErrorKind::NoRoom, cause)
}
