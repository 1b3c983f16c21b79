//! Carrying out a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tierlink_launch::{Deadline, Job, Login, Outcome, Program, Settings, survey};
use tierlink_topology::{Level, Placement, Site, Topology};

use crate::manifest::{Executable, Source};
use crate::package::download;
use crate::{Build, Control, Error, Package, Plan, Result, executable, role};

/// A job whose files are ready on this machine. They are removed when it has run or is dropped.
#[derive(Debug)]
pub struct Deployment {
    job: Job,
    files: TempDir,
}

/// What one run adds to the manifest.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Additions {
    /// They follow the manifest's, for every program.
    pub arguments: Vec<OsString>,
    /// These variables replace the manifest's of the same names.
    pub environment: Vec<(String, OsString)>,
    /// Whether to run on tierlink's MPI library, even if the manifest does not say so.
    pub mpi: bool,
}

impl Deployment {
    /// Asks the hosts whose slots are not stated for their cores, but spares the sites that `control` excludes.
    ///
    /// # Errors
    /// If such a host cannot be reached before the deadline.
    #[doc(hidden)]
    pub fn count_slots(
        topology: &mut Topology,
        control: &Control,
        login: &Login,
        settings: &Settings,
        deadline: Deadline,
    ) -> Result<()> {
        let is_excluded = |site: &&Site| control.exclude_sites.iter().any(|name| name == site.name());
        let spared: Vec<_> = topology.sites().iter().filter(is_excluded).map(Site::nodes).collect();
        topology.fill_slots(|node| spared.iter().any(|nodes| nodes.contains(&node)).then_some(1));
        Ok(survey::count_slots(topology, login, settings, deadline)?)
    }

    /// Unpacks and downloads the inputs, and the builds that `plan` uses. Each node's outputs will come back
    /// to `outputs/NODE/`.
    ///
    /// # Errors
    /// If a file cannot be had or has a wrong hash, a program cannot run on its nodes, or the plan is another application's.
    pub fn prepare(package: &Package, plan: &Plan, outputs: impl Into<PathBuf>) -> Result<Self> {
        Self::prepare_with(package, plan, outputs, &Additions::default())
    }

    /// As [`Deployment::prepare`], with more arguments and variables.
    ///
    /// # Errors
    /// Also if a variable is one that tierlink sets.
    pub fn prepare_with(
        package: &Package,
        plan: &Plan,
        outputs: impl Into<PathBuf>,
        additions: &Additions,
    ) -> Result<Self> {
        additions
            .environment
            .iter()
            .try_for_each(|(name, _)| role::check_variable(name))
            .map_err(Error::Invalid)?;
        let manifest = package.manifest();
        let size = plan.placement().size();
        let used: BTreeSet<usize> = (0..size).map(|rank| plan.build_index(rank)).collect();
        if plan.application() != manifest.name() || used.last() >= Some(&manifest.builds.len()) {
            return Err(Error::Invalid(format!(
                "the plan was not made for this package of {}",
                manifest.name()
            )));
        }
        let files = tempfile::tempdir().map_err(Error::file("write to", &std::env::temp_dir()))?;
        let store = Store { package, folder: files.path() };
        let builds = used.iter().map(|&index| Ok((index, store.build(&manifest.builds[index])?)));
        let builds: BTreeMap<usize, Unpacked> = builds.collect::<Result<_>>()?;

        check_programs(plan, &builds)?;

        let part_of = |rank| (plan.build_index(rank), plan.group_of(rank));
        let program = |(build, group): (usize, _)| {
            let (path, build) = (&builds[&build].program, &manifest.builds[build]);
            let program = Program::new(path).args(manifest.arguments(build)).args(&additions.arguments);
            let mut variables: BTreeMap<&str, OsString> =
                manifest.environment(build).into_iter().map(|(name, value)| (name, value.into())).collect();
            variables
                .extend(additions.environment.iter().map(|(name, value)| (name.as_str(), value.clone())));
            let program =
                variables.into_iter().fold(program, |program, (name, value)| program.env(name, value));
            role::variables(plan, group)
                .into_iter()
                .fold(program, |program, (name, value)| program.env(name, value))
        };
        let mut job = Job::new(with_agents(plan, &builds)?, program(part_of(0)))
            .mpi(manifest.is_mpi() || additions.mpi);
        for part in (0..size).map(part_of).filter(|&part| part != part_of(0)).collect::<BTreeSet<_>>() {
            job = job.program_for(|rank| part_of(rank) == part, program(part));
        }
        let job = store.inputs()?.into_iter().fold(job, |job, (name, file)| job.input(file, name));
        Ok(Self { job: job.outputs(manifest.outputs(), outputs).spare(package.own_files()), files })
    }

    /// Ships the files, runs the ranks, brings the outputs back and cleans up, however the job ends. What has not
    /// come back stays in the [folders that the outcome lists](Outcome::kept_folders).
    /// `configure` may set the job's login, settings, timeout and output first.
    ///
    /// # Errors
    /// If the job could not be started. One that started and failed has an [`Outcome`].
    pub fn run(self, configure: impl FnOnce(Job) -> Job) -> Result<Outcome> {
        let outcome = configure(self.job).run();
        drop(self.files);
        Ok(outcome?)
    }
}

struct Unpacked {
    /// A path, or a bare name.
    program: PathBuf,
    agent: Option<PathBuf>,
}

/// The package's files in a folder on this machine.
struct Store<'a> {
    package: &'a Package,
    folder: &'a Path,
}

impl Store<'_> {
    fn build(&self, build: &Build) -> Result<Unpacked> {
        let program = match &build.program {
            Executable::File(source) => self.executable(source)?,
            Executable::Command(name) => name.into(),
        };
        Ok(Unpacked { program, agent: build.agent.as_ref().map(|agent| self.executable(agent)).transpose()? })
    }

    fn executable(&self, source: &Source) -> Result<PathBuf> {
        self.download(source, true).unwrap_or_else(|| {
            let folder = self.folder.join("executables");
            self.package.unpack(&folder, |entry| entry.path == source.path)?;
            Ok(folder.join(source.path.as_str()))
        })
    }

    /// Each input file by its name in the ranks' folder.
    fn inputs(&self) -> Result<BTreeMap<&str, PathBuf>> {
        let (folder, mut inputs) = (self.folder.join("inputs"), BTreeMap::new());
        let sources = &self.package.manifest().inputs;
        for source in sources.iter().filter(|source| source.url.is_none()) {
            inputs.extend(
                self.package
                    .entries_within(&source.path)
                    .map(|entry| (entry.path(), folder.join(entry.path()))),
            );
        }
        self.package.unpack(&folder, |entry| inputs.contains_key(entry.path()))?;
        for source in sources {
            inputs.extend(self.download(source, false).transpose()?.map(|file| (source.path.as_str(), file)));
        }
        Ok(inputs)
    }

    /// `None` for a file that is in the package.
    fn download(&self, source: &Source, executable: bool) -> Option<Result<PathBuf>> {
        let (url, sha256) = source.url.as_ref().zip(source.sha256)?;
        let path = self.folder.join(sha256.to_string()).join(source.path.as_str());
        Some(download(url, sha256, &path, executable).map(|()| path))
    }
}

/// A cluster that does not state its architecture may have any, so there only a build's own `arch` is checked.
fn check_programs(plan: &Plan, builds: &BTreeMap<usize, Unpacked>) -> Result<()> {
    let (placement, mut checked) = (plan.placement(), BTreeSet::new());
    for rank in 0..placement.size() {
        let (index, build) = (plan.build_index(rank), plan.build(rank));
        let cluster = &placement.topology().clusters()[placement.location(rank).index(Level::Cluster)];
        let arch = cluster.arch().or(build.arch.as_deref()).unwrap_or_default();
        if matches!(build.program, Executable::File(_))
            && checked.insert((index, arch))
            && let Some(fault) = executable::fault(&builds[&index].program, arch)
        {
            return Err(Error::Invalid(format!("{} {fault}", build.program())));
        }
    }
    Ok(())
}

/// The plan's placement, with the builds' agents on the clusters that name none of their own.
fn with_agents(plan: &Plan, builds: &BTreeMap<usize, Unpacked>) -> Result<Placement> {
    let placement = plan.placement();
    let mut spec = placement.topology().to_spec();
    let clusters = spec.sites.iter_mut().flat_map(|site| &mut site.clusters);
    for (spec, cluster) in clusters.zip(placement.topology().clusters()) {
        let mut ranks = cluster.nodes().flat_map(|node| placement.ranks_on(node));
        let supplied = ranks.find_map(|&rank| builds[&plan.build_index(rank)].agent.clone());
        spec.access.agent = placement.topology().access(cluster.nodes().start).agent.or(supplied);
    }
    Ok(Placement::new(Topology::new(spec)?, placement.nodes().to_vec())?)
}
