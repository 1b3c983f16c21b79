//! `tierlink topo probe`.

use std::path::PathBuf;

use tierlink_launch::probe;
use tierlink_topology::Topology;

use crate::failure::{Failure, Result};
use crate::files::OutputFile;
use crate::hosts::Hosts;
use crate::output::Output;

/// Measure the network among some hosts, and write their topology file
///
/// Hosts within a millisecond of each other form a site; like hosts that are clearly nearer form a cluster.
/// Each pair of sites is loaded to its limit for a second or two.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink topo probe --hostfile hosts -o grid.toml")]
pub(crate) struct Args {
    /// The hosts, as for --hostfile
    #[arg(group = "machines")]
    file: Option<PathBuf>,

    /// Write the topology to this file and show it as a tree, instead of printing it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    hosts: Hosts,
}

pub(crate) fn run(args: &Args, output: Output) -> Result {
    let hosts = match &args.file {
        Some(file) => Some(Topology::read(file).map_err(Failure::input)?),
        None => args.hosts.topology()?,
    };
    let hosts = hosts.ok_or_else(|| Failure::input("name the hosts to measure, with --hostfile or -H"))?;
    let file = OutputFile::check(args.output.as_deref(), args.file.iter().chain(args.hosts.file()))?;
    let bar = output.progress("measuring", 100);
    let show = |fraction: f64| bar.set_position((100.0 * fraction) as u64);
    let topology = probe::measure(&hosts, &args.hosts.login(), &args.hosts.settings(), show)?;
    bar.finish_and_clear();

    let text = topology.to_toml();
    let mut report = super::topo::description(&topology);
    report["text"] = text.as_str().into();
    let Some(file) = file else { return output.report(&report, text) };
    if let Err(failure) = file.write_text(&text) {
        // The measurements took a while, so they are not thrown away. The failure stands either way.
        let _ = output.report(&report, text);
        return Err(failure);
    }
    output.report(&report, format_args!("{}\nwrote {}", topology.to_tree().trim_end(), file.path().display()))
}
