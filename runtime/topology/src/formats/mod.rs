//! The files that describe machines.

mod native;

use std::path::Path;

use crate::{Result, Topology, text};

impl Topology {
    /// Reads a topology file.
    ///
    /// # Errors
    /// With the file, line and cause.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&text::read(path)?).map_err(|error| error.in_file(path))
    }

    /// Parses the text of a topology file.
    ///
    /// # Errors
    /// With the line and cause.
    pub fn parse(text: &str) -> Result<Self> {
        Self::new(native::parse(text)?)
    }
}
