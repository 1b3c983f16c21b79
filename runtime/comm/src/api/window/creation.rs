//! Makes a window. It is a collective, in which a failure of one rank is the error of all.
//!
//! The ranks of a node share one segment, which the first of them creates and hands to the others. Where that cannot be
//! done, as between containers that share no sockets, each rank keeps its part to itself and the engines serve it.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tierlink_control::Transport;
use tierlink_topology::Level;

use super::bytes::{ByteWindow, Member};
use crate::api::Comm;
use crate::connect::{Recipient, hand_over, sealed_memory};
use crate::engine::window::{Exposure, Operators, Part, Segment};
use crate::error::{Error, ErrorKind};
use crate::memory::SpanMut;

/// Where this rank's part of a window lies.
#[derive(Clone, Copy)]
pub(in crate::api) enum Backing {
    /// In the program's own memory.
    Program(SpanMut<'static>),
    /// In whatever the program attaches later.
    Dynamic,
    /// In so many new zeroed bytes, which begin a page.
    Allocated(usize),
    /// The same, and all ranks must map them. If any rank asks for that, each follows those of the rank before at once.
    Shared { bytes: usize, is_contiguous: bool },
}

/// A part, and the address of its memory.
type Mapped = (Part, usize);

/// What a step gave this rank, and the words of each rank.
type Exchanged<T, const N: usize> = Result<(T, Vec<[u64; N]>), Error>;

/// The ranks that make a window together. `allgather` joins the words of all, in rank order.
struct Makers<'c, G> {
    comm: &'c Comm,
    allgather: G,
}

impl ByteWindow {
    /// `comm` must serve no other window. `label` is a word for the other ranks to see.
    pub fn create<E: From<Error>>(
        comm: Comm,
        backing: Backing,
        label: u64,
        operators: Operators,
        allgather: impl FnMut(Vec<u64>) -> Result<Vec<u64>, E>,
    ) -> Result<Self, E> {
        let mut makers = Makers { comm: &comm, allgather };
        let (bytes, is_dynamic) = match backing {
            Backing::Program(memory) => (memory.len(), false),
            Backing::Dynamic => (0, true),
            Backing::Allocated(bytes) | Backing::Shared { bytes, .. } => (bytes, false),
        };
        let mut mapped = match backing {
            Backing::Allocated(_) => makers.share(bytes, makers.neighbours(), false)?.ok(),
            Backing::Shared { is_contiguous, .. } => {
                makers.check_one_node()?;
                Some(makers.share(bytes, (0..comm.size()).collect(), is_contiguous)??)
            }
            Backing::Program(_) | Backing::Dynamic => None,
        }
        .unwrap_or_else(|| vec![None; comm.size()]);
        let own = mapped[comm.rank()].take().map_or_else(|| private_part(backing, bytes), Ok);

        // The window opens before the last exchange, since another rank may use it as soon as that is over.
        let has_failed = Arc::new(AtomicBool::new(false));
        let window = own.map(|(part, address)| -> Result<Self, Error> {
            mapped[comm.rank()] = (!is_dynamic).then(|| (part.clone(), address));
            let group = comm.state.group.clone();
            let exposure = Exposure { group, part, is_dynamic, operators, has_failed: has_failed.clone() };
            comm.driver().lock()?.open_window(comm.state.context, exposure)?;
            Ok(Self {
                comm: comm.clone(),
                members: Vec::new(),
                operators,
                is_dynamic,
                is_all_mapped: mapped.iter().all(Option::is_some),
                outlives_handle: false,
                has_failed,
                calls_since_poll: 0.into(),
            })
        });
        let (window, descriptions) = makers.exchange(window, [bytes as u64, label])??;
        let mut window = window?;
        let member =
            |([bytes, label], mapped): ([u64; 2], _)| Member { bytes: bytes as usize, label, mapped };
        window.members = descriptions.into_iter().zip(mapped).map(member).collect();
        Ok(window)
    }
}

impl<E: From<Error>, G: FnMut(Vec<u64>) -> Result<Vec<u64>, E>> Makers<'_, G> {
    /// Gives every rank the `words` of all. The inner result is an error on all ranks if the `step` of any has failed.
    fn exchange<T, const N: usize>(
        &mut self,
        step: io::Result<T>,
        words: [u64; N],
    ) -> Result<Exchanged<T, N>, E> {
        let all = (self.allgather)(std::iter::once(step.is_err().into()).chain(words).collect())?;
        let entries = || all.chunks_exact(N + 1);
        let cannot = |rank| format!("{} cannot map the window's memory", self.comm.who(rank));
        Ok(match (step, entries().position(|entry| entry[0] != 0)) {
            (Err(cause), _) => Err(Error::caused_by(ErrorKind::Io, cannot(self.comm.rank()), cause)),
            (_, Some(rank)) => Err(Error::new(ErrorKind::Io, cannot(rank))),
            (Ok(done), None) => {
                Ok((done, entries().map(|entry| std::array::from_fn(|at| entry[at + 1])).collect()))
            }
        })
    }

    /// The ranks that this one reaches through shared memory, and itself.
    fn neighbours(&self) -> Vec<usize> {
        let settings = self.comm.session().settings();
        let shares = settings.transport == Transport::Auto && settings.delay_seed.is_none();
        (0..self.comm.size())
            .filter(|&rank| rank == self.comm.rank() || shares && self.is_on_node_of(self.comm.rank(), rank))
            .collect()
    }

    fn is_on_node_of(&self, rank: usize, other: usize) -> bool {
        self.comm.location(rank).index(Level::Node) == self.comm.location(other).index(Level::Node)
    }

    fn check_one_node(&self) -> Result<(), Error> {
        match (1..self.comm.size()).find(|&rank| !self.is_on_node_of(0, rank)) {
            None => Ok(()),
            Some(rank) => {
                let (first, other) = (self.comm.who(0), self.comm.who(rank));
                Err(Error::invalid(format!(
                    "{first} and {other} are on different nodes, and cannot share memory"
                )))
            }
        }
    }

    /// Maps the parts of the `sharers`, among which this rank is, and returns them by rank.
    fn share(
        &mut self,
        bytes: usize,
        sharers: Vec<usize>,
        is_contiguous: bool,
    ) -> Result<Result<Vec<Option<Mapped>>, Error>, E> {
        let is_first = sharers[0] == self.comm.rank();
        let recipient = (!is_first).then(Recipient::new).transpose();
        let name = recipient.as_ref().ok().and_then(Option::as_ref).map_or(0, Recipient::name);
        let (recipient, entries) =
            match self.exchange(recipient, [bytes as u64, name, is_contiguous.into()])? {
                Ok(exchanged) => exchanged,
                Err(error) => return Ok(Err(error)),
            };
        let is_contiguous = entries.iter().any(|entry| entry[2] != 0);
        let ranges = place(sharers.iter().map(|&rank| entries[rank][0] as usize), is_contiguous);
        let len =
            ranges.as_ref().and_then(|ranges| Some(ranges.last()?.end)).ok_or(io::ErrorKind::OutOfMemory);
        let create = || {
            if sharers.len() == 1 {
                return Segment::create(None, len?, 1);
            }
            let file = sealed_memory(len?)?;
            let segment = Segment::create(Some(&file), len?, sharers.len())?;
            sharers[1..].iter().try_for_each(|&rank| hand_over(&file, entries[rank][1]))?;
            Ok(segment)
        };
        let created = match self.exchange(is_first.then(create).transpose(), [])? {
            Ok((created, _)) => created,
            Err(error) => return Ok(Err(error)),
        };
        let open = |recipient: Recipient| Segment::open(&recipient.take()?, len?, sharers.len());
        let segment = recipient.map(open).transpose().map(|opened| opened.or(created));
        Ok(self.exchange(segment, [])?.map(|(segment, _)| {
            let segment = Arc::new(segment.expect("a rank has either created the segment or opened it"));
            let mut mapped = vec![None; self.comm.size()];
            for (index, (&rank, range)) in sharers.iter().zip(ranges.into_iter().flatten()).enumerate() {
                mapped[rank] = Some(part_within(&segment, index, range));
            }
            mapped
        }))
    }
}

/// Where parts of these lengths lie in their segment. `None` if that would be longer than any mapping.
fn place(lengths: impl ExactSizeIterator<Item = usize>, is_contiguous: bool) -> Option<Vec<Range<usize>>> {
    // A page of its own lies in the memory that is nearest to the rank that first writes it.
    let alignment = if is_contiguous { 1 } else { rustix::param::page_size() };
    let mut end = Segment::memory_offset(lengths.len());
    let next = |bytes: usize| {
        let start = end.checked_next_multiple_of(alignment)?;
        end = start.checked_add(bytes).filter(|&end| isize::try_from(end).is_ok())?;
        Some(start..end)
    };
    lengths.map(next).collect()
}

fn part_within(segment: &Arc<Segment>, index: usize, range: Range<usize>) -> Mapped {
    let address = segment.address(range.start).expose_provenance();
    (Part::within(segment.clone(), index, range), address)
}

/// A part that no other rank maps.
fn private_part(backing: Backing, bytes: usize) -> io::Result<Mapped> {
    let memory = match backing {
        Backing::Program(memory) => memory,
        Backing::Dynamic => SpanMut::default(),
        Backing::Allocated(_) | Backing::Shared { .. } => {
            let range = place([bytes].into_iter(), false).ok_or(io::ErrorKind::OutOfMemory)?.remove(0);
            return Ok(part_within(&Arc::new(Segment::create(None, range.end, 1)?), 0, range));
        }
    };
    let locks = Segment::create(None, Segment::memory_offset(1), 1)?;
    Ok((Part::over(locks, memory), memory.start().expose_provenance()))
}
