//! What a program asks for.

use std::fmt;

/// A collective operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// No rank leaves before all have entered.
    Barrier,
    /// The root's block goes to every rank.
    Broadcast,
    /// The root gets the reduction of all ranks' blocks.
    Reduce,
    /// Every rank gets the reduction of all ranks' blocks.
    Allreduce,
    /// The root gets every rank's block.
    Gather,
    /// Rank r gets the root's block r.
    Scatter,
    /// Every rank gets every rank's block.
    Allgather,
    /// Rank r gets every rank's block r.
    Alltoall,
    /// Rank r gets the reduction of all ranks' blocks r.
    ReduceScatter,
    /// Rank r gets the reduction of the blocks of ranks 0 to r.
    Scan,
    /// Rank r gets the reduction of the blocks of ranks 0 to r - 1.
    ExclusiveScan,
}

impl Operation {
    /// Every operation.
    pub const ALL: &[Self] = &[
        Self::Barrier,
        Self::Broadcast,
        Self::Reduce,
        Self::Allreduce,
        Self::Gather,
        Self::Scatter,
        Self::Allgather,
        Self::Alltoall,
        Self::ReduceScatter,
        Self::Scan,
        Self::ExclusiveScan,
    ];

    /// The name in lower case, with hyphens.
    pub fn name(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::Broadcast => "broadcast",
            Self::Reduce => "reduce",
            Self::Allreduce => "allreduce",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Allgather => "allgather",
            Self::Alltoall => "alltoall",
            Self::ReduceScatter => "reduce-scatter",
            Self::Scan => "scan",
            Self::ExclusiveScan => "exclusive-scan",
        }
    }

    /// The operation with this [name](Self::name), or with MPI's short one: `bcast` or `exscan`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "bcast" => Some(Self::Broadcast),
            "exscan" => Some(Self::ExclusiveScan),
            _ => Self::ALL.iter().copied().find(|operation| operation.name() == name),
        }
    }

    /// Whether one rank is the source or the destination of all the data.
    pub fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce | Self::Gather | Self::Scatter)
    }

    /// Whether every rank both gives and gets, so that none finishes before its data has gone round.
    pub fn is_round_trip(self) -> bool {
        !self.has_root() && !matches!(self, Self::Scan | Self::ExclusiveScan)
    }

    /// Whether it applies an operator.
    pub fn reduces(self) -> bool {
        self == Self::ReduceScatter || self.works_in_place()
    }

    /// Whether the input and the output may be the same memory.
    pub fn works_in_place(self) -> bool {
        matches!(self, Self::Reduce | Self::Allreduce | Self::Scan | Self::ExclusiveScan)
    }

    /// Whether the input has one block for each rank, rather than one.
    pub fn has_input_per_rank(self) -> bool {
        matches!(self, Self::Scatter | Self::Alltoall | Self::ReduceScatter)
    }

    /// Whether the output has one block for each rank, rather than one.
    pub fn has_output_per_rank(self) -> bool {
        matches!(self, Self::Gather | Self::Allgather | Self::Alltoall)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What all ranks know about one call, and so all that the choice of an algorithm may depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Call {
    /// The operation.
    pub operation: Operation,
    /// The root, ignored by operations without one.
    pub root: usize,
    /// The size of one block, or `None` if the ranks do not all know it. A barrier ignores it.
    pub bytes: Option<usize>,
    /// Whether operands may be reordered, ignored by operations without an operator.
    pub commutative: bool,
}

impl Call {
    /// A call on blocks of `bytes`, with rank 0 as its root and a commutative operator.
    pub fn new(operation: Operation, bytes: Option<usize>) -> Self {
        Self { operation, root: 0, bytes, commutative: true }
    }

    /// The same call with another root.
    #[must_use]
    pub fn with_root(self, root: usize) -> Self {
        Self { root, ..self }
    }

    /// The same call with an operator that is commutative or not.
    #[must_use]
    pub fn with_commutative(self, commutative: bool) -> Self {
        Self { commutative, ..self }
    }

    /// The size of the blocks that really move.
    pub(crate) fn block_bytes(&self) -> Option<usize> {
        if self.operation == Operation::Barrier { Some(0) } else { self.bytes }
    }
}
