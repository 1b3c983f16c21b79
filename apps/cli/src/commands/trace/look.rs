//! `tierlink trace summary`, `report`, `export`, `graph` and `dag`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use serde_json::json;
use tierlink_trace::{Format, Graph};

use super::{read_graph, read_trace};
use crate::failure::{Failure, Result};
use crate::files::OutputFile;
use crate::output::Output;

/// Print time by rank and call, traffic by pair and level, and the critical path
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink trace summary traces")]
pub(super) struct SummaryArgs {
    /// The directory from `tierlink run --trace`, or Intel Trace Collector text
    trace: PathBuf,
}

pub(super) fn summary(args: SummaryArgs, output: Output) -> Result {
    let summary = read_trace(&args.trace, output)?.summary();
    output.report(&summary, &summary)
}

/// Write one self-contained web page with a timeline and a heat map
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink trace report traces --output report.html")]
pub(super) struct ReportArgs {
    /// The directory from `tierlink run --trace`, or Intel Trace Collector text
    trace: PathBuf,
    /// Where to write the page [default: standard output, or trace-report.html if that is a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(super) fn report(args: ReportArgs, output: Output) -> Result {
    let trace = read_trace(&args.trace, output)?;
    let path = args.output.or_else(|| io::stdout().is_terminal().then(|| "trace-report.html".into()));
    let title = format!("Trace {}", args.trace.display());
    deliver(OutputFile::check(path.as_deref(), [&args.trace])?, output, |out| trace.write_report(&title, out))
}

/// Convert a trace for another tool
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink trace export traces --format chrome > trace.json")]
pub(super) struct ExportArgs {
    /// The directory from `tierlink run --trace`, or Intel Trace Collector text
    trace: PathBuf,
    /// The format to write
    #[arg(long, value_enum, ignore_case = true, default_value = "chrome")]
    format: FormatName,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    /// Trace event JSON, for Perfetto
    Chrome,
    /// For ViTE and PajeNG
    Paje,
    /// Intel Trace Collector text
    Intel,
}

pub(super) fn export(args: ExportArgs, output: Output) -> Result {
    let trace = read_trace(&args.trace, output)?;
    let format = match args.format {
        FormatName::Chrome => Format::Chrome,
        FormatName::Paje => Format::Paje,
        FormatName::Intel => Format::Intel,
    };
    match (format, OutputFile::check(args.output.as_deref(), [&args.trace])?) {
        // It is one JSON object already.
        (Format::Chrome, None) => output.stream(|out| trace.export(format, out)),
        (_, file) => deliver(file, output, |out| trace.export(format, out)),
    }
}

#[derive(clap::Args)]
pub(super) struct GraphArgs {
    /// A trace, a Graphviz file as this command prints it, or a DIMACS graph
    #[arg(value_name = "DIR-OR-FILE")]
    input: PathBuf,
}

pub(super) fn graph(args: GraphArgs, output: Output, transform: fn(Graph) -> Graph) -> Result {
    let graph = transform(read_graph(&args.input, output)?);
    if output.is_json() { output.json(&graph) } else { output.stream(|out| write!(out, "{graph}")) }
}

/// Writes a document to `file`, or else to standard output.
fn deliver(
    file: Option<OutputFile>,
    output: Output,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result {
    match file {
        Some(file) => {
            file.write(write)?;
            let path = file.path();
            output.report(
                &json!({ "output": path.to_string_lossy() }),
                format_args!("wrote {}", path.display()),
            )
        }
        None if output.is_json() => {
            let mut text = Vec::new();
            write(&mut text).map_err(Failure::failed)?;
            output.json(&json!({ "text": String::from_utf8_lossy(&text) }))
        }
        None => output.stream(write),
    }
}
