//! `tierlink dsmc`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use tierlink::{Comm, Options};
use tierlink_dsmc::{Case, CaseError, Cells, Folder, Results, Settings, Study, long_time};
use tierlink_dsmc::{parse_length, parse_pressure, parse_temperature, parse_viscosity};
use tierlink_farm::{self as farm, Event, FarmError, Progress};

use crate::failure::{Failure, Result};
use crate::interrupt::Interrupt;
use crate::output::Output;
use crate::ranks;
use crate::values::parse_time;

const EXAMPLES: &str = "\
H is the gap, n1 the inlet's density, lambda1 the mean free path there, and v0 = sqrt(2kT/m).

Examples:
  tierlink dsmc --width 1 --length 10 --target-error 0.02
  tierlink run -n 8 tierlink dsmc --sweep --target-error 0.01 --output knudsen
  tierlink run --topology grid.toml tierlink dsmc case.toml --checkpoint case.checkpoint";

/// Simulate a rarefied gas flowing through a plane channel (a rank program)
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub(crate) struct Args {
    /// A TOML file whose keys are the names of the channel's, SI and method options; options override it
    case: Option<PathBuf>,

    /// Write profiles (CSV, VTK), plots (SVG) and the summary (JSON) to this folder
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Save finished realizations in this file, and resume from it if it exists
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// How often finished realizations are secured against a loss, and saved [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    checkpoint_interval: Option<Duration>,
    /// How realizations are spread over ranks
    #[arg(long, value_enum, default_value_t = Balance::Hybrid)]
    balance: Balance,
    /// Print a line of progress every second, even without a terminal
    #[arg(long)]
    progress: bool,
    /// Show the cases and what they will cost in time and memory, and simulate nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Balance {
    /// All are dealt at the start
    Static,
    /// Each is taken from a counter at rank 0
    Dynamic,
    /// A static start, then hand-out ahead of need through site and cluster leaders
    Hybrid,
}

const BAR_STEPS: u64 = 1000;

const CHANNEL: &str = "The channel";
const SI: &str = "In SI units";
const METHOD: &str = "The method";

#[derive(clap::Args)]
struct Flags {
    /// H / lambda1 [default: 1]
    #[arg(long, help_heading = CHANNEL)]
    width: Option<f64>,
    /// Several widths, simulated in turn
    #[arg(long, help_heading = CHANNEL, value_delimiter = ',', value_name = "W,W,...")]
    widths: Option<Vec<f64>>,
    /// Seven widths from 1/7 to 7, which show the Knudsen minimum
    #[arg(long, help_heading = CHANNEL, conflicts_with_all = ["width", "widths", "gap"])]
    sweep: bool,
    /// L / H [default: 10]
    #[arg(long, help_heading = CHANNEL)]
    length: Option<f64>,
    /// n2 / n1 [default: 0.8]
    #[arg(long, help_heading = CHANNEL, value_name = "RATIO")]
    density_ratio: Option<f64>,
    /// The share of wall hits that reflect diffusely [default: 1]
    #[arg(long, help_heading = CHANNEL, value_name = "SHARE")]
    accommodation: Option<f64>,
    /// The viscosity exponent, from 0.5 (hard spheres) to 1 [default: the gas's, or 0.5]
    #[arg(long, help_heading = CHANNEL)]
    omega: Option<f64>,
    /// Free-molecular flow
    #[arg(long, help_heading = CHANNEL)]
    no_collisions: bool,
    /// Put mirrors at both ends, and check the gas against kinetic theory
    #[arg(long, help_heading = CHANNEL)]
    closed: bool,

    /// A name or formula, such as argon or N2; tables are then in SI units
    #[arg(long, help_heading = SI)]
    gas: Option<String>,
    /// Of walls and reservoirs, in kelvin or with a unit, as in 25C or 77K [default: 293.15]
    #[arg(long, help_heading = SI, value_name = "KELVIN", value_parser = parse_temperature, allow_hyphen_values = true)]
    temperature: Option<f64>,
    /// At the inlet, in pascals or with a unit, as in 10kPa or 2Torr [default: 101325]
    #[arg(long, help_heading = SI, value_name = "PASCALS", value_parser = parse_pressure)]
    pressure: Option<f64>,
    /// Several inlet pressures for one channel, simulated in turn
    #[arg(long, help_heading = SI, value_delimiter = ',', value_name = "P,P,...", value_parser = parse_pressure)]
    pressures: Option<Vec<f64>>,
    /// Instead of --density-ratio
    #[arg(long, help_heading = SI, value_name = "PASCALS", value_parser = parse_pressure)]
    outlet_pressure: Option<f64>,
    /// Instead of --width, in metres or with a unit, as in 0.5um
    #[arg(long, help_heading = SI, value_name = "METRES", value_parser = parse_length)]
    gap: Option<f64>,
    /// Instead of --length
    #[arg(long, help_heading = SI, value_name = "METRES", value_parser = parse_length)]
    channel_length: Option<f64>,
    /// Of a gas of your own, which also needs --viscosity and --omega
    #[arg(long, help_heading = SI, value_name = "G/MOL")]
    molar_mass: Option<f64>,
    /// Of a gas of your own
    #[arg(long, help_heading = SI, value_name = "PA_S", value_parser = parse_viscosity)]
    viscosity: Option<f64>,
    /// At which that viscosity holds [default: --temperature]
    #[arg(long, help_heading = SI, value_name = "KELVIN", value_parser = parse_temperature, allow_hyphen_values = true)]
    viscosity_temperature: Option<f64>,

    /// Along x across, such as 60x6 [default: squares of at most lambda/4 and H/6]
    #[arg(long, help_heading = METHOD)]
    cells: Option<Cells>,
    /// Simulated particles in a cell at density n1 [default: 20]
    #[arg(long, help_heading = METHOD, value_name = "N")]
    per_cell: Option<u32>,
    /// The time step in H/v0 [default: 0.2 of the shorter of H/v0 and lambda/v0]
    #[arg(long, help_heading = METHOD)]
    dt: Option<f64>,
    /// Steps discarded in each realization [default: enough to settle]
    #[arg(long, help_heading = METHOD, value_name = "N")]
    warmup: Option<u64>,
    /// Steps sampled in each realization [default: four times the default warm-up]
    #[arg(long, help_heading = METHOD, value_name = "N")]
    steps: Option<u64>,
    /// The size of the sample; with --target-error, its limit [default: 16]
    #[arg(long, help_heading = METHOD, value_name = "N")]
    realizations: Option<usize>,
    /// Stop once the standard error is at most this fraction of the flow rate
    #[arg(long, help_heading = METHOD, value_name = "FRACTION")]
    target_error: Option<f64>,
    /// Cut each realization into this many slabs, for as many ranks of a cluster [default: 1]
    #[arg(long, help_heading = METHOD, value_name = "N")]
    parts: Option<usize>,
    /// Selects the random streams [default: 1]
    #[arg(long, help_heading = METHOD)]
    seed: Option<u64>,
}

impl Flags {
    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        macro_rules! copy {
            ($($name:ident),+) => { $(settings.$name = self.$name.clone();)+ };
        }
        copy!(width, length, density_ratio, accommodation, omega);
        copy!(gas, temperature, pressure, outlet_pressure, gap, channel_length);
        copy!(pressures, molar_mass, viscosity, viscosity_temperature);
        copy!(cells, per_cell, dt, warmup, steps, realizations, target_error, parts, seed);
        settings.widths = self.sweep.then(Settings::knudsen_sweep).or_else(|| self.widths.clone());
        settings.collisions = self.no_collisions.then_some(false);
        settings.closed = self.closed.then_some(true);
        settings
    }
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    ranks::run_with(Options::new().survive_losses(true), output, |world| {
        let study = prepare(&args, world)?;
        warn_of_cases(study.cases(), output.for_rank(world.rank()));
        if args.dry_run {
            let cost = (world.rank() == 0).then(|| study.cost());
            return cost.map_or(Ok(()), |cost| output.report(&cost, &cost));
        }
        // Slurm cuts a cancelled job's output off before the ranks have saved, so this cannot wait.
        if args.checkpoint.is_none() && std::env::var_os("SLURM_JOB_ID").is_some() {
            output.for_rank(world.rank()).note(format_args!(
                "if Slurm ends this job early, a new folder dsmc-autosave-N on {} has its work: add \
                 --checkpoint dsmc-autosave-N/checkpoint to resume",
                world.location(world.rank()).node()
            ));
        }
        let interrupt = Interrupt::listen()
            .map_err(|error| Failure::failed(format_args!("cannot handle signals: {error}")))?;
        let study = study.interrupt_on(interrupt.flag());
        let observer = observer(&study, world, output, args.progress, &interrupt);
        let interim = |results: &Results| {
            if let Some(Err(error)) = study.output().map(|path| Folder::new(path).write(results)) {
                output.warn(format_args!("{error}; the sweep goes on"));
            }
        };
        let results = study.run_with_interim(world, observer, interim).map_err(|error| match error {
            FarmError::Rank(error) => error.into(),
            FarmError::Interrupted => Failure::new(interrupt.status(), error).on_every_rank(),
            error => Failure::input(error).on_every_rank(),
        })?;
        if results.survivors().rank() == 0 {
            deliver(&args, study.output(), world, &results, output)
        } else {
            Ok(())
        }
    })
}

fn warn_of_cases(cases: &[Case], output: Output) {
    let is_shared = |warning: &String| cases.iter().all(|case| case.warnings().contains(warning));
    for (index, case) in cases.iter().enumerate() {
        for warning in case.warnings() {
            if !is_shared(&warning) {
                output.warn(format_args!("width {}: {warning}", case.width() as f32));
            } else if index == 0 {
                output.warn(warning);
            }
        }
    }
}

/// Stores and prints the results. If that fails, their realizations stay in a checkpoint.
fn deliver(args: &Args, folder: Option<&Path>, world: &Comm, results: &Results, output: Output) -> Result {
    for flow in results.flows().iter().filter(|flow| !flow.met_target()) {
        output.warn(format_args!("{} realizations did not reach the target error", flow.realizations()));
    }
    if world.rank() != 0 && (folder.is_some() || args.checkpoint.is_some()) {
        output.warn(format_args!("rank 0 was lost, so the files are on {}", world.location(world.rank())));
    }
    // Neither a closed pipe nor a full disk may cost the results' other form.
    let written = folder.map_or(Ok(()), |path| Folder::new(path).write(results));
    let delivered = written.map_err(Failure::failed).and(output.report(results, results));
    let has_failed = delivered.as_ref().is_err_and(|failure| failure.status() != 0);
    if results.is_saved() && !has_failed {
        results.remove_autosave();
        return delivered;
    }
    let usable = args.checkpoint.clone().filter(|_| results.is_saved());
    let kept = usable.map_or_else(|| results.autosave(), Ok);
    match &kept {
        Ok(path) => output.note(how_to_resume(world, path)),
        Err(error) => output.warn(format_args!("cannot save the realizations anywhere: {error}")),
    }
    // The checkpoint's name was chosen for rank 0's host, so on another host any name will do.
    if has_failed || (world.rank() != 0 && kept.is_ok()) {
        return delivered;
    }
    Err(Failure::failed("the results are complete, but the checkpoint could not be written"))
}

fn how_to_resume(world: &Comm, checkpoint: &Path) -> String {
    let host = match world.size() {
        1 => String::new(),
        _ => format!(" on {}, where rank 0 must run", world.location(world.rank()).node()),
    };
    let path = checkpoint.to_string_lossy();
    let word = shlex::try_quote(&path).unwrap_or_else(|_| path.clone());
    format!(
        "the finished realizations are saved{host}; to resume, run the same command with --checkpoint {word}"
    )
}

fn prepare(args: &Args, world: &Comm) -> Result<Study> {
    let with_checkpoint = |study| args.checkpoint.iter().fold(study, Study::checkpoint);
    let read = || {
        let file = args.case.as_deref().map(Settings::read).transpose()?;
        let mut flags = args.flags.settings();
        flags.output.clone_from(&args.output);
        let settings = flags.over(file.unwrap_or_default());
        // Before the folder is made, so that a refused run leaves nothing behind.
        let study = with_checkpoint(Study::new(&settings)?);
        if let Some(path) = study.output().filter(|_| !args.dry_run) {
            let inputs = Vec::from_iter(study.checkpoint_files().into_iter().chain(args.case.clone()));
            let checked = Folder::new(path).check_run(study.cases().len(), &inputs);
            checked.map_err(|error| CaseError::File(error.to_string()))?;
        }
        Ok(settings)
    };
    let mut study =
        Study::from_first_rank(world, read)?.map_err(|error| Failure::input(error).on_every_rank())?;
    study = with_checkpoint(study).autosave_in([PathBuf::from("."), std::env::temp_dir()]);
    if let Some(interval) = args.checkpoint_interval {
        study = study.save_every(interval);
    }
    Ok(study.balance(match args.balance {
        Balance::Static => farm::Balance::Static,
        Balance::Dynamic => farm::Balance::Dynamic,
        Balance::Hybrid => farm::Balance::Hybrid,
    }))
}

/// Shows progress as a bar on a terminal, or in lines if asked to. Says where a run that stops early has its work.
fn observer(
    study: &Study,
    world: &Comm,
    output: Output,
    in_lines: bool,
    interrupt: &Interrupt,
) -> impl Fn(&Case, Event<'_>) + Sync {
    let bar = output.progress_without_estimate("realizations", BAR_STEPS);
    let last_line = Mutex::new(Instant::now());
    let kept_in = Mutex::new(None);
    move |case, event| match event {
        Event::Progress(progress @ Progress { finished, expected, estimate, .. }) => {
            interrupt.lead();
            world.report_progress("realizations", finished as f64);
            let mut text = format!("{finished} of {expected} at width {:.4}", case.width());
            if let Some(error) = estimate.standard_error() {
                text += &format!(": {:.5} +- {error:.5}", estimate.mean());
            }
            let outlook = study.outlook(&progress);
            if let Some(outlook) = outlook {
                let (percent, left) = (100.0 * outlook.running, long_time(outlook.seconds_left));
                text += &format!("; the next is at {percent:.1}%; about {left} left");
            }
            if !in_lines {
                let done = finished as f64 + outlook.map_or(0.0, |outlook| outlook.running);
                bar.set_position((done / expected as f64 * BAR_STEPS as f64) as u64);
                bar.set_message(text);
            } else if let Ok(mut last) = last_line.lock()
                && last.elapsed() >= Duration::from_secs(1)
            {
                *last = Instant::now();
                // Progress that cannot be shown is no reason to stop.
                let _ = io::stderr().write_all(format!("realizations: {text}\n").as_bytes());
            }
        }
        Event::NotSaved { path, error, .. } => {
            bar.suspend(|| output.warn(format_args!("cannot save {}: {error}", path.display())));
        }
        Event::Kept { path, .. } => {
            if let Ok(mut known) = kept_in.lock()
                && known.replace(path.to_owned()).as_deref() != Some(path)
            {
                bar.finish_and_clear();
                output.note(how_to_resume(world, path));
            }
        }
        _ => {}
    }
}
