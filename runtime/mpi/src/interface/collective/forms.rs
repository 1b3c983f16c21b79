//! The forms of a collective, whose further parameters follow those of its description.

use std::sync::Arc;

use crate::abi::*;
use crate::collective::Collective;
use crate::comm::Comm;
use crate::info::Info;
use crate::request::Request;

#[inline(always)]
pub(crate) fn blocking(collective: impl Collective, comm: &Arc<Comm>) -> Result<()> {
    collective.run(comm)
}

pub(crate) fn non_blocking(
    collective: impl Collective,
    comm: &Arc<Comm>,
    request: Out<Request>,
) -> Result<()> {
    request.set(collective.start(comm)?);
    Ok(())
}

pub(crate) fn persistent(
    collective: impl Collective,
    comm: &Arc<Comm>,
    _: Info,
    request: Out<Request>,
) -> Result<()> {
    request.set(collective.persistent(comm)?);
    Ok(())
}
