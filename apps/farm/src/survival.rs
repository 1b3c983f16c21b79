//! Collective steps that are tried again among the survivors of a loss.

use tierlink::{Comm, Error, ErrorKind};

/// Whether an error means that some other rank is gone.
pub(crate) fn is_loss(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::RankLost | ErrorKind::Revoked)
}

/// Runs `attempt` on a fresh communicator of the surviving ranks until it has succeeded on all of them.
/// Returns its value, and the ranks that were left after that.
///
/// # Errors
/// Any error of `attempt` or of the runtime that is not the loss of another rank.
pub fn until_all_succeed<R>(
    world: &Comm,
    mut attempt: impl FnMut(&Comm) -> tierlink::Result<R>,
) -> tierlink::Result<(R, Comm)> {
    let mut comm = world.shrink()?;
    loop {
        let value = match attempt(&comm) {
            Ok(value) => Some(value),
            Err(error) if is_loss(&error) => {
                // Frees the ranks that wait for this one.
                comm.revoke();
                None
            }
            Err(error) => return Err(error),
        };
        let all_succeeded = comm.agree(value.is_some())?;
        let survivors = comm.shrink()?;
        // Discards any messages that are still on their way.
        comm.revoke();
        match value.filter(|_| all_succeeded) {
            Some(value) => return Ok((value, survivors)),
            None => comm = survivors,
        }
    }
}
