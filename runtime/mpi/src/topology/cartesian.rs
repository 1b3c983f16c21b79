//! Grids, whose ranks count along the last dimension first.

use super::Topology;
use crate::comm::Comm;
use crate::error::{Class, Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Cartesian {
    pub dims: Vec<usize>,
    pub periodic: Vec<bool>,
    size: usize,
}

/// Fills in the zeros among `dims`, so that the grid has so many nodes.
pub(crate) fn dims_create(nodes: usize, dims: &[usize]) -> Result<Vec<usize>> {
    tierlink_collectives::balanced_dims(nodes, dims).map_err(|error| Error::new(Class::Dims, error))
}

impl Cartesian {
    pub fn new(dims: Vec<usize>, periodic: Vec<bool>) -> Result<Self> {
        let size = dims.iter().copied().try_fold(1, usize::checked_mul).filter(|&size| size > 0);
        let size =
            size.ok_or_else(|| Error::new(Class::Dims, format_args!("there is no grid of {dims:?}")))?;
        Ok(Self { dims, periodic, size })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        if rank >= self.size {
            return Err(Error::new(
                Class::Rank,
                format_args!("there is no rank {rank} in a grid of {}", self.size),
            ));
        }
        Ok((0..self.dims.len()).map(|dim| self.coordinate(rank, dim)).collect())
    }

    pub fn rank_at(&self, coordinates: &[i64]) -> Result<usize> {
        let mut rank = 0;
        for (dim, &coordinate) in coordinates.iter().enumerate() {
            let outside = || {
                let cause =
                    format!("{coordinate} is outside dimension {dim}, which has {} places", self.dims[dim]);
                Error::new(Class::Arg, cause)
            };
            rank += self.wrap(dim, coordinate).ok_or_else(outside)? * self.stride(dim);
        }
        Ok(rank)
    }

    /// The ranks so many places below and above this one.
    pub fn shift(&self, rank: usize, dim: usize, by: i64) -> Result<[Option<usize>; 2]> {
        if dim >= self.dims.len() {
            let cause = format!("there is no dimension {dim} in a grid of {} dimensions", self.dims.len());
            return Err(Error::new(Class::Dims, cause));
        }
        Ok([self.step(rank, dim, -by), self.step(rank, dim, by)])
    }

    pub(super) fn neighbours(&self, rank: usize) -> Vec<Option<usize>> {
        (0..self.dims.len()).flat_map(|dim| [self.step(rank, dim, -1), self.step(rank, dim, 1)]).collect()
    }

    fn step(&self, rank: usize, dim: usize, by: i64) -> Option<usize> {
        let (from, stride) = (self.coordinate(rank, dim), self.stride(dim));
        Some(rank - from * stride + self.wrap(dim, from as i64 + by)? * stride)
    }

    fn wrap(&self, dim: usize, coordinate: i64) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.dims[dim] as i64);
        (self.periodic[dim] || wrapped == coordinate).then_some(wrapped as usize)
    }

    fn coordinate(&self, rank: usize, dim: usize) -> usize {
        rank / self.stride(dim) % self.dims[dim]
    }

    fn stride(&self, dim: usize) -> usize {
        self.dims[dim + 1..].iter().product()
    }
}

impl Comm {
    pub fn create_cartesian(&self, grid: Cartesian) -> Result<Option<Self>> {
        self.first_with(grid.size, Topology::Cartesian(grid))
    }

    /// The grid of the dimensions to `keep` that this rank lies in; a collective.
    pub fn sub_grid(&self, keep: &[bool]) -> Result<Option<Self>> {
        let grid = self.cartesian()?;
        let (kept, dropped): (Vec<usize>, Vec<usize>) = (0..grid.dims.len()).partition(|&dim| keep[dim]);
        let is_member = |&rank: &usize| {
            dropped.iter().all(|&dim| grid.coordinate(rank, dim) == grid.coordinate(self.rank(), dim))
        };
        let members: Vec<usize> = (0..grid.size).filter(is_member).collect();
        let (dims, periodic) = kept.iter().map(|&dim| (grid.dims[dim], grid.periodic[dim])).unzip();
        let topology = Topology::Cartesian(Cartesian::new(dims, periodic)?);
        Ok(self.create(&self.group().include(&members)?)?.map(|comm| comm.with_topology(topology)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_periodic_dimensions_wrap() {
        let grid = Cartesian::new(vec![2, 3], vec![false, true]).unwrap();
        assert_eq!(grid.coordinates(5).unwrap(), [1, 2]);
        assert_eq!(grid.neighbours(5), [Some(2), None, Some(4), Some(3)]);
        assert_eq!(grid.shift(0, 1, -7).unwrap(), [Some(1), Some(2)]);
        assert_eq!(grid.rank_at(&[1, -1]).unwrap(), 5);
        assert_eq!(grid.rank_at(&[2, 0]).unwrap_err().class(), Class::Arg);
    }

    #[test]
    fn a_grid_of_no_dimensions_has_one_rank() {
        let point = Cartesian::new(Vec::new(), Vec::new()).unwrap();
        assert_eq!((point.size(), point.rank_at(&[]).unwrap()), (1, 0));
    }
}
