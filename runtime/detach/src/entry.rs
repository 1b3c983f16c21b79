//! The processes that this crate starts: a job's keeper, and the helpers on its host.

use std::{env, process};

use crate::adoption::adopt;
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::handover::ADOPT;
use crate::job::{ATTACH, DetachedJob, FETCH, REMOVE, STOP};
use crate::keeper::{ENTRY_WORD, KEEP, keep};

/// Call it first in `main`. It returns at once, unless this process is a keeper or a helper; then it never does.
pub fn serve_if_asked() {
    let words: Vec<_> = env::args_os().skip(1).take(4).collect();
    let [entry, verb, job] = &words[..] else { return };
    if entry != ENTRY_WORD {
        return;
    }
    let result = if verb == KEEP {
        keep(&Folder(job.into()))
    } else {
        help(&verb.to_string_lossy(), &job.to_string_lossy())
    };
    if let Err(error) = &result
        && !error.is_reported()
    {
        eprintln!("error: {error}");
    }
    process::exit(result.map_or_else(|error| error.status().into(), |()| 0));
}

fn help(verb: &str, name: &str) -> Result<()> {
    match verb {
        ADOPT => adopt(name),
        ATTACH => DetachedJob::here(name)?.attach(),
        FETCH => DetachedJob::here(name)?.send_files(),
        STOP => DetachedJob::here(name)?.stop(),
        REMOVE => DetachedJob::here(name)?.remove(),
        _ => Err(Error::Input(format!("there is no helper {verb:?}"))),
    }
}
