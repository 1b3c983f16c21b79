//! The three ways in which a rank comes by its [`Session`]: through the agent that [`launched`] it, through rank 0 of a
//! [`standalone`] job, or as a thread of an [`in_process`] one.

pub(crate) mod error;
pub(crate) mod in_process;
mod launched;
pub(crate) mod standalone;

use self::error::ControlError;
use self::launched::Ticket;
use self::standalone::{JoinConfig, JoinParameters};
use crate::logging::start_logging;
use crate::rank::session::Session;
use crate::settings::variables::{VariableError, Variables};

impl Session {
    /// Joins the job that `config` describes.
    ///
    /// # Errors
    /// If that makes no sense, or the job cannot be reached or refuses this rank.
    pub async fn join_configured(config: JoinConfig, survive: bool) -> Result<Self, ControlError> {
        start_logging()?;
        standalone::join(config.into_parameters()?, survive).await
    }

    /// Joins the job that this process was started in, or returns `None` if there is none.
    ///
    /// # Errors
    /// If the environment describes a job wrongly, or that job cannot be reached or refuses this rank.
    pub async fn join_from_environment(survive: bool) -> Result<Option<Self>, ControlError> {
        start_logging()?;
        let variables = Variables::OF_THIS_PROCESS;
        let least = variables.encrypt()?;
        let session = if let Some(ticket) = Ticket::read(&variables)? {
            launched::join(&ticket, survive).await?
        } else if let Some(parameters) = JoinParameters::read(&variables)? {
            standalone::join(parameters, survive).await?
        } else {
            return Ok(None);
        };
        // Both ends of a link must agree, so one rank cannot encrypt more than its job. It can only stay out of it.
        let actual = session.settings().encrypt;
        if let Some(least) = least.filter(|&least| least > actual) {
            let problem = format!(
                "is {least} in rank {}, but the job was started with {actual}; give the same value to \
                 `tierlink run --encrypt`, or without a launcher to rank 0",
                session.rank()
            );
            return Err(VariableError { name: "TIERLINK_ENCRYPT", problem }.into());
        }
        Ok(Some(session))
    }
}
