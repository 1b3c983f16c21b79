//! A job with no launcher, as under plain `srun` or in containers. Rank 0 hosts the coordinator,
//! and every other rank dials it.
//!
//! Each rank registers with where it is; once all have, rank 0 builds the placement and stops listening.
//! From then on each rank has a control connection of its own.

mod config;
mod connection;
mod dial;
mod host;
mod parameters;
mod placement;
mod program;
mod rank_end;
mod registration;
mod slurm;

pub use self::config::JoinConfig;
use self::connection::Credentials;
pub(crate) use self::parameters::JoinParameters;
use self::parameters::SecretSource;
pub use self::parameters::{is_one_of_several, rank_in_environment};
use crate::auth::secret_file;
use crate::join::error::ControlError;
use crate::rank::session::Session;

pub(super) async fn join(parameters: JoinParameters, survive: bool) -> Result<Session, ControlError> {
    let key = match &parameters.secret {
        SecretSource::File(path) => secret_file::read(path)?,
        SecretSource::Given(secret) => secret.clone(),
    };
    let credentials = Credentials::new(&key, parameters.job.as_deref())?;
    let (stream, mut config) = match parameters.rank {
        0 => host::start(&parameters, registration::wait_for_all(&parameters, credentials, survive).await?)?,
        _ => dial::dial(&parameters, &credentials, survive).await?,
    };
    // The file's key serves many jobs. What rank 0 hands out is only a salt that makes it this one's.
    config.secret = key.salted(&config.secret);
    rank_end::start(&parameters, stream, config)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{Ipv4Addr, SocketAddr};
    use std::time::Duration;

    use bytes::Bytes;
    use tokio::net::TcpStream;

    use super::*;
    use crate::auth::pending::SPARE_HANDSHAKES;
    use crate::auth::secret::Secret;
    use crate::os::sockets;
    use crate::settings::variables::Variables;

    #[tokio::test]
    async fn ranks_join_although_silent_callers_fill_the_list_of_handshakes() {
        // Bound but not listening: rank 0 can share the port, and no other test is given it.
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let reserved = sockets::open(address, socket2::Type::STREAM).unwrap();
        reserved.set_reuse_address(true).unwrap();
        reserved.bind(&address.into()).unwrap();
        let address = reserved.local_addr().unwrap().as_socket().unwrap();
        let mut secret_file = tempfile::NamedTempFile::new().unwrap();
        secret_file.write_all(Secret::random().unwrap().to_hex().as_bytes()).unwrap();
        let join_as = async |rank: usize| {
            let lookup = |name: &str| match name {
                "TIERLINK_SIZE" => Some("3".to_owned()),
                "TIERLINK_RANK" => Some(rank.to_string()),
                "TIERLINK_ADDRESS" => Some(address.to_string()),
                "TIERLINK_SECRET_FILE" => Some(secret_file.path().display().to_string()),
                _ => None,
            };
            join(JoinParameters::read(&Variables(&lookup)).unwrap().unwrap(), false).await.unwrap()
        };
        let others = async {
            let mut silent = Vec::new();
            while silent.len() < SPARE_HANDSHAKES + 10 {
                silent.extend(TcpStream::connect(address).await.ok());
                tokio::task::yield_now().await;
            }
            tokio::join!(join_as(1), join_as(2))
        };
        let job = async {
            let (_host, (first, second)) = tokio::join!(join_as(0), others);
            second.publish(Bytes::from_static(b"here"));
            assert_eq!(first.lookup(2).await.unwrap(), b"here"[..]);
            assert_eq!(first.secret().derive("test"), second.secret().derive("test"));
        };
        tokio::time::timeout(Duration::from_secs(120), job).await.unwrap();
    }
}
