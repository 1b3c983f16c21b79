//! What `tierlink deploy run` tells its ranks about checkpoints.

use std::env;
use std::path::{Path, PathBuf};

use crate::folder::present_generation;

/// The application's name. A deployment's working folders do not outlive it, so its checkpoints lie elsewhere.
const DEPLOYMENT: &str = "TIERLINK_DEPLOYMENT";
/// `required`, or `since:GENERATION` for a run that starts afresh and may restore only its own.
const RESUME: &str = "TIERLINK_RESUME";

/// The variables for the ranks of a deployment.
pub fn deployment_variables(application: &str, resume: bool) -> [(&'static str, String); 2] {
    let resume = if resume { "required".to_owned() } else { format!("since:{}", present_generation()) };
    [(DEPLOYMENT, application.to_owned()), (RESUME, resume)]
}

/// Whether there must be a checkpoint, and the oldest generation that counts.
pub(crate) fn resumption() -> (bool, u64) {
    let value = env::var(RESUME).unwrap_or_default();
    (
        value == "required",
        value.strip_prefix("since:").and_then(|generation| generation.parse().ok()).unwrap_or(0),
    )
}

pub(crate) fn locate(folder: &Path) -> PathBuf {
    let state = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".local/state")));
    match (env::var_os(DEPLOYMENT), state) {
        (Some(name), Some(state)) => state.join("tierlink/checkpoints").join(name).join(folder),
        _ => folder.to_owned(),
    }
}
