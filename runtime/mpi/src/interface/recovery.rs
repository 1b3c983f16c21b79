//! The calls of user-level failure mitigation (ULFM), under the names that MPICH and Open MPI give them.

use std::sync::Arc;

use crate::abi::*;
use crate::comm::Comm;
use crate::group::Group;
use crate::request::{self, Request};
use crate::status::Status;

pub fn mpix_comm_revoke(comm: &Comm) -> Result<()> {
    comm.revoke();
    Ok(())
}

pub fn mpix_comm_is_revoked(comm: &Comm, flag: Out<bool>) -> Result<()> {
    flag.set(comm.is_revoked());
    Ok(())
}

pub fn mpix_comm_get_failed(comm: &Comm, failedgrp: Out<Group>) -> Result<()> {
    failedgrp.set(comm.failed());
    Ok(())
}

pub fn mpix_comm_ack_failed(comm: &Comm, num_to_ack: usize, num_acked: Out<usize>) -> Result<()> {
    num_acked.set(comm.acknowledge_failed(num_to_ack).size());
    Ok(())
}

pub fn mpix_comm_failure_ack(comm: &Comm) -> Result<()> {
    comm.acknowledge_failed(usize::MAX);
    Ok(())
}

pub fn mpix_comm_failure_get_acked(comm: &Comm, failedgrp: Out<Group>) -> Result<()> {
    failedgrp.set(comm.acknowledge_failed(0));
    Ok(())
}

pub fn mpix_comm_agree(comm: &Comm, flag: InOut<Int>) -> Result<()> {
    let agreed = request::block_on(comm.agree(flag.get()?))?;
    flag.set(agreed.flag);
    agreed.result
}

pub fn mpix_comm_iagree(comm: &Arc<Comm>, flag: InOut<Int>, request: Out<Request>) -> Result<()> {
    let agreement = comm.agree(flag.get()?);
    let task = async move {
        let agreed = agreement.await?;
        flag.set(agreed.flag);
        agreed.result.map(|()| Status::empty())
    };
    request.set(Request::spawn(task).on(comm));
    Ok(())
}

pub fn mpix_comm_shrink(comm: &Arc<Comm>, newcomm: Out<Arc<Comm>>) -> Result<()> {
    newcomm.set(Arc::new(request::block_on(comm.shrink())?));
    Ok(())
}

pub fn mpix_comm_ishrink(
    comm: &Arc<Comm>,
    newcomm: Out<Option<Arc<Comm>>>,
    request: Out<Request>,
) -> Result<()> {
    newcomm.set(None);
    let survivors = comm.shrink();
    let task = async move {
        newcomm.set(Some(Arc::new(survivors.await?)));
        Ok(Status::empty())
    };
    request.set(Request::spawn(task).on(comm));
    Ok(())
}
