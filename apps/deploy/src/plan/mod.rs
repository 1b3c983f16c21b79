//! Choosing machines for an application.

mod baselines;
mod explain;
mod file;
mod groups;
mod layout;
mod locality;
mod offer;
mod pool;
mod problem;
mod report;
mod search;

use std::collections::BTreeSet;
use std::fmt;

use tierlink_topology::text::counted;
use tierlink_topology::{Level, Placement, hostlist};

pub use self::baselines::{Random, RoundRobin};
pub use self::locality::Locality;
use self::offer::Builds;
pub(crate) use self::offer::standard as standard_name;
pub use self::problem::Problem;
use crate::constraint::Shape;
use crate::{Build, Grid, Result};

/// A way to choose the rank count and to place the ranks.
///
/// A planner makes its plan with [`Problem::accept`], which checks every requirement:
///
/// ```
/// use tierlink_deploy::{Plan, Planner, Problem, Result};
///
/// /// As many ranks as the first node takes.
/// struct FirstNode;
///
/// impl Planner for FirstNode {
///     fn plan(&self, problem: &Problem<'_>) -> Result<Plan> {
///         problem.accept(vec![0; problem.room_on(0)], &[])
///     }
/// }
/// ```
pub trait Planner {
    /// Solves `problem`.
    ///
    /// # Errors
    /// [`Error::NoPlan`](crate::Error::NoPlan) if it finds none.
    fn plan(&self, problem: &Problem<'_>) -> Result<Plan>;
}

/// Each rank's node, build and group, known to meet a [`Problem`]'s requirements. Displayed for a person.
#[derive(Debug, Clone)]
pub struct Plan {
    application: String,
    placement: Placement,
    group_sizes: Vec<usize>,
    shape: Shape,
    builds: Vec<Build>,
    /// By cluster; meaningful for those that hold a rank.
    build_of: Vec<Builds>,
}

impl Plan {
    /// The name in the manifest.
    pub fn application(&self) -> &str {
        &self.application
    }

    /// Each rank's node.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// The size of each group, which holds consecutive ranks. Empty if there are no groups.
    pub fn group_sizes(&self) -> &[usize] {
        &self.group_sizes
    }

    /// A rank's index into [`Plan::group_sizes`].
    pub fn group_of(&self, rank: usize) -> Option<usize> {
        let mut end = 0;
        self.group_sizes.iter().position(|size| {
            end += size;
            rank < end
        })
    }

    /// The grid of all ranks.
    pub fn grid(&self) -> Option<&Grid> {
        self.shape.grid(None)
    }

    /// The grid of a group, by its index into [`Plan::group_sizes`].
    pub fn group_grid(&self, group: usize) -> Option<&Grid> {
        self.shape.grid(Some(group))
    }

    /// The build that a rank runs.
    pub fn build(&self, rank: usize) -> &Build {
        &self.builds[self.build_index(rank)]
    }

    pub(crate) fn build_index(&self, rank: usize) -> usize {
        let builds = &self.build_of[self.placement.location(rank).index(Level::Cluster)];
        let build = builds.of(self.group_of(rank).map(|group| group + 1));
        *build
            .and_then(|build| build.as_ref().ok())
            .expect("a plan is accepted only with a build for every rank")
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { application, placement, .. } = self;
        let topology = placement.topology();
        let is_used = |node: &usize| !placement.ranks_on(*node).is_empty();
        let nodes = (0..topology.nodes().len()).filter(is_used).count();
        let sites = topology.sites().iter().filter(|site| site.nodes().any(|node| is_used(&node))).count();
        let as_grid = |grid: Option<&Grid>| grid.map(|grid| format!(" as a {grid} grid")).unwrap_or_default();
        let ranks = counted(placement.size(), "rank") + &as_grid(self.grid());
        write!(f, "{application}: {ranks} on {} in {}", counted(nodes, "node"), counted(sites, "site"))?;

        for cluster in topology.clusters() {
            let mut ranks: Vec<usize> =
                cluster.nodes().flat_map(|node| placement.ranks_on(node)).copied().collect();
            ranks.sort_unstable();
            let Some(&first) = ranks.first() else { continue };
            let site = placement.location(first).site();
            let builds: BTreeSet<usize> = ranks.iter().map(|&rank| self.build_index(rank)).collect();
            let describe = |&index: &usize| {
                format!("{} ({})", self.builds[index].program(), self.builds[index].system())
            };
            let builds = builds.iter().map(describe).collect::<Vec<_>>().join(", ");
            let hosts =
                hostlist::compress(cluster.nodes().filter(is_used).map(|node| topology.nodes()[node].name()));
            write!(f, "\n  {site}/{}: {builds} on {hosts}", cluster.name())?;
            write!(f, "\n    {}", rank_list(&ranks))?;
        }
        let mut first = 0;
        for (group, size) in self.group_sizes.iter().enumerate() {
            let (ranks, cluster) = (Vec::from_iter(first..first + size), placement.location(first));
            let grid = as_grid(self.group_grid(group));
            write!(
                f,
                "\n  group{}: {}{grid} in {}/{}",
                group + 1,
                rank_list(&ranks),
                cluster.site(),
                cluster.cluster()
            )?;
            first += size;
        }
        Ok(())
    }
}

/// Ascending ranks as `ranks 0-3,8`, cut short where they are scattered.
fn rank_list(ranks: &[usize]) -> String {
    const RUNS: usize = 16;
    let mut runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let shown = runs.by_ref().take(RUNS).collect::<Vec<_>>().join(",");
    let more = runs.next().map(|_| format!(",... ({} in all)", ranks.len())).unwrap_or_default();
    format!("rank{} {shown}{more}", if ranks.len() == 1 { "" } else { "s" })
}
