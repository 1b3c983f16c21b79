//! The streams of bytes that can join two ranks.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpStream, UnixStream};

use super::tcp_info::tcp_info;
#[cfg(feature = "quic")]
use crate::quic;

pub(super) trait Io: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Io for S {}

/// A stream to another rank, before any encryption.
pub(super) enum ByteStream {
    Unix(UnixStream),
    Tcp(TcpStream),
    /// Through the launcher.
    Tunnel(DuplexStream),
}

impl ByteStream {
    pub fn io(&mut self) -> &mut dyn Io {
        match self {
            Self::Unix(stream) => stream,
            Self::Tcp(stream) => stream,
            Self::Tunnel(stream) => stream,
        }
    }

    pub fn boxed(self) -> Box<dyn Io> {
        match self {
            Self::Unix(stream) => Box::new(stream),
            Self::Tcp(stream) => Box::new(stream),
            Self::Tunnel(stream) => Box::new(stream),
        }
    }
}

/// Both directions of an authenticated stream, encrypted if its route is.
pub(crate) struct Duplex {
    pub reader: Box<dyn AsyncRead + Unpin + Send>,
    pub writer: Writer,
}

impl Duplex {
    /// `socket` is the TCP connection under the stream, if that reaches all the way to the peer.
    pub(super) fn split(stream: Box<dyn Io>, socket: Option<OwnedFd>) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { reader: Box::new(reader), writer: Writer::Tokio { stream: Box::new(writer), socket } }
    }
}

#[cfg(feature = "quic")]
impl From<(quic::Reader, quic::Writer)> for Duplex {
    fn from((reader, writer): (quic::Reader, quic::Writer)) -> Self {
        Self { reader: Box::new(reader), writer: Writer::Quic(writer) }
    }
}

pub(crate) enum Writer {
    Tokio {
        stream: Box<dyn AsyncWrite + Unpin + Send>,
        socket: Option<OwnedFd>,
    },
    /// It takes the chunks without copying them.
    #[cfg(feature = "quic")]
    Quic(quic::Writer),
}

/// What a connection has measured since it was made.
#[derive(Clone, Copy, Default)]
pub(crate) struct WriterStatistics {
    pub round_trip: Duration,
    pub packets: u64,
    pub lost_packets: u64,
}

impl Writer {
    /// `None` for a relay, which sees only its first hop.
    pub fn statistics(&self) -> Option<WriterStatistics> {
        match self {
            Self::Tokio { socket, .. } => tcp_info(socket.as_ref()?).map(|info| WriterStatistics {
                round_trip: Duration::from_micros(info.tcpi_rtt.into()),
                packets: info.tcpi_segs_out.into(),
                lost_packets: info.tcpi_total_retrans.into(),
            }),
            #[cfg(feature = "quic")]
            Self::Quic(writer) => {
                let path = writer.statistics();
                Some(WriterStatistics {
                    round_trip: path.rtt,
                    packets: path.sent_packets,
                    lost_packets: path.lost_packets,
                })
            }
        }
    }

    /// Writes all of `chunks`, and may leave them empty.
    pub async fn write(&mut self, chunks: &mut [Bytes]) -> io::Result<()> {
        match self {
            Self::Tokio { stream, .. } => {
                let mut slices: Vec<_> = chunks.iter().map(|chunk| IoSlice::new(chunk)).collect();
                let mut left = &mut slices[..];
                while !left.is_empty() {
                    match stream.write_vectored(left).await? {
                        0 => return Err(io::ErrorKind::WriteZero.into()),
                        written => IoSlice::advance_slices(&mut left, written),
                    }
                }
                stream.flush().await
            }
            #[cfg(feature = "quic")]
            Self::Quic(writer) => writer.write(chunks).await,
        }
    }
}
