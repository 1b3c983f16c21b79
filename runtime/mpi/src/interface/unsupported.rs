//! Spawning and connecting, which programs can be built with but not use. A job's ranks are fixed when it starts.

use std::sync::Arc;

use crate::abi::*;
use crate::comm::Comm;
use crate::info::Info;

fn refuse() -> Result<()> {
    let cause = "tierlink does not spawn processes or connect jobs; start all the ranks in one job";
    Err(Error::new(Class::UnsupportedOperation, cause))
}

pub fn comm_spawn(
    _command: String,
    _argv: Strings,
    _maxprocs: Int,
    _info: Lazy<Info>,
    _root: Int,
    _comm: &Comm,
    _intercomm: Out<Arc<Comm>>,
    _array_of_errcodes: OutArray<Int>,
) -> Result<()> {
    refuse()
}

pub fn comm_spawn_multiple(
    _count: Int,
    _array_of_commands: Strings,
    _array_of_argv: StringLists,
    _array_of_maxprocs: Array<Int>,
    _array_of_info: Array<Info>,
    _root: Int,
    _comm: &Comm,
    _intercomm: Out<Arc<Comm>>,
    _array_of_errcodes: OutArray<Int>,
) -> Result<()> {
    refuse()
}

pub fn open_port(_info: Info, _port_name: TextOut) -> Result<()> {
    refuse()
}

pub fn close_port(_port_name: String) -> Result<()> {
    refuse()
}

pub fn comm_accept(
    _port_name: Lazy<String>,
    _info: Lazy<Info>,
    _root: Int,
    _comm: &Comm,
    _newcomm: Out<Arc<Comm>>,
) -> Result<()> {
    refuse()
}

pub fn comm_connect(
    _port_name: Lazy<String>,
    _info: Lazy<Info>,
    _root: Int,
    _comm: &Comm,
    _newcomm: Out<Arc<Comm>>,
) -> Result<()> {
    refuse()
}

pub fn comm_join(_fd: Int, _intercomm: Out<Arc<Comm>>) -> Result<()> {
    refuse()
}

pub fn publish_name(_service_name: String, _info: Info, _port_name: String) -> Result<()> {
    refuse()
}

pub fn unpublish_name(_service_name: String, _info: Info, _port_name: String) -> Result<()> {
    refuse()
}

pub fn lookup_name(_service_name: String, _info: Info, _port_name: TextOut) -> Result<()> {
    refuse()
}
