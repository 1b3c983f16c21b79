//! The option `--detach`, of the commands that run a job.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::json;
use tierlink_detach::{Command, FOLDER_OPTION};
use tierlink_launch::Job;

use crate::failure::{Failure, Result};
use crate::hosts::Hosts;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Detach {
    /// Print the job's id and return once it has started. With a host, the launcher runs there
    #[arg(long, value_name = "HOST", require_equals = true, num_args = 0..=1)]
    detach: Option<Option<String>>,

    /// The folder of the detached job whose launcher this is.
    #[arg(long = FOLDER_OPTION, hide = true)]
    folder: Option<PathBuf>,
}

impl From<tierlink_detach::Error> for Failure {
    fn from(error: tierlink_detach::Error) -> Self {
        if error.is_reported() { Self::silent(error.status()) } else { Self::new(error.status(), error) }
    }
}

impl Detach {
    pub(crate) fn is_asked(&self) -> bool {
        self.detach.is_some()
    }

    pub(crate) fn leaves_this_host(&self) -> bool {
        matches!(self.detach, Some(Some(_)))
    }

    /// Starts this process's command again as a detached job. Its words, and what `hosts` reads, are added to `command`.
    pub(crate) fn start(&self, hosts: &Hosts, mut command: Command, output: Output) -> Result {
        let mut words: Vec<OsString> = env::args_os().collect();
        crate::commands::run::respell(&mut words);
        command.words = words.split_off(1);
        command.inputs.extend(hosts.file().cloned());
        command.variables.extend(
            ["TIERLINK_ENCRYPT", "TIERLINK_INTERFACE", "TIERLINK_CACHE"]
                .into_iter()
                .filter_map(|name| Some((name.into(), env::var_os(name)?))),
        );
        let access = if self.leaves_this_host() { hosts.access()? } else { Default::default() };
        let id = tierlink_detach::start(command, self.detach.clone().flatten(), access)?;
        output.report(&json!({ "job": id.to_string() }), id)
    }

    /// The package that has come with this launcher from another host.
    pub(crate) fn package(&self) -> Option<PathBuf> {
        tierlink_detach::package_in(self.folder.as_ref()?)
    }

    /// Makes the job of a detached launcher keep its folder informed.
    pub(crate) fn watch(&self, job: Job) -> Job {
        self.folder.iter().fold(job, |job, folder| tierlink_detach::report_to(folder, job))
    }
}
