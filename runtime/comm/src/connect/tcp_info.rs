//! What the kernel knows of a TCP connection. See tcp(7).

#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd};

/// Fields that an older kernel lacks are zero.
pub(super) fn tcp_info(socket: impl AsFd) -> Option<libc::tcp_info> {
    let (socket, mut length) = (socket.as_fd().as_raw_fd(), size_of::<libc::tcp_info>() as libc::socklen_t);
    // SAFETY: `tcp_info` is all integers, so any bytes are valid, and the kernel writes at most `length` of them.
    unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let into = (&raw mut info).cast();
        (libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, into, &raw mut length) == 0)
            .then_some(info)
    }
}
