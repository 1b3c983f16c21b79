//! `tierlink deploy`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tierlink_deploy::outputs::OutputFolder;
use tierlink_deploy::{
    Additions, Constraint, Control, Deployment, Objective, Package, Plan, PlannerName, Problem,
};
use tierlink_launch::{Deadline, Outcome, RankOutput, survey};
use tierlink_topology::Topology;
use tierlink_topology::text::counted;

use super::trace::Partial;
use crate::detach::Detach;
use crate::failure::{Failure, Result};
use crate::files::{OutputFile, with_trace_files};
use crate::hosts::Hosts;
use crate::job_report::{exact, with_outcome};
use crate::output::Output;
use crate::values::parse_time;

/// Choose machines for a packaged application, and run it there
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tierlink deploy plan heat.zip --topology grid.toml\n  \
                        tierlink deploy run heat.zip --topology grid.toml")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the rank counts that a constraint admits
    #[command(after_help = "Example:\n  tierlink deploy sizes 'square(size) and size > 16' --max 100")]
    Sizes {
        /// As in a manifest's `ranks`
        #[arg(allow_hyphen_values = true)]
        constraint: String,
        /// The greatest count to try
        #[arg(long, value_name = "N", default_value = "256")]
        max: usize,
    },
    /// Show where the ranks would run, without logging in anywhere
    #[command(
        after_help = "Example:\n  tierlink deploy plan heat.zip --topology grid.toml --exclude-site lyon -o plan.toml"
    )]
    Plan {
        /// Save the plan, for `deploy run --plan`
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        request: Box<Request>,
    },
    Run(Box<Run>),
}

/// Plan, ship the files, run the ranks and bring their outputs back
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tierlink deploy run heat.zip --topology grid.toml -n 16 -o results -- --steps 100"
)]
struct Run {
    /// Carry out this saved plan
    #[arg(long, value_name = "FILE", conflicts_with_all = ["planner", "objective", "seed", "traffic"])]
    plan: Option<PathBuf>,
    /// Put each node's outputs in DIR/NODE [default: a new folder NAME-output]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// End the job after this long
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    timeout: Option<Duration>,
    /// Start each line of output with its rank
    #[arg(long)]
    tag_output: bool,
    /// Record every rank's calls and messages in this folder, for --traffic
    #[arg(long, value_name = "DIR")]
    trace: Option<PathBuf>,
    /// Start from the application's newest checkpoint, and fail if there is none
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    detach: Detach,
    /// Pass a variable on to the ranks, or set one
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    /// Run the programs on tierlink's MPI library, as `mpi = true` in the manifest does
    #[arg(long)]
    mpi: bool,
    #[command(flatten)]
    request: Request,
    /// Arguments to add to the manifest's
    #[arg(last = true, value_name = "ARG", help_heading = "Arguments")]
    arguments: Vec<OsString>,
}

#[derive(clap::Args)]
struct Request {
    /// A package, a manifest, or a folder with a tierlink.toml
    package: PathBuf,
    #[command(flatten)]
    parameters: Parameters,
    #[command(flatten)]
    hosts: Hosts,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Control parameters")]
struct Parameters {
    /// A TOML file of these parameters; the options override it, and add to its sites
    #[arg(long, value_name = "FILE")]
    control: Option<PathBuf>,
    /// The number of ranks, which the application must admit [default: by the objective]
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<usize>,
    /// The fewest ranks in a cluster that has any
    #[arg(long, value_name = "RANKS")]
    min_per_cluster: Option<usize>,
    /// The most ranks in a cluster
    #[arg(long, value_name = "RANKS")]
    max_per_cluster: Option<usize>,
    /// A site that must hold a rank; may be repeated
    #[arg(long, value_name = "SITE", value_delimiter = ',')]
    require_site: Vec<String>,
    /// A site that must hold none; may be repeated
    #[arg(long, value_name = "SITE", value_delimiter = ',')]
    exclude_site: Vec<String>,
    /// What decides the rank count [default: speed]
    #[arg(long, value_name = "speed|most-ranks|fewest-ranks|network")]
    objective: Option<Objective>,
    /// What places the ranks [default: locality]
    #[arg(long, value_name = "locality|round-robin|random")]
    planner: Option<PlannerName>,
    /// For the random planner [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    /// Take a recorded run as the traffic pattern, and its rank count
    #[arg(long, value_name = "TRACE")]
    traffic: Option<PathBuf>,
    #[command(flatten)]
    partial: Partial,
}

impl From<tierlink_deploy::Error> for Failure {
    fn from(error: tierlink_deploy::Error) -> Self {
        Self::new(error.status(), error)
    }
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    match args.command {
        Command::Sizes { constraint, max } => {
            let sizes = constraint.parse::<Constraint>().map_err(Failure::input)?.sizes(max)?;
            let listed = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(" ");
            output.report(
                &json!({ "sizes": sizes }),
                if sizes.is_empty() { format!("none up to {max}") } else { listed },
            )
        }
        Command::Plan { output: file, request } => {
            let (package, topology) = (Package::open(&request.package)?, request.topology()?);
            file.iter().try_for_each(|file| package.check_output(file))?;
            OutputFile::check(file.as_deref(), request.other_inputs())?;
            if topology.nodes().iter().any(|node| node.stated_slots().is_none()) {
                output.warn("planning does not log in, so hosts with no slot count have one slot here");
            }
            let plan = request.parameters.plan(&package, &topology, None, output)?;
            file.map(|file| plan.save(file)).transpose()?;
            output.report(&plan, &plan)
        }
        Command::Run(args) if args.detach.is_asked() => args.start_detached(output),
        Command::Run(args) => deploy(*args, output),
    }
}

fn deploy(args: Run, output: Output) -> Result {
    let deadline = args.timeout.map(Deadline::after).unwrap_or_default();
    let additions = args.additions()?;
    let Request { parameters, hosts, .. } = &args.request;
    let package = Package::open(args.detach.package().as_ref().unwrap_or(&args.request.package))?;
    let mut topology = args.request.topology()?;
    Deployment::count_slots(
        &mut topology,
        &parameters.control()?,
        &hosts.login(),
        &hosts.settings(),
        deadline,
    )?;
    let plan = parameters.plan(&package, &topology, args.plan.as_deref(), output)?;
    let folder = OutputFolder::choose(args.output, package.manifest())?;
    let folder = folder.path();
    let mut settings = hosts.settings();
    settings.trace_dir = args.trace;
    let checkpoints = tierlink_checkpoint::deployment_variables(package.manifest().name(), args.resume);
    let outcome = Deployment::prepare_with(&package, &plan, folder, &additions)?.run(|job| {
        let job = checkpoints.iter().fold(job, |job, (name, value)| job.env(name, value));
        let job = job
            .login(hosts.login())
            .settings(settings)
            .spare(with_trace_files(args.request.other_inputs().chain(&args.plan)))
            .output(if output.is_json() { RankOutput::Capture } else { RankOutput::Forward })
            .tag_output(args.tag_output)
            .stdin_to(0)
            .handle_signals()
            .deadline(deadline);
        args.detach.watch(job)
    })?;

    let returned = outcome.returned_files();
    let printed = if output.is_json() {
        output.json(&outcome_json(&plan, &outcome))
    } else if returned.is_empty() {
        Ok(())
    } else {
        output.text(format_args!("{} came back to {}", counted(returned.len(), "file"), folder.display()))
    };
    Failure::of_job(&outcome).and(printed)
}

impl Run {
    fn start_detached(&self, output: Output) -> Result {
        let Request { package, parameters, hosts } = &self.request;
        let inputs = [&parameters.control, &parameters.traffic, &self.plan].into_iter().flatten().cloned();
        let mut command = tierlink_detach::Command { inputs: inputs.collect(), ..Default::default() };
        // A manifest's files may lie anywhere, so another host gets them as one package.
        let scratch = tierlink_files::scratch_folder(&std::env::temp_dir()).map_err(Failure::failed)?;
        if self.detach.leaves_this_host() {
            Package::open(package)?.write(command.package.insert(scratch.path().join("package.zip")))?;
        }
        // Another host does not have the variables that -x passes on.
        let variables = self
            .additions()?
            .environment
            .into_iter()
            .zip(&self.variables)
            .filter(|((name, _), word)| name == *word);
        command.variables = variables.map(|((name, value), _)| (name.into(), value)).collect();
        self.detach.start(hosts, command, output)
    }

    fn additions(&self) -> Result<Additions> {
        let variable = |word: &String| match (word.split_once('='), std::env::var_os(word)) {
            (Some((name, value)), _) => Ok((name.to_owned(), value.into())),
            (None, Some(value)) => Ok((word.clone(), value)),
            (None, None) => Err(Failure::input(format_args!("-x {word}: the variable {word} is not set"))),
        };
        let mut additions = Additions::default();
        additions.arguments.clone_from(&self.arguments);
        additions.environment = self.variables.iter().map(variable).collect::<Result<_>>()?;
        additions.mpi = self.mpi;
        Ok(additions)
    }
}

impl Request {
    fn topology(&self) -> Result<Topology> {
        Ok(self.hosts.topology()?.unwrap_or_else(survey::this_machine))
    }

    /// The files that it names besides the package.
    fn other_inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.hosts.file().into_iter().chain(&self.parameters.control).chain(&self.parameters.traffic)
    }
}

impl Parameters {
    fn plan(
        &self,
        package: &Package,
        topology: &Topology,
        saved: Option<&Path>,
        output: Output,
    ) -> Result<Plan> {
        let trace = self.traffic.as_ref().map(|path| self.partial.read_trace(path, output)).transpose()?;
        let problem = trace
            .iter()
            .fold(Problem::new(package.manifest(), topology, self.control()?)?, Problem::with_trace);
        Ok(saved
            .map_or_else(|| problem.control().planner().plan(&problem), |file| problem.read_plan(file))?)
    }

    fn control(&self) -> Result<Control> {
        let mut control = self.control.as_ref().map(Control::read).transpose()?.unwrap_or_default();
        control.ranks = self.ranks.or(control.ranks);
        control.min_per_cluster = self.min_per_cluster.or(control.min_per_cluster);
        control.max_per_cluster = self.max_per_cluster.or(control.max_per_cluster);
        control.require_sites.extend_from_slice(&self.require_site);
        control.exclude_sites.extend_from_slice(&self.exclude_site);
        control.objective = self.objective.unwrap_or(control.objective);
        control.planner = self.planner.unwrap_or(control.planner);
        control.seed = self.seed.unwrap_or(control.seed);
        Ok(control)
    }
}

fn outcome_json(plan: &Plan, outcome: &Outcome) -> Value {
    let mut report = with_outcome(json!(plan), outcome);
    report["outputs"] = outcome.returned_files().iter().map(exact).collect();
    report
}
