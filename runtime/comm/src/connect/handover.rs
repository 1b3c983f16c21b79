//! Passes a descriptor to another rank of this node at any time, as the memory of a window needs.
//!
//! The recipient listens under a random name, which it tells the sender in a message. The sender connects and sends,
//! and says so in another message. So the descriptor is there when the recipient looks, and no step here waits.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::sockopt::socket_peercred;
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, accept_with, bind, connect, listen, socket_with,
};
use rustix::rand::{GetRandomFlags, getrandom};

use super::error::name_limit;
use super::unix::{try_receive_files, try_send_files};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// Only one rank connects. The rest is for strangers, who are turned away.
const BACKLOG: i32 = 128;

pub(crate) struct Recipient {
    listener: OwnedFd,
    name: u64,
}

impl Recipient {
    pub fn new() -> io::Result<Self> {
        let mut name = [0; size_of::<u64>()];
        getrandom(&mut name, GetRandomFlags::empty())?;
        let (listener, name) = (socket()?, u64::from_ne_bytes(name));
        bind(&listener, &address(name)?)?;
        listen(&listener, BACKLOG)?;
        Ok(Self { listener, name })
    }

    /// What the sender gives to [`hand_over`].
    pub fn name(&self) -> u64 {
        self.name
    }

    /// Takes the descriptor that has been sent.
    pub fn take(self) -> io::Result<OwnedFd> {
        loop {
            let stream = accept_with(&self.listener, FLAGS).map_err(|errno| name_limit(errno.into()))?;
            if is_same_user(&stream) {
                return try_receive_files(&stream).map(|[file]| file);
            }
        }
    }
}

pub(crate) fn hand_over(file: &OwnedFd, recipient: u64) -> io::Result<()> {
    let stream = socket()?;
    connect(&stream, &address(recipient)?)?;
    if !is_same_user(&stream) {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "another user has the recipient's socket",
        ));
    }
    try_send_files(&stream, &[file.as_fd()])
}

fn socket() -> io::Result<OwnedFd> {
    socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)
        .map_err(|errno| name_limit(errno.into()))
}

fn address(name: u64) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(format!("tierlink-window-{name:016x}").as_bytes())?)
}

fn is_same_user(stream: &OwnedFd) -> bool {
    socket_peercred(stream).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}
