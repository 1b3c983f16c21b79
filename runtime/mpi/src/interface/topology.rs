//! Grids and graphs.

use std::sync::Arc;

use crate::abi::*;
use crate::comm::Comm;
use crate::info::Info;
use crate::status::Peer;
use crate::topology::{self, Cartesian, DistributedGraph, Edge, Graph, Topology};

pub fn topo_test(comm: &Comm, status: Out<Int>) -> Result<()> {
    status.set(match comm.topology() {
        Some(Topology::Cartesian(_)) => constants::MPI_CART.get(),
        Some(Topology::Graph(_)) => constants::MPI_GRAPH.get(),
        Some(Topology::Distributed(_)) => constants::MPI_DIST_GRAPH.get(),
        None => constants::MPI_UNDEFINED.get(),
    });
    Ok(())
}

pub fn dims_create(nnodes: usize, ndims: Int, dims: OutArray<Int>) -> Result<()> {
    let wanted = sizes(dims.to_vec(size(ndims)?)?)?;
    dims.fill(topology::dims_create(nnodes, &wanted)?.into_iter().map(|size| size as Int))
}

pub fn cart_create(
    comm_old: &Comm,
    ndims: Int,
    dims: Array<Int>,
    periods: Array<bool>,
    _reorder: bool,
    comm_cart: Out<Option<Arc<Comm>>>,
) -> Result<()> {
    comm_cart.set(comm_old.create_cartesian(grid(ndims, dims, periods)?)?.map(Arc::new));
    Ok(())
}

pub fn cart_map(
    comm: &Comm,
    ndims: Int,
    dims: Array<Int>,
    periods: Array<bool>,
    newrank: Out<Option<usize>>,
) -> Result<()> {
    newrank.set(comm.rank_among(grid(ndims, dims, periods)?.size())?);
    Ok(())
}

pub fn cart_sub(comm: &Comm, remain_dims: Array<bool>, newcomm: Out<Option<Arc<Comm>>>) -> Result<()> {
    newcomm.set(comm.sub_grid(&remain_dims.to_vec(comm.cartesian()?.dims.len())?)?.map(Arc::new));
    Ok(())
}

pub fn cartdim_get(comm: &Comm, ndims: Out<usize>) -> Result<()> {
    ndims.set(comm.cartesian()?.dims.len());
    Ok(())
}

pub fn cart_get(
    comm: &Comm,
    maxdims: usize,
    dims: OutArray<usize>,
    periods: OutArray<bool>,
    coords: OutArray<usize>,
) -> Result<()> {
    let grid = comm.cartesian()?;
    cart_coords(comm, comm.rank(), maxdims, coords)?;
    dims.fill(grid.dims.iter().copied())?;
    periods.fill(grid.periodic.iter().copied())
}

pub fn cart_coords(comm: &Comm, rank: usize, maxdims: usize, coords: OutArray<usize>) -> Result<()> {
    let coordinates = comm.cartesian()?.coordinates(rank)?;
    if maxdims < coordinates.len() {
        let cause = format!("the grid has {} dimensions, but maxdims is {maxdims}", coordinates.len());
        return Err(Error::new(Class::Arg, cause));
    }
    coords.fill(coordinates)
}

pub fn cart_rank(comm: &Comm, coords: Array<Int>, rank: Out<usize>) -> Result<()> {
    let grid = comm.cartesian()?;
    let coordinates: Vec<i64> = coords.to_vec(grid.dims.len())?.into_iter().map(i64::from).collect();
    rank.set(grid.rank_at(&coordinates)?);
    Ok(())
}

pub fn cart_shift(
    comm: &Comm,
    direction: usize,
    disp: Int,
    rank_source: Out<Peer>,
    rank_dest: Out<Peer>,
) -> Result<()> {
    let [source, destination] = comm.cartesian()?.shift(comm.rank(), direction, disp.into())?;
    rank_source.set(source.map_or(Peer::Null, Peer::Rank));
    rank_dest.set(destination.map_or(Peer::Null, Peer::Rank));
    Ok(())
}

pub fn graph_create(
    comm_old: &Comm,
    nnodes: usize,
    index: Array<usize>,
    edges: Array<usize>,
    _reorder: bool,
    comm_graph: Out<Option<Arc<Comm>>>,
) -> Result<()> {
    comm_old.rank_among(nnodes)?;
    let index = index.to_vec(nnodes)?;
    let edges = edges.to_vec(index.last().copied().unwrap_or(0))?;
    comm_graph.set(comm_old.create_graph(Graph::new(index, edges)?)?.map(Arc::new));
    Ok(())
}

pub fn graph_map(
    comm: &Comm,
    nnodes: usize,
    _index: Array<usize>,
    _edges: Array<usize>,
    newrank: Out<Option<usize>>,
) -> Result<()> {
    newrank.set(comm.rank_among(nnodes)?);
    Ok(())
}

pub fn graphdims_get(comm: &Comm, nnodes: Out<usize>, nedges: Out<usize>) -> Result<()> {
    nnodes.set(comm.graph()?.index.len());
    nedges.set(comm.graph()?.edges.len());
    Ok(())
}

pub fn graph_get(
    comm: &Comm,
    maxindex: usize,
    maxedges: usize,
    index: OutArray<usize>,
    edges: OutArray<usize>,
) -> Result<()> {
    let graph = comm.graph()?;
    index.fill(graph.index.iter().copied().take(maxindex))?;
    edges.fill(graph.edges.iter().copied().take(maxedges))
}

pub fn graph_neighbors_count(comm: &Comm, rank: usize, nneighbors: Out<usize>) -> Result<()> {
    nneighbors.set(comm.graph()?.neighbours(rank)?.len());
    Ok(())
}

pub fn graph_neighbors(
    comm: &Comm,
    rank: usize,
    maxneighbors: usize,
    neighbors: OutArray<usize>,
) -> Result<()> {
    neighbors.fill(comm.graph()?.neighbours(rank)?.iter().copied().take(maxneighbors))
}

pub fn dist_graph_create_adjacent(
    comm_old: &Comm,
    indegree: usize,
    sources: Array<usize>,
    sourceweights: Array<usize>,
    outdegree: usize,
    destinations: Array<usize>,
    destweights: Array<usize>,
    _info: Info,
    _reorder: bool,
    comm_dist_graph: Out<Arc<Comm>>,
) -> Result<()> {
    let graph = DistributedGraph {
        is_weighted: !(sourceweights.is_unweighted() || destweights.is_unweighted()),
        sources: read_edges(indegree, sources, sourceweights)?,
        destinations: read_edges(outdegree, destinations, destweights)?,
    };
    comm_dist_graph.set(Arc::new(comm_old.create_adjacent(graph)?));
    Ok(())
}

pub fn dist_graph_create(
    comm_old: &Comm,
    n: usize,
    sources: Array<usize>,
    degrees: Array<usize>,
    destinations: Array<usize>,
    weights: Array<usize>,
    _info: Info,
    _reorder: bool,
    comm_dist_graph: Out<Arc<Comm>>,
) -> Result<()> {
    let (degrees, is_weighted) = (degrees.to_vec(n)?, !weights.is_unweighted());
    let ends = read_edges(degrees.iter().sum(), destinations, weights)?;
    let starts = sources
        .to_vec(n)?
        .into_iter()
        .zip(degrees)
        .flat_map(|(source, degree)| std::iter::repeat_n(source, degree));
    comm_dist_graph
        .set(Arc::new(comm_old.create_distributed(&starts.zip(ends).collect::<Vec<_>>(), is_weighted)?));
    Ok(())
}

pub fn dist_graph_neighbors_count(
    comm: &Comm,
    indegree: Out<usize>,
    outdegree: Out<usize>,
    weighted: Out<bool>,
) -> Result<()> {
    let graph = comm.distributed_graph()?;
    indegree.set(graph.sources.len());
    outdegree.set(graph.destinations.len());
    weighted.set(graph.is_weighted);
    Ok(())
}

pub fn dist_graph_neighbors(
    comm: &Comm,
    maxindegree: usize,
    sources: OutArray<usize>,
    sourceweights: OutArray<usize>,
    maxoutdegree: usize,
    destinations: OutArray<usize>,
    destweights: OutArray<usize>,
) -> Result<()> {
    let graph = comm.distributed_graph()?;
    let sides = [
        (&graph.sources, maxindegree, sources, sourceweights),
        (&graph.destinations, maxoutdegree, destinations, destweights),
    ];
    for (edges, most, ranks, weights) in sides {
        ranks.fill(edges.iter().take(most).map(|edge| edge.rank))?;
        if graph.is_weighted && !weights.is_unweighted() {
            weights.fill(edges.iter().take(most).map(|edge| edge.weight as usize))?;
        }
    }
    Ok(())
}

fn grid(ndims: Int, dims: Array<Int>, periods: Array<bool>) -> Result<Cartesian> {
    Cartesian::new(sizes(dims.to_vec(size(ndims)?)?)?, periods.to_vec(size(ndims)?)?)
}

fn size(value: Int) -> Result<usize> {
    usize::try_from(value)
        .map_err(|_| Error::new(Class::Dims, format_args!("a grid cannot have a size of {value}")))
}

fn sizes(values: Vec<Int>) -> Result<Vec<usize>> {
    values.into_iter().map(size).collect()
}

fn read_edges(count: usize, ranks: Array<usize>, weights: Array<usize>) -> Result<Vec<Edge>> {
    let weight = |index| if weights.is_unweighted() { Ok(1) } else { weights.get(index) };
    (0..count).map(|index| Ok(Edge { rank: ranks.get(index)?, weight: weight(index)? as u32 })).collect()
}
