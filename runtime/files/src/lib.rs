//! Replacing and downloading files, for tierlink's own crates. It has no stable API.
//!
//! Every file that tierlink stores goes through a [`Draft`], so that nothing is replaced before its successor is on
//! the disk. A [`FileSet`] does the same for files that only make sense together.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let (input, output) = (folder.path().join("input"), folder.path().join("output"));
//! tierlink_files::check_output(&output, [&input])?;
//! tierlink_files::replace(&output, |out| writeln!(out, "whole, or not at all"))?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod access;
#[cfg(feature = "download")]
mod download;
mod draft;
mod output;
mod private;
mod set;

#[cfg(feature = "download")]
pub use download::{download, is_url, without_password};
pub use draft::{Draft, DraftOptions, HIDDEN_PREFIX, SyncedDraft, is_stream, replace};
pub use output::{check_output, check_writable, claim_folder};
pub use private::{scratch_folder, state_folder};
pub use set::{FileSet, SetError};
