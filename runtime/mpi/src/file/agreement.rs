//! The steps of a collective call at which every rank learns how the others have fared, so that none waits for one
//! that has failed, and none takes a file for whole that is not.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use tierlink::untyped::{self, Memory};

use crate::comm::Comm;
use crate::error::{Class, Error, Result};
use crate::{call, request};

/// The classes that are passed on to other ranks. The first stands for any other.
const CLASSES: [Class; 18] = [
    Class::Io,
    Class::Access,
    Class::Amode,
    Class::Arg,
    Class::BadFile,
    Class::Buffer,
    Class::Conversion,
    Class::Count,
    Class::FileExists,
    Class::FileInUse,
    Class::NoMem,
    Class::NoSpace,
    Class::NoSuchFile,
    Class::Quota,
    Class::ReadOnly,
    Class::Type,
    Class::UnsupportedDatarep,
    Class::UnsupportedOperation,
];

/// The words of all ranks. If some have failed, each of those keeps its error, and the others get that of the first.
pub(super) async fn exchange<const N: usize>(
    comm: &Comm,
    ours: Result<[usize; N]>,
) -> Result<Vec<[usize; N]>> {
    let class_number =
        |error: &Error| 1 + CLASSES.iter().position(|&class| class == error.class()).unwrap_or(0);
    let (failure, words) =
        ours.as_ref().map_or_else(|error| (class_number(error), [0; N]), |&words| (0, words));
    let words = [failure].into_iter().chain(words).map(|word| word as u64).collect();
    let all = request::completed(untyped::allgather(comm.local(), call::current(), words)).await?;
    let rows = || all.chunks_exact(N + 1).enumerate();
    let Some((first, row)) = rows().find(|(_, row)| row[0] != 0) else {
        return Ok(rows().map(|(_, row)| std::array::from_fn(|index| row[index + 1] as usize)).collect());
    };
    let tag = comm.next_private_tag();
    let Err(error) = ours else {
        let message = comm.private_receive_vector(first, tag)?.await?;
        let cause = format_args!("at rank {first}, {}", String::from_utf8_lossy(&message));
        return Err(Error::new(CLASSES[row[0] as usize - 1], cause));
    };
    if first == comm.rank() {
        let listeners = rows().filter(|(_, row)| row[0] == 0);
        let sends =
            listeners.map(|(rank, _)| comm.private_send(rank, tag, Memory::owned(error.to_string().into())));
        finish(sends.collect::<Result<_>>()?).await?;
    }
    Err(error)
}

pub(super) async fn finish(sends: Vec<Option<untyped::Request>>) -> Result<()> {
    for send in sends.into_iter().flatten() {
        request::finished(send).await?;
    }
    Ok(())
}

/// The blocking form of [`exchange`].
pub(super) fn share<const N: usize>(comm: &Comm, ours: Result<[usize; N]>) -> Result<Vec<[usize; N]>> {
    request::block_on(exchange(comm, ours))
}

/// A barrier that fails everywhere if any rank has failed.
pub(super) fn agree<T>(comm: &Comm, ours: Result<T>) -> Result<T> {
    share(comm, ours.as_ref().map(|_| []).map_err(Error::clone))?;
    ours
}

/// As [`agree`], but each rank also gives arguments that must be the same everywhere. `what` names them.
pub(super) fn agree_on<T>(comm: &Comm, what: &str, ours: Result<(T, impl Hash)>) -> Result<T> {
    let hash = |arguments| [BuildHasherDefault::<DefaultHasher>::new().hash_one(arguments) as usize];
    let hashes = share(comm, ours.as_ref().map(|(_, arguments)| hash(arguments)).map_err(Error::clone))?;
    match hashes.iter().position(|&hash| hash != hashes[0]) {
        Some(rank) => {
            Err(Error::new(Class::NotSame, format_args!("ranks 0 and {rank} gave different {what}")))
        }
        None => ours.map(|(value, _)| value),
    }
}
