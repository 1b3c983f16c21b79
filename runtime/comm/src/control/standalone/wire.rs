//! The connection from a rank to rank 0: proof of the secret, then TLS, then a registration.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::environment::Invitation;
use super::placement::Whereabouts;
use crate::control::handshake::{self, HandshakeError};
use crate::control::secret::Secret;
#[cfg(feature = "quic")]
use crate::control::tls::Tls;

/// How long either side waits for the other to prove itself.
pub(super) const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// The handshake's claim: whether TLS follows it.
const SPEAKS_TLS: u64 = cfg!(feature = "quic") as u64;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Duplex for S {}

pub(super) type Stream = Box<dyn Duplex>;

/// A rank's request to join. The answer is an [`Admission`](crate::control::protocol::Admission).
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Registration {
    pub rank: usize,
    pub size: usize,
    pub whereabouts: Whereabouts,
    pub survive: bool,
}

impl Registration {
    pub fn new(invitation: &Invitation, survive: bool) -> Self {
        Self {
            rank: invitation.rank,
            size: invitation.size,
            whereabouts: invitation.whereabouts.clone(),
            survive,
        }
    }
}

#[derive(Clone)]
pub(super) struct Credentials {
    key: Secret,
    /// Names the job, so that two jobs of one user cannot mix their ranks.
    purpose: Vec<u8>,
    #[cfg(feature = "quic")]
    tls: Tls,
}

impl Credentials {
    pub fn new(key: &Secret, job: &str) -> io::Result<Self> {
        Ok(Self {
            key: key.clone(),
            purpose: format!("control: rank to rank 0 of job {job}").into_bytes(),
            #[cfg(feature = "quic")]
            tls: Tls::new(key)?,
        })
    }

    pub async fn call(&self, mut stream: TcpStream) -> Result<Stream, HandshakeError> {
        stream.set_nodelay(true)?;
        handshake::connect(&mut stream, &self.key, &self.purpose, SPEAKS_TLS).await?;
        #[cfg(feature = "quic")]
        let stream = self.tls.connect(stream).await?;
        Ok(Box::new(stream))
    }

    pub async fn answer(&self, mut stream: TcpStream) -> Result<Stream, HandshakeError> {
        stream.set_nodelay(true)?;
        if handshake::accept(&mut stream, &self.key, &self.purpose).await? != SPEAKS_TLS {
            return Err(
                io::Error::other("only one of the two programs was built with TLS (feature quic)").into()
            );
        }
        #[cfg(feature = "quic")]
        let stream = self.tls.accept(stream).await?;
        Ok(Box::new(stream))
    }
}
