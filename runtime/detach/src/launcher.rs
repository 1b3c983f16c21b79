//! What the launcher of a detached job tells its folder, and the one request that it serves.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tierlink_launch::{Event, Job, NodeFolder};

use crate::error::{Error, Result};
use crate::folder::{Folder, LIBRARIES, PACKAGE, STARTED};

/// The hidden option by which a launcher learns its folder.
pub const FOLDER_OPTION: &str = "detached-in";
const OUTPUTS: &str = "outputs.json";

/// Where a launcher puts files.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outputs {
    pub working_dir: OsString,
    /// As the user named them.
    pub folders: Vec<OsString>,
    /// The one among them that is filled from the nodes only when the job ends.
    pub from_nodes: Option<OsString>,
}

/// Makes a job keep the folder that [`FOLDER_OPTION`] named informed. If that cannot be written, it warns, and the command that
/// detached the job waits for the job's end.
pub fn report_to(folder: &Path, job: Job) -> Job {
    // With no keeper, the job would count as ended and could not be stopped. The call fails only for a wrong signal.
    let _ = set_parent_process_death_signal(Some(Signal::TERM));
    let (folder, opened) = (Folder(folder.to_owned()), Arc::default());
    let libraries = folder.path(LIBRARIES);
    let job = if libraries.exists() { job.library_folder(libraries) } else { job };
    if let Err(error) = offer_outputs(&folder, &job, &opened) {
        eprintln!("warning: fetch will not find this job's files: {error}");
    }
    job.observe(move |event| match event {
        Event::Started => drop(File::create(folder.path(STARTED))),
        Event::Opened(node_folder) => {
            opened.lock().unwrap_or_else(PoisonError::into_inner).push(node_folder.clone())
        }
        _ => {}
    })
}

/// The package that came with a deployment from another host. It stands for the one that the command names.
pub fn package_in(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(PACKAGE)).filter(|package| package.exists())
}

fn offer_outputs(folder: &Folder, job: &Job, opened: &Arc<Mutex<Vec<NodeFolder>>>) -> Result<()> {
    let outputs = Outputs {
        working_dir: std::env::current_dir().map_err(Error::system("find the working directory"))?.into(),
        folders: job.stored_folders().map(Into::into).collect(),
        from_nodes: job.output_dir().map(Into::into),
    };
    folder.write(OUTPUTS, &outputs)?;
    if outputs.from_nodes.is_some() {
        let listener = at_socket(folder, |path| UnixListener::bind(path))
            .map_err(Error::file("listen in", &folder.0))?;
        let (folder, job, opened) = (folder.clone(), job.clone(), opened.clone());
        let serve = move || {
            listener.incoming().flatten().for_each(|client| drop(answer(client, &folder, &job, &opened)))
        };
        thread::Builder::new().spawn(serve).map_err(Error::system("start a thread"))?;
    }
    Ok(())
}

pub(crate) fn outputs_of(folder: &Folder) -> Result<Outputs> {
    Ok(folder.read(OUTPUTS)?.unwrap_or_default())
}

/// Has the launcher copy the outputs that the nodes hold now into a new folder. `None` if the job is not running.
pub(crate) fn snapshot(folder: &Folder) -> Result<Option<TempDir>> {
    let Ok(mut launcher) = at_socket(folder, |path| UnixStream::connect(path)) else { return Ok(None) };
    let into = tempfile::Builder::new()
        .prefix("snapshot")
        .tempdir_in(&folder.0)
        .map_err(Error::file("write in", &folder.0))?;
    let mut answer = Vec::new();
    let asked = launcher
        .write_all(into.path().file_name().unwrap_or_default().as_encoded_bytes())
        .and_then(|()| launcher.shutdown(std::net::Shutdown::Write))
        .and_then(|()| launcher.read_to_end(&mut answer));
    match asked.ok().and_then(|_| serde_json::from_slice::<Option<String>>(&answer).ok()) {
        Some(None) => Ok(Some(into)),
        Some(message @ Some(_)) => Err(Error::Failed { status: 1, message }),
        // The job has ended meanwhile.
        None => Ok(None),
    }
}

fn answer(
    mut client: UnixStream,
    folder: &Folder,
    job: &Job,
    opened: &Mutex<Vec<NodeFolder>>,
) -> io::Result<()> {
    let mut name = String::new();
    client.read_to_string(&mut name)?;
    let opened = opened.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let failure = job.copy_outputs(&opened, &folder.path(name)).err();
    Ok(serde_json::to_writer(
        client,
        &failure.map(|error| format!("cannot copy the outputs from the nodes: {error}")),
    )?)
}

/// A socket's path may have only 107 bytes, so it is named through a descriptor of its folder.
fn at_socket<T>(folder: &Folder, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let descriptor = File::open(&folder.0)?;
    open(&PathBuf::from(format!("/proc/self/fd/{}/control", descriptor.as_raw_fd())))
}
