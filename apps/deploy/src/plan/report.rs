//! A plan as the object of `tierlink deploy plan --json`.

use serde::{Serialize, Serializer};

use crate::{Grid, Plan};

#[derive(Serialize)]
struct Report<'a> {
    application: &'a str,
    ranks: usize,
    grid: Option<&'a [usize]>,
    groups: Vec<Group<'a>>,
    placement: Vec<Rank<'a>>,
}

#[derive(Serialize)]
struct Group<'a> {
    size: usize,
    grid: Option<&'a [usize]>,
}

#[derive(Serialize)]
struct Rank<'a> {
    site: &'a str,
    cluster: &'a str,
    node: &'a str,
    program: &'a str,
    /// From 1.
    group: Option<usize>,
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let group = |(index, &size)| Group { size, grid: self.group_grid(index).map(Grid::dims) };
        let rank = |rank| {
            let location = self.placement.location(rank);
            Rank {
                site: location.site(),
                cluster: location.cluster(),
                node: location.node(),
                program: self.build(rank).program(),
                group: self.group_of(rank).map(|index| index + 1),
            }
        };
        Report {
            application: &self.application,
            ranks: self.placement.size(),
            grid: self.grid().map(Grid::dims),
            groups: self.group_sizes.iter().enumerate().map(group).collect(),
            placement: (0..self.placement.size()).map(rank).collect(),
        }
        .serialize(serializer)
    }
}
