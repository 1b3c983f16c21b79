//! `tierlink trace summary`, `report`, `export`, `graph` and `dag`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use tierlink_files::{Draft, DraftOptions};
use tierlink_trace::{Format, Graph, Part, RankList, Trace};

use super::Partial;
use crate::failure::{Failure, Result};
use crate::files::OutputFile;
use crate::output::Output;
use crate::values::parse_any_time;

/// A trace, or a part of it.
#[derive(clap::Args)]
struct Input {
    /// The directory from `tierlink run --trace`, or Intel Trace Collector text
    trace: PathBuf,
    /// Start at this time after the job's first event, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = parse_any_time)]
    from: Option<Duration>,
    /// End at this time after the job's first event
    #[arg(long, value_name = "TIME", value_parser = parse_any_time)]
    to: Option<Duration>,
    /// Take only these ranks, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    ranks: Option<RankList>,
}

impl Input {
    /// A trace that is cut short is shown too, since what was recorded matters most after a crash.
    fn read(&self, output: Output) -> Result<Trace> {
        let part = Part { from: self.from, to: self.to, ranks: self.ranks.clone() };
        let trace = Trace::read_part(&self.trace, &part).map_err(Failure::input)?;
        trace.warnings().iter().for_each(|warning| output.warn(warning));
        Ok(trace)
    }
}

/// Say where the time went and why: by cause, call, region and rank, with the traffic and the critical path
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tierlink trace summary traces\n  tierlink trace summary traces --from 2s --to 2.5s --ranks 0-3"
)]
pub(super) struct SummaryArgs {
    #[command(flatten)]
    input: Input,
}

pub(super) fn summary(args: SummaryArgs, output: Output) -> Result {
    let summary = args.input.read(output)?.summary();
    output.report(&summary, &summary)
}

/// Write one self-contained web page with the verdict and a timeline to explore
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink trace report traces --output report.html")]
pub(super) struct ReportArgs {
    #[command(flatten)]
    input: Input,
    /// Where to write the page [default: standard output, or a new file trace-report[-N].html if that is a terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(super) fn report(args: ReportArgs, output: Output) -> Result {
    let trace = args.input.read(output)?;
    let title = format!("Trace {}", args.input.trace.display());
    let write = |out: &mut dyn Write| trace.write_report(&title, out);
    if args.output.is_none() && io::stdout().is_terminal() {
        return announce(&write_new_report(write)?, output);
    }
    deliver(OutputFile::check(args.output.as_deref(), [&args.input.trace])?, output, write)
}

/// The user has named no file, so none that exists is replaced.
fn write_new_report(write: impl Fn(&mut dyn Write) -> io::Result<()>) -> Result<PathBuf> {
    let options = DraftOptions { replace: false, ..DraftOptions::default() };
    let mut number = 0;
    loop {
        number += 1;
        let path = PathBuf::from(match number {
            1 => "trace-report.html".to_owned(),
            _ => format!("trace-report-{number}.html"),
        });
        if path.symlink_metadata().is_ok() {
            continue;
        }
        match Draft::with_options(&path, options).and_then(|draft| draft.fill(&write)?.commit()) {
            Ok(()) => return Ok(path),
            // Another process took the name meanwhile.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => {
                return Err(Failure::failed(format_args!("cannot write {}: {error}", path.display())));
            }
        }
    }
}

/// Convert a trace for another tool
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink trace export traces --format chrome > trace.json")]
pub(super) struct ExportArgs {
    #[command(flatten)]
    input: Input,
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
    let trace = args.input.read(output)?;
    let format = match args.format {
        FormatName::Chrome => Format::Chrome,
        FormatName::Paje => Format::Paje,
        FormatName::Intel => Format::Intel,
    };
    match (format, OutputFile::check(args.output.as_deref(), [&args.input.trace])?) {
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
    #[command(flatten)]
    partial: Partial,
}

#[derive(clap::Args)]
pub(super) struct DagArgs {
    #[command(flatten)]
    graph: GraphArgs,
    /// Give a trace a node for each stretch of work between messages, so that ranks stay parallel
    #[arg(long)]
    tasks: bool,
}

pub(super) fn graph(args: GraphArgs, output: Output) -> Result {
    print_graph(&args.partial.read_graph(&args.input, output)?, output)
}

pub(super) fn dag(DagArgs { graph: GraphArgs { input, partial }, tasks }: DagArgs, output: Output) -> Result {
    let dag = match tasks {
        true => partial.read_trace(&input, output)?.task_graph(),
        false => partial.read_graph(&input, output)?.into_dag(),
    };
    print_graph(&dag, output)
}

fn print_graph(graph: &Graph, output: Output) -> Result {
    if output.is_json() { output.json(graph) } else { output.stream(|out| write!(out, "{graph}")) }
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
            announce(file.path(), output)
        }
        None if output.is_json() => {
            let mut text = Vec::new();
            write(&mut text).map_err(Failure::failed)?;
            output.json(&json!({ "text": String::from_utf8_lossy(&text) }))
        }
        None => output.stream(write),
    }
}

fn announce(path: &Path, output: Output) -> Result {
    output.report(&json!({ "output": path.to_string_lossy() }), format_args!("wrote {}", path.display()))
}
