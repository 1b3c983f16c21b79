//! `tierlink run`.

mod dry_run;
mod map_by;
mod mpirun;
mod parts;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tierlink_detach::Command;
use tierlink_launch::{Deadline, Domain, Job, Program, RankOutput, Settings, Transport, survey};
use tierlink_topology::{Mapping, Placement, Topology};

use self::map_by::{BindTo, Policy, Slots};
pub(crate) use self::mpirun::respell;
use self::parts::Part;
use crate::detach::Detach;
use crate::failure::{Failure, Result};
use crate::hosts::Hosts;
use crate::job_report::with_outcome;
use crate::output::{ON_TERMINAL, Output};
use crate::values::{parse_size, parse_time};

const EXAMPLES: &str = "Examples:
  tierlink run -n 4 ./simulate --steps 100
  tierlink run --topology grid.toml tierlink lu --size 8000
  tierlink run -H a:2,b:2 -n 1 ./server : -n 3 ./worker

mpirun's spellings work too: -np, -ppn, -host, -hostfile, -machinefile, -wdir, -genv, -env.";

/// Tells the ranks of `A : B` which of the programs they run, from the second on. The MPI library reports it as `MPI_APPNUM`.
const PROGRAM_INDEX: &str = "TIERLINK_PROGRAM_INDEX";

/// Start a program's ranks, on this machine or many
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    first: Part,

    /// Ranks per node, in place of its slots
    #[arg(short = 'N', long, aliases = ["ppn", "npernode", "perhost"], value_name = "RANKS")]
    per_node: Option<NonZeroUsize>,

    /// Fill each node in turn (slot), or deal ranks round-robin to each node, site, package or numa; also ppr:N:WHAT and WHAT:PE=CORES
    #[arg(long, value_name = "WHAT", default_value = "slot", value_parser = Policy::parse)]
    map_by: Policy,

    /// Put each rank where a file of `rank N=HOST` lines says
    #[arg(long, alias = "rf", value_name = "FILE", conflicts_with_all = ["per_node", "map_by"])]
    rankfile: Option<PathBuf>,

    /// Run a program that was built for MPICH or with `tierlink mpicc`, on tierlink's MPI library
    #[arg(long)]
    mpi: bool,

    /// Allow more ranks than slots
    #[arg(long)]
    oversubscribe: bool,

    /// Bind each rank to its hwthread, core, l3cache, numa or package, or to none [default: core for a job on one node]
    #[arg(long, value_name = "WHAT", value_parser = BindTo::parse)]
    bind_to: Option<BindTo>,

    /// Force one kind of link for every pair of ranks
    #[arg(long, value_name = "auto|tcp|quic", default_value = "auto")]
    transport: Transport,

    /// Show where each rank would run, and start nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    detach: Detach,

    /// End the job after this long
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    timeout: Option<Duration>,

    /// How long ranks have to save their work between SIGTERM or Ctrl-C and SIGKILL [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    grace_period: Option<Duration>,

    /// Send these files and folders to the nodes that do not see them
    #[arg(
        long,
        alias = "preload-files",
        value_name = "PATH,...",
        value_delimiter = ',',
        help_heading = "Input and output"
    )]
    ship: Vec<PathBuf>,

    /// Start each line of output with its rank
    #[arg(long, alias = "prepend-rank", short_alias = 'l', help_heading = "Input and output")]
    tag_output: bool,

    /// Write the output to DIR/rank.N/stdout and stderr instead
    #[arg(long, value_name = "DIR", conflicts_with = "tag_output", help_heading = "Input and output")]
    output_filename: Option<PathBuf>,

    /// The rank that reads standard input
    #[arg(long, value_name = "RANK|none", default_value = "0", value_parser = parse_reader, help_heading = "Input and output")]
    stdin: Reader,

    /// Record every rank's calls and messages in this folder
    #[arg(long, value_name = "DIR", help_heading = "Debugging")]
    trace: Option<PathBuf>,

    /// Make every send wait for its receive, to expose a program that relies on buffering
    #[arg(long, help_heading = "Debugging")]
    synchronous_sends: bool,

    /// What a rank may hold of messages that it has not yet asked for [default: 160MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Debugging")]
    unexpected_budget: Option<usize>,

    /// Scripts written for Open MPI pass it; nothing here needs it.
    #[arg(long, hide = true)]
    allow_run_as_root: bool,

    #[command(flatten)]
    hosts: Hosts,
}

#[derive(Clone, Copy)]
struct Reader(Option<usize>);

pub(crate) fn run(args: Args, output: Output) -> Result {
    let deadline = args.timeout.map(Deadline::after).unwrap_or_default();
    let parts = args.first.split()?;
    if args.detach.is_asked() && !args.dry_run {
        return args.start_detached(&parts, output);
    }
    if parts.iter().any(|part| part.command.iter().any(|word| word == ":")) {
        output.warn("`:` is passed on as an argument; to start another program, write `: -n 1 PROGRAM`");
    }
    for name in parts.iter().flat_map(Part::unset_variables).collect::<BTreeSet<_>>() {
        output.warn(format!("-x {0}: the variable {0} is not set, and is not passed on", name.display()));
    }
    let placement = args.placement(parts::total_ranks(&parts), deadline, output)?;
    let part_of = parts::deal(&parts, placement.size());
    if args.dry_run {
        return dry_run::show(&placement, &parts, &part_of, &args.hosts, output);
    }
    let ranks = placement.size();
    let settings = args.settings(&placement);
    let mut job = Job::new(placement, args.program(&parts[0])?).settings(settings).deadline(deadline);
    for (index, part) in parts.iter().enumerate().skip(1) {
        let program = args.program(part)?.env(PROGRAM_INDEX, index.to_string());
        job = job.program_for(|rank| part_of[rank] == index, program);
    }
    // An argument that names a file may well be the program's input.
    let job = job.spare(parts.iter().flat_map(|part| &part.command[1..]));
    let outcome = args.detach.watch(args.configure(job, output)).run()?;
    let printed = if output.is_json() {
        let report = json!({ "ranks": ranks, "startup_seconds": outcome.startup().as_secs_f64() });
        output.json(&with_outcome(report, &outcome))
    } else {
        Ok(())
    };
    Failure::of_job(&outcome).and(printed)
}

impl Args {
    fn start_detached(&self, parts: &[Part], output: Output) -> Result {
        let inputs = self.rankfile.iter().chain(&self.ship).cloned().collect();
        let programs = parts.iter().map(Part::program).collect::<Result<Vec<_>>>()?;
        let is_passed = |(name, value): &(OsString, OsString)| {
            programs.iter().any(|program| program.variable(name) == Some(value))
        };
        let variables = std::env::vars_os().filter(is_passed).collect();
        let command = Command { inputs, programs, mpi: self.mpi, variables, ..Command::default() };
        self.detach.start(&self.hosts, command, output)
    }

    fn placement(&self, ranks: Option<usize>, deadline: Deadline, output: Output) -> Result<Placement> {
        let per_node = match (self.per_node, self.map_by.per_node()) {
            (Some(first), Some(second)) if first != second => {
                return Err(Failure::input(
                    "-N and --map-by ppr ask for different numbers of ranks per node",
                ));
            }
            (first, second) => first.or(second),
        };
        let slots = self.map_by.slots().filter(|_| per_node.is_none());
        let named =
            self.hosts.topology_with(per_node.is_some() || matches!(slots, Some(Slots::RanksIn(..))))?;
        if let Some(file) = &self.rankfile {
            let placement = Placement::read_rankfile(file, named).map_err(Failure::input)?;
            return match (ranks, placement.size()) {
                (Some(asked), placed) if asked != placed => Err(Failure::input(format_args!(
                    "{} places {placed} ranks, but {asked} were asked for",
                    file.display()
                ))),
                _ => Ok(placement),
            };
        }
        let mut mapping = Mapping::default();
        mapping.ranks = ranks;
        mapping.by = self.map_by.by;
        mapping.per_node = per_node.map(usize::from);
        let mut topology = named.unwrap_or_else(survey::this_machine);
        let login = self.hosts.login();
        let is_just_here = !self.hosts.are_named()
            && topology.nodes().len() == 1
            && login.command_for(&topology, 0).is_none();
        mapping.oversubscribe = self.oversubscribes() || is_just_here;
        let mut settings = self.hosts.settings();
        settings.emulate |= self.dry_run;
        if let Some(slots) = slots {
            let domain = if let Slots::RanksIn(domain, _) = slots { domain } else { Domain::Core };
            let counts = survey::count_domains(&topology, domain, &login, &settings, deadline)?;
            topology = with_slots(&topology, slots, &counts)?;
            if self.dry_run && !is_just_here {
                output.warn("a dry run does not log in, so every host has this machine's processors here");
            }
        } else if per_node.is_none() {
            survey::count_slots(&mut topology, &login, &settings, deadline)?;
            if self.dry_run && topology.nodes().iter().any(|node| node.stated_slots().is_none()) {
                output.warn("a dry run does not log in, so hosts with no slot count have one slot here");
            }
        }
        Placement::map_with(topology, mapping).map_err(Failure::input)
    }

    fn oversubscribes(&self) -> bool {
        self.oversubscribe || self.map_by.oversubscribe
    }

    fn program(&self, part: &Part) -> Result<Program> {
        let shows_progress = io::stderr().is_terminal() && !self.tag_output && self.output_filename.is_none();
        let program = part.program()?;
        Ok(if shows_progress && part.command[0] == "tierlink" {
            program.env(ON_TERMINAL, "1")
        } else {
            program
        })
    }

    fn settings(&self, placement: &Placement) -> Settings {
        let on_one_node = placement.ranks_on(placement.nodes()[0]).len() == placement.size();
        let mut settings = self.hosts.settings();
        settings.transport = self.transport;
        settings.bind_to_cores = self.bind_to.map_or(on_one_node, |binding| binding != BindTo::None);
        settings.trace_dir.clone_from(&self.trace);
        settings.synchronous_sends = self.synchronous_sends;
        settings.unexpected_budget = self.unexpected_budget.unwrap_or(settings.unexpected_budget);
        settings
    }

    fn configure(&self, job: Job, output: Output) -> Job {
        let destination = match &self.output_filename {
            Some(folder) => RankOutput::Files(folder.clone()),
            None if output.is_json() => RankOutput::Capture,
            None => RankOutput::Forward,
        };
        let job =
            job.login(self.hosts.login()).output(destination).tag_output(self.tag_output).handle_signals();
        let job =
            self.map_by.binding(self.bind_to, self.oversubscribes()).into_iter().fold(job, Job::binding);
        let job = self.grace_period.into_iter().fold(job, Job::grace_period);
        let job =
            job.mpi(self.mpi).ship(&self.ship).spare(self.hosts.file().into_iter().chain(&self.rankfile));
        self.stdin.0.into_iter().fold(job, Job::stdin_to)
    }
}

/// Sets each node's slots from its `counts` of the domains that `slots` is about.
fn with_slots(topology: &Topology, slots: Slots, counts: &[usize]) -> Result<Topology> {
    let mut spec = topology.to_spec();
    for (node, &count) in spec.nodes_mut().zip(counts) {
        let wanted = match slots {
            Slots::RanksIn(_, ranks) => count.saturating_mul(ranks.get()),
            Slots::CoresEach(cores) => (count / cores).min(node.slots.unwrap_or(usize::MAX)),
        };
        node.slots = Some(wanted.min(node.max_slots.unwrap_or(usize::MAX)).max(1));
    }
    Topology::new(spec).map_err(Failure::input)
}

fn parse_reader(text: &str) -> std::result::Result<Reader, &'static str> {
    match text {
        "none" => Ok(Reader(None)),
        rank => rank.parse().map(|rank| Reader(Some(rank))).map_err(|_| "expected a rank or `none`"),
    }
}
