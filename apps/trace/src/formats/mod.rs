//! Traces in files: tierlink's own, and those of other tools.

mod chrome;
mod detect;
mod intel_reader;
mod intel_writer;
mod native;
mod paje;

use std::io::{self, Write};
use std::path::Path;

use tierlink_topology::Placement;
use tierlink_topology::measured::SiteTraffic;

use crate::error::{Error, Result};
use crate::model::{
    Builder, Extent, Part, Sink, Time, Trace, Window, align, remove_early_arrivals, shared_within_nodes,
};
pub(crate) use detect::{FileKind, detect};
pub use native::files_in;

/// A format that other tools read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Chrome's trace event JSON, for Perfetto.
    Chrome,
    /// Paje, for ViTE and PajeNG.
    Paje,
    /// The text records of the Intel Trace Collector.
    Intel,
}

/// What files say besides their events.
struct Job {
    placement: Placement,
    has_topology: bool,
    /// For each rank, the estimate of what to add to its times to get the job's clock.
    clock_offsets: Vec<Time>,
    site_traffic: Vec<SiteTraffic>,
    warnings: Vec<String>,
    is_complete: bool,
}

impl Job {
    fn new(placement: Placement, has_topology: bool) -> Self {
        Self {
            clock_offsets: vec![0; placement.size()],
            placement,
            has_topology,
            site_traffic: Vec::new(),
            warnings: Vec::new(),
            is_complete: true,
        }
    }

    /// Notes that events are missing.
    fn lacks(&mut self, warning: String) {
        self.is_complete = false;
        self.warnings.push(warning);
    }

    fn assemble(self, builder: Builder) -> Result<Trace, String> {
        let mut trace = builder.finish(self.placement)?;
        trace.warnings.splice(..0, self.warnings);
        trace.is_complete &= self.is_complete;
        trace.has_topology = self.has_topology;
        trace.site_traffic = SiteTraffic::merged(self.site_traffic);
        Ok(trace)
    }
}

/// Passes every event to the sink that `start` makes.
fn scan<S: Sink>(path: &Path, start: impl FnOnce(&Placement) -> Result<S, String>) -> Result<(Job, S)> {
    match detect(path)? {
        FileKind::Directory => native::scan_directory(path, start),
        FileKind::Native => native::scan_file(path, start),
        FileKind::Intel => intel_reader::scan(path, start),
        FileKind::Graphviz | FileKind::Dimacs => Err(Error::input(path, "this is a graph, not a trace")),
    }
}

impl Trace {
    /// Reads the directory that `tierlink run --trace` wrote, one rank's file from it, or Intel text.
    ///
    /// Files that were cut short are read as far as they go, with a [warning](Self::warnings).
    ///
    /// # Errors
    /// If a file cannot be read, is damaged, is not a trace, or has a newer format.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (job, builder) = scan(path, |placement| Ok(Builder::new(placement)))?;
        let offsets = job.clock_offsets.clone();
        let trace = job.assemble(builder).and_then(|mut trace| align(&mut trace, &offsets).map(|()| trace));
        trace.map_err(|problem| Error::input(path, problem))
    }

    /// Like [`read`](Self::read), but keeps only a part, and needs memory only for that.
    ///
    /// Calls and regions are cut at the window's edges. A message counts if it is sent or received within the part.
    ///
    /// # Errors
    /// Also if the trace has no such times or ranks.
    pub fn read_part(path: impl AsRef<Path>, part: &Part) -> Result<Self> {
        let path = path.as_ref();
        if *part == Part::default() {
            return Self::read(path);
        }
        let blame = |problem| Error::input(path, problem);
        let (job, extent) = scan(path, |placement| Ok(Extent(vec![None; placement.size()])))?;
        let check_same = |placement: &Placement| match placement.nodes() == job.placement.nodes() {
            true => Ok(()),
            false => Err("another job replaced the trace while it was being read".to_owned()),
        };
        let offsets = shared_within_nodes(&job.placement, &job.clock_offsets);
        let window = Window::new(Builder::new(&job.placement), part, &extent, &offsets).map_err(blame)?;
        let mut search = scan(path, |placement| check_same(placement).map(|()| window))?.1.into_search();
        if !search.is_done() {
            search = scan(path, |placement| check_same(placement).map(|()| search))?.1;
        }
        let mut trace = job.assemble(search.builder).map_err(blame)?;
        remove_early_arrivals(&mut trace).map_err(blame)?;
        trace.is_part = true;
        Ok(trace)
    }

    /// Writes the trace for another tool.
    ///
    /// # Errors
    /// If `out` cannot be written.
    pub fn export(&self, format: Format, mut out: impl Write) -> io::Result<()> {
        match format {
            Format::Chrome => chrome::write(self, &mut out),
            Format::Paje => paje::write(self, &mut out),
            Format::Intel => intel_writer::write(self, &mut out),
        }
    }
}
