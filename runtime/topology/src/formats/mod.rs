//! The files that describe machines, and how to tell them apart.

mod host_table;
mod hostfile;
mod magpie;
mod native;
mod native_writer;
mod rankfile;
mod rsl;
mod simgrid;
mod slurm;

use std::fmt;
use std::path::Path;

use crate::hostlist::is_ipv6;
use crate::{Result, Spec, Topology, text};

/// A commented topology file of three sites, small enough to emulate on a laptop.
pub const EXAMPLE: &str = include_str!("../../three-sites.toml");

/// A kind of file that describes machines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// tierlink's own file.
    Toml,
    /// An Open MPI hostfile, an MPICH machinefile, a PBS nodefile, or a table of hosts under headings.
    Hostfile,
    /// An Open MPI rankfile.
    Rankfile,
    /// Slurm's `topology.conf`.
    Slurm,
    /// A SimGrid platform.
    SimGrid,
    /// A MagPIe cluster file.
    MagPie,
    /// A Globus RSL script.
    Rsl,
}

impl Format {
    /// Judges by the first lines that are not comments. What is nothing else is a hostfile.
    pub fn detect(text: &str) -> Self {
        let mut lines = content_lines(without_mark(text)).map(|(_, line)| line);
        let first = lines.next().unwrap_or_default();
        let key =
            first.split_once('=').map(|(key, _)| key.trim()).filter(|key| !key.contains(char::is_whitespace));
        let header = first.strip_prefix('[').is_some_and(|rest| {
            let inside = rest.split(']').next().unwrap_or_default();
            !is_ipv6(inside) && !inside.starts_with(|c: char| c.is_ascii_digit())
        });
        if first.starts_with('<') {
            Self::SimGrid
        } else if first.trim_start_matches(['+', '&', ' ', '\t']).starts_with('(')
            || ["+", "&"].contains(&first)
        {
            Self::Rsl
        } else if key.is_some_and(slurm::is_key)
            && ["switch", "block", "ringname"].iter().any(|word| first.to_lowercase().contains(word))
        {
            Self::Slurm
        } else if header || key.is_some() {
            Self::Toml
        } else if starts_with_numbered(first, "rank") {
            Self::Rankfile
        } else if [first]
            .into_iter()
            .chain(lines.take(1))
            .any(|line| starts_with_numbered(line, "cluster") || starts_with_numbered(line, "process"))
        {
            Self::MagPie
        } else {
            Self::Hostfile
        }
    }

    fn parse(self, text: &str) -> Result<Spec> {
        let text = without_mark(text);
        if matches!(self, Self::Hostfile | Self::Rankfile | Self::Slurm | Self::MagPie) {
            numbered_lines(text).try_for_each(|(number, line)| check_line(line, number))?;
            check_cells(text)?;
        }
        match self {
            Self::Toml => native::parse(text),
            Self::Hostfile => host_table::parse(text)?.map_or_else(|| hostfile::parse(text), Ok),
            Self::Rankfile => rankfile::parse(text),
            Self::Slurm => slurm::parse(text),
            Self::SimGrid => simgrid::parse(text),
            Self::MagPie => magpie::parse(text),
            Self::Rsl => rsl::parse(text),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Toml => "toml",
            Self::Hostfile => "hostfile",
            Self::Rankfile => "rankfile",
            Self::Slurm => "slurm",
            Self::SimGrid => "simgrid",
            Self::MagPie => "magpie",
            Self::Rsl => "rsl",
        })
    }
}

impl Topology {
    /// Reads a file of any [`Format`].
    ///
    /// # Errors
    /// With the file, line and cause.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_with_format(path).map(|(topology, _)| topology)
    }

    /// Reads a file, and tells which format it had. The extensions `.toml`, `.xml` and `.csv` settle that.
    ///
    /// # Errors
    /// With the file, line and cause.
    pub fn read_with_format(path: impl AsRef<Path>) -> Result<(Self, Format)> {
        let path = path.as_ref();
        let text = text::read(path)?;
        let format = match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("toml") => Format::Toml,
            Some(extension) if extension.eq_ignore_ascii_case("xml") => Format::SimGrid,
            Some(extension) if extension.eq_ignore_ascii_case("csv") => Format::Hostfile,
            _ => Format::detect(&text),
        };
        let mut spec = format.parse(&text).map_err(|error| error.in_file(path))?;
        resolve_agents(&mut spec, path.parent().unwrap_or(path));
        Ok((Self::new(spec).map_err(|error| error.in_file(path))?, format))
    }

    /// Parses text of any [`Format`].
    ///
    /// # Errors
    /// With the line and cause.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_as(text, Format::detect(text))
    }

    /// Parses text of a known format.
    ///
    /// # Errors
    /// With the line and cause.
    pub fn parse_as(text: &str, format: Format) -> Result<Self> {
        Self::new(format.parse(text)?)
    }
}

/// Makes the paths absolute, so that they survive a conversion into another folder.
fn resolve_agents(spec: &mut Spec, folder: &Path) {
    for site in &mut spec.sites {
        let clusters = site.clusters.iter_mut().map(|cluster| &mut cluster.access.agent);
        for agent in clusters.chain([&mut site.access.agent]).flatten() {
            let joined = folder.join(&agent);
            *agent = std::path::absolute(&joined).unwrap_or(joined);
        }
    }
}

fn check_line(line: &str, number: usize) -> Result<()> {
    if line.len() > crate::limits::MAX_LINE_BYTES {
        let cause = format!("the line is over the limit of {} MiB", crate::limits::MAX_LINE_BYTES >> 20);
        return Err(crate::Error::limit(cause).at(number));
    }
    Ok(())
}

/// A table is split into cells all at once, and each takes some 100 bytes.
fn check_cells(text: &str) -> Result<()> {
    let ends = text.bytes().filter(|byte| b"\n\r,;|\t".contains(byte)).count();
    if ends > crate::limits::MAX_CELLS {
        let most = crate::limits::MAX_CELLS;
        return Err(crate::Error::limit(format!(
            "the file is over the limit of {most} line ends and separators"
        )));
    }
    Ok(())
}

fn without_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Lines with their numbers, whether they end as on Unix, Windows or the classic Mac.
fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')))
}

/// The lines that hold more than blanks and a `#` comment, without those.
fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    numbered_lines(text)
        .map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()))
        .filter(|(_, line)| !line.is_empty())
}

/// The words of a line, where blanks around `=` separate nothing.
fn words(line: &str) -> Vec<String> {
    let joined = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    joined.split_whitespace().map(str::to_owned).collect()
}

/// Whether the line reads `KEYWORD NUMBER...`.
fn starts_with_numbered(line: &str, keyword: &str) -> bool {
    line.split_once(char::is_whitespace).is_some_and(|(first, rest)| {
        first.eq_ignore_ascii_case(keyword) && rest.trim_start().starts_with(|c: char| c.is_ascii_digit())
    })
}
