//! Decoding a datatype: which call made it, and with what arguments.

use crate::abi::constants::*;
use crate::abi::*;
use crate::datatype::{Constructor, Contents, Datatype, FortranKind};

fn combiner_of(datatype: &Datatype) -> Int {
    let Some((constructor, _)) = datatype.constructor() else { return MPI_COMBINER_NAMED.get() };
    let combiner = match constructor {
        Constructor::Dup(_) => MPI_COMBINER_DUP,
        Constructor::Contiguous { .. } => MPI_COMBINER_CONTIGUOUS,
        Constructor::Vector { in_bytes: false, .. } => MPI_COMBINER_VECTOR,
        Constructor::Vector { in_bytes: true, .. } => MPI_COMBINER_HVECTOR,
        Constructor::Indexed { in_bytes: false, .. } => MPI_COMBINER_INDEXED,
        Constructor::Indexed { in_bytes: true, .. } => MPI_COMBINER_HINDEXED,
        Constructor::IndexedBlock { in_bytes: false, .. } => MPI_COMBINER_INDEXED_BLOCK,
        Constructor::IndexedBlock { in_bytes: true, .. } => MPI_COMBINER_HINDEXED_BLOCK,
        Constructor::Struct(_) => MPI_COMBINER_STRUCT,
        Constructor::Subarray { .. } => MPI_COMBINER_SUBARRAY,
        Constructor::Darray { .. } => MPI_COMBINER_DARRAY,
        Constructor::Resized { .. } => MPI_COMBINER_RESIZED,
        Constructor::Fortran(FortranKind::Real { .. }) => MPI_COMBINER_F90_REAL,
        Constructor::Fortran(FortranKind::Complex { .. }) => MPI_COMBINER_F90_COMPLEX,
        Constructor::Fortran(FortranKind::Integer { .. }) => MPI_COMBINER_F90_INTEGER,
    };
    combiner.get()
}

#[derive(Default)]
struct Arguments {
    integers: Vec<Int>,
    addresses: Vec<Aint>,
    large_counts: Vec<Count>,
    datatypes: Vec<Datatype>,
}

impl Arguments {
    fn of(datatype: &Datatype) -> Self {
        let mut all = Self::default();
        let Some((constructor, is_large)) = datatype.constructor() else { return all };
        for argument in constructor.contents() {
            match argument {
                Contents::Count(count) if is_large => all.large_counts.push(count),
                Contents::Address(address) if is_large => all.large_counts.push(address as Count),
                Contents::Count(count) => all.integers.push(count as Int),
                Contents::Address(address) => all.addresses.push(address),
                Contents::Integer(integer) => all.integers.push(integer.encode(Form::C) as Int),
                Contents::Order(order) => all.integers.push(order.encode(Form::C) as Int),
                Contents::Distribution(distribution) => {
                    all.integers.push(distribution.encode(Form::C) as Int)
                }
                Contents::BlockSize(size) => {
                    all.integers.push(size.map_or(MPI_DISTRIBUTE_DFLT_DARG.get(), |size| size as Int))
                }
                Contents::Datatype(old) => all.datatypes.push(old),
            }
        }
        all
    }

    /// For a call that has no array of large counts.
    fn without_large_counts(self) -> Result<Self> {
        if self.large_counts.is_empty() {
            return Ok(self);
        }
        Err(Error::new(Class::Type, "a type that a large-count call made needs this call's large-count form"))
    }

    /// `room` is the length of each array, in the order of the fields.
    fn check_room(self, datatype: &Datatype, room: [i64; 4]) -> Result<Self> {
        if datatype.predefined().is_some() {
            return Err(Error::new(Class::Type, "a named datatype has no contents"));
        }
        let needed =
            [self.integers.len(), self.addresses.len(), self.large_counts.len(), self.datatypes.len()];
        for ((needed, room), what) in
            needed.into_iter().zip(room).zip(["integers", "addresses", "large counts", "datatypes"])
        {
            if needed as i64 > room {
                return Err(Error::new(
                    Class::Arg,
                    format_args!("the type has {needed} {what}, but there is room for {room}"),
                ));
            }
        }
        Ok(self)
    }
}

pub fn type_get_envelope(
    datatype: &Datatype,
    num_integers: Out<usize>,
    num_addresses: Out<usize>,
    num_datatypes: Out<usize>,
    combiner: Out<Int>,
) -> Result<()> {
    let arguments = Arguments::of(datatype).without_large_counts()?;
    num_integers.set(arguments.integers.len());
    num_addresses.set(arguments.addresses.len());
    num_datatypes.set(arguments.datatypes.len());
    combiner.set(combiner_of(datatype));
    Ok(())
}

pub fn type_get_envelope_c(
    datatype: &Datatype,
    num_integers: Out<Count>,
    num_addresses: Out<Count>,
    num_large_counts: Out<Count>,
    num_datatypes: Out<Count>,
    combiner: Out<Int>,
) -> Result<()> {
    let arguments = Arguments::of(datatype);
    num_integers.set(arguments.integers.len() as Count);
    num_addresses.set(arguments.addresses.len() as Count);
    num_large_counts.set(arguments.large_counts.len() as Count);
    num_datatypes.set(arguments.datatypes.len() as Count);
    combiner.set(combiner_of(datatype));
    Ok(())
}

pub fn type_get_contents(
    datatype: &Datatype,
    max_integers: Int,
    max_addresses: Int,
    max_datatypes: Int,
    array_of_integers: OutArray<Int>,
    array_of_addresses: OutArray<Aint>,
    array_of_datatypes: OutArray<Datatype>,
) -> Result<()> {
    let room = [max_integers, max_addresses, 0, max_datatypes].map(i64::from);
    let arguments = Arguments::of(datatype).without_large_counts()?.check_room(datatype, room)?;
    array_of_integers.fill(arguments.integers)?;
    array_of_addresses.fill(arguments.addresses)?;
    array_of_datatypes.fill(arguments.datatypes)
}

pub fn type_get_contents_c(
    datatype: &Datatype,
    max_integers: Count,
    max_addresses: Count,
    max_large_counts: Count,
    max_datatypes: Count,
    array_of_integers: OutArray<Int>,
    array_of_addresses: OutArray<Aint>,
    array_of_large_counts: OutArray<Count>,
    array_of_datatypes: OutArray<Datatype>,
) -> Result<()> {
    let arguments = Arguments::of(datatype)
        .check_room(datatype, [max_integers, max_addresses, max_large_counts, max_datatypes])?;
    array_of_integers.fill(arguments.integers)?;
    array_of_addresses.fill(arguments.addresses)?;
    array_of_large_counts.fill(arguments.large_counts)?;
    array_of_datatypes.fill(arguments.datatypes)
}
