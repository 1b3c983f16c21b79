//! Lets the launcher come back over a new login, after the first was reset or has gone silent.
//!
//! The agent listens on an abstract Unix socket. The new login runs a *bridge*, which joins its own standard streams to
//! that socket. Each end checks that the other is the same user. The stream is always encrypted, since the login may not be.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use tierlink_control::framing;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::streams::standard_streams;
use crate::encryption::stream::{Reader, Writer, respond};
use crate::os;
use crate::protocol::{ATTACHED, Answer, MARK, Order, Reattachment, Report, Request};
use crate::wire::Wire;

/// The pause after a failed `accept`, which mostly means that descriptors have run out for now.
const BACK_OFF: Duration = Duration::from_millis(50);

pub(super) struct Listener {
    socket: UnixListener,
    patience: Duration,
}

impl Listener {
    pub(super) fn open(patience: Duration) -> io::Result<(Self, Reattachment)> {
        let socket = format!("tierlink-agent-{}", os::random_token()?);
        let listener = UnixListener::bind(format!("\0{socket}"))?;
        let agent = std::env::current_exe()?.into();
        Ok((Self { socket: listener, patience }, Reattachment { agent, socket, patience }))
    }

    /// Yields each login on which the launcher has begun to send.
    async fn accept(self, logins: UnboundedSender<(Reader, Writer)>) {
        loop {
            let Ok((stream, _)) = self.socket.accept().await else {
                tokio::time::sleep(BACK_OFF).await;
                continue;
            };
            if !is_same_user(&stream) {
                continue;
            }
            let logins = logins.clone();
            tokio::spawn(async move {
                let (mut reader, mut writer) = stream.into_split();
                writer.write_all(format!("\n{MARK}{ATTACHED}\n").as_bytes()).await?;
                let Some(Request::Encrypt(offer)) = framing::read(&mut reader).await? else { return Ok(()) };
                let (keys, answer) = respond(&offer)?;
                framing::write(&mut writer, &Answer::Encrypting(answer)).await?;
                let (reader, writer) = keys.encrypt(Box::new(reader), Box::new(writer));
                let mut reader = BufReader::new(reader);
                if !reader.fill_buf().await?.is_empty() {
                    let _ = logins.send((Box::new(reader), writer));
                }
                io::Result::Ok(())
            });
        }
    }
}

/// Carries the wire until the launcher hangs up or is gone. Without a `listener`, the first login is the only one.
pub(super) async fn carry(
    mut wire: Wire<Report>,
    mut login: (Reader, Writer),
    listener: Option<Listener>,
    mut deliver: impl FnMut(Order),
) {
    let (sender, mut logins) = mpsc::unbounded_channel();
    let patience = listener.as_ref().map_or(Duration::ZERO, |listener| listener.patience);
    let _accepting =
        listener.map(move |listener| AbortOnDropHandle::new(tokio::spawn(listener.accept(sender))));
    loop {
        login = tokio::select! {
            ended = wire.carry(login.0, login.1, &mut deliver) => {
                if ended.is_ok() {
                    return;
                }
                let Ok(Some(next)) = timeout(patience, logins.recv()).await else { return };
                next
            }
            Some(next) = logins.recv() => next,
        };
    }
}

/// The bridge's work.
pub(super) async fn bridge(socket: OsString) -> io::Result<()> {
    let mut agent = UnixStream::connect(format!("\0{}", socket.display())).await?;
    if !is_same_user(&agent) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "another user has the agent's socket"));
    }
    let ((mut input, mut output), (mut from_agent, mut to_agent)) = (standard_streams()?, agent.split());
    let inwards = async {
        tokio::io::copy(&mut input, &mut to_agent).await?;
        to_agent.shutdown().await?;
        std::future::pending().await
    };
    tokio::select! {
        failed = inwards => failed,
        copied = tokio::io::copy(&mut from_agent, &mut output) => copied.map(drop),
    }
}

fn is_same_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}
