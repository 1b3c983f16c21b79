//! Abstract Unix sockets, which leave no file behind, and the passing of descriptors over them.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use tierlink_control::Secret;
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};

use super::error::{name_limit, with_context};

/// About a scheduler's turn, in which a receiver can take its descriptors.
const RETRY: Duration = Duration::from_millis(10);
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

/// Peers can work the name out without asking, and strangers cannot take it first.
fn name(secret: &Secret, rank: usize) -> String {
    let digest = secret.derive(&format!("unix socket of rank {rank}"));
    let tag = digest[..16].iter().fold(0u128, |tag, &byte| tag << 8 | u128::from(byte));
    format!("\0tierlink-{tag:032x}")
}

pub(super) fn listen(secret: &Secret, rank: usize) -> io::Result<UnixListener> {
    UnixListener::bind(name(secret, rank))
}

pub(super) async fn connect(secret: &Secret, rank: usize) -> io::Result<UnixStream> {
    UnixStream::connect(name(secret, rank)).await
}

/// Sends up to three descriptors.
///
/// The kernel refuses while the user's processes have more in flight than this one may have open (unix(7)). That passes as
/// their receivers take them, so it is waited out.
pub(super) async fn send_files(stream: &UnixStream, files: &[BorrowedFd<'_>]) -> io::Result<()> {
    loop {
        match stream.async_io(Interest::WRITABLE, || try_send_files(stream, files)).await {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::TOOMANYREFS) => {
                tokio::time::sleep(RETRY).await
            }
            sent => return sent,
        }
    }
}

pub(super) fn try_send_files(stream: impl AsFd, files: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(files));
    sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(super) async fn receive_files<const N: usize>(stream: &UnixStream) -> io::Result<[OwnedFd; N]> {
    stream.async_io(Interest::READABLE, || try_receive_files(stream)).await
}

pub(super) fn try_receive_files<const N: usize>(stream: impl AsFd) -> io::Result<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let got = recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let files: Vec<OwnedFd> = match control.drain().next() {
        _ if got.bytes == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
        Some(RecvAncillaryMessage::ScmRights(files)) => files.collect(),
        _ => Vec::new(),
    };
    // The kernel drops those that would exceed the receiver's limit, and gives no error (unix(7)).
    files
        .try_into()
        .map_err(|_| with_context("no room for a peer's file descriptors", name_limit(Errno::MFILE.into())))
}

pub(super) fn is_same_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}
