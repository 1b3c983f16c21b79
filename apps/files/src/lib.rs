//! Replacing and downloading files, for tierlink's own applications. It has no stable API.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let (input, output) = (folder.path().join("input"), folder.path().join("output"));
//! tierlink_files::check_output(&output, [&input])?;
//! tierlink_files::replace(&output, |out| writeln!(out, "whole, or not at all"))?;
//! # Ok::<(), std::io::Error>(())
//! ```

#[cfg(feature = "download")]
mod download;
mod draft;
mod output;

#[cfg(feature = "download")]
pub use download::{download, is_url};
pub use draft::{Draft, replace};
pub use output::{check_output, check_writable};
