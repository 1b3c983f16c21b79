//! A rank's part in the plan that started it.

use std::env;

use tierlink::{Cartesian, Comm, Error, Result};
use tierlink_topology::text::quoted;

use crate::Plan;

const GROUP: &str = "TIERLINK_GROUP";
const GROUPS: &str = "TIERLINK_GROUPS";
const GRID: &str = "TIERLINK_GRID";
const GROUP_GRID: &str = "TIERLINK_GROUP_GRID";

/// Refuses a variable that cannot be set, or whose value would be replaced.
pub(crate) fn check_variable(name: &str) -> std::result::Result<(), String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err(format!("{} cannot name a variable", quoted(name)));
    }
    if [GROUP, GROUPS, GRID, GROUP_GRID, "TIERLINK_RANK", "TIERLINK_SIZE"].contains(&name) {
        return Err(format!("tierlink sets {} itself, for each rank", quoted(name)));
    }
    Ok(())
}

/// This rank's group and grid. In a job that no plan started it has neither.
///
/// ```no_run
/// tierlink::run(|world| {
///     let role = tierlink_deploy::Role::from_environment()?;
///     let team = role.group_comm(world)?;
///     if let Some(grid) = role.cartesian(world, false)? {
///         println!("rank {} of group {:?} is in a grid of {:?}", team.rank(), role.group(), grid.dims());
///     }
///     Ok(())
/// })?;
/// # Ok::<(), tierlink::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Role {
    group: Option<usize>,
    group_sizes: Vec<usize>,
    grid: Vec<usize>,
    group_grid: Vec<usize>,
}

impl Role {
    /// Reads what the deployment told this process.
    ///
    /// # Errors
    /// If one of its variables has been set to something else.
    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            group: numbers(GROUP)?.first().copied(),
            group_sizes: numbers(GROUPS)?,
            grid: numbers(GRID)?,
            group_grid: numbers(GROUP_GRID)?,
        })
    }

    /// Its group, numbered from 1 as in the constraint.
    pub fn group(&self) -> Option<usize> {
        self.group
    }

    /// The sizes of all groups. Each holds consecutive ranks, in this order.
    pub fn group_sizes(&self) -> &[usize] {
        &self.group_sizes
    }

    /// The ranks of its group, or all of them if there are no groups. Collective over `world`.
    ///
    /// # Errors
    /// If the communication fails.
    pub fn group_comm(&self, world: &Comm) -> Result<Comm> {
        world.split(self.group.unwrap_or(0), 0)
    }

    /// Its group's grid, else the whole job's, with the ranks where the plan put them. `periodic` joins the
    /// ends of every dimension. Collective over `world`, also for ranks that are in no grid.
    ///
    /// # Errors
    /// If the communication fails, or `world` is not the whole job.
    pub fn cartesian(&self, world: &Comm, periodic: bool) -> Result<Option<Cartesian>> {
        let arrange = |comm: &Comm, dims: &[usize]| {
            (!dims.is_empty()).then(|| comm.cartesian(dims, &vec![periodic; dims.len()])).transpose()
        };
        let whole = arrange(world, &self.grid)?;
        let own = self.group.map(|_| arrange(&self.group_comm(world)?, &self.group_grid)).transpose()?;
        Ok(own.flatten().or(whole))
    }
}

/// The variables for the ranks of a group, counted from 0. All are set, so that none is inherited.
pub(crate) fn variables(plan: &Plan, group: Option<usize>) -> [(&'static str, String); 4] {
    let list = |numbers: &[usize]| numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let dims = |grid: Option<&crate::Grid>| grid.map(|grid| list(grid.dims())).unwrap_or_default();
    [
        (GROUP, list(group.map(|group| group + 1).as_slice())),
        (GROUPS, list(plan.group_sizes())),
        (GRID, dims(plan.grid())),
        (GROUP_GRID, dims(group.and_then(|group| plan.group_grid(group)))),
    ]
}

fn numbers(name: &str) -> Result<Vec<usize>> {
    let value = env::var_os(name).unwrap_or_default();
    let numbers = value.to_string_lossy().split_terminator(',').map(str::parse).collect::<Result<_, _>>();
    numbers.map_err(|_| Error::other(format_args!("{name} is {value:?}, which is not a list of numbers")))
}
