//! Virtual topologies.

use tercet::comm::topology::{Cartesian, DistributedGraph, Edges, Graph, Shape, fill_dimensions};

use super::communicator::construct;
use super::group::rank_or_undefined;
use crate::prelude::*;

fn read_grid(ndims: c_int, dims: In<c_int>, periods: In<c_int>) -> Result<Cartesian> {
    let count = dimension_count(ndims)?;
    let periodic = periods.slice("periods", count)?.iter().map(|&flag| flag != 0);
    Cartesian::new(dims.slice("dims", count)?.iter().copied().zip(periodic))
}

fn dimension_count(ndims: c_int) -> Result<usize> {
    usize::try_from(ndims).map_err(|_| error!(Dims, "ndims is {ndims}, but must be at least 0"))
}

fn require_capacity(maxdims: c_int, grid: &Cartesian) -> Result<()> {
    let needed = grid.dimensions().len();
    ensure!(
        length_of("maxdims", maxdims)? >= needed,
        Arg,
        "maxdims is {maxdims}, but the grid has {needed} dimensions"
    );
    Ok(())
}

fn read_graph(nnodes: c_int, indx: In<c_int>, edges: In<c_int>) -> Result<Graph> {
    let index = indx.slice("indx", length_of("nnodes", nnodes)?)?;
    Graph::new(index, edges.slice("edges", Graph::count_edges(index)? as usize)?)
}

fn read_edges(count: usize, ranks: (&str, In<c_int>), (name, weights): (&str, In<c_int>)) -> Result<Edges> {
    let weights = if weights.address() == MPI_UNWEIGHTED {
        None
    } else if weights.address() == MPI_WEIGHTS_EMPTY {
        ensure!(count == 0, Arg, "{name} is MPI_WEIGHTS_EMPTY, but there are {count} edges");
        Some(Vec::new())
    } else {
        Some(weights.slice(name, count)?.to_vec())
    };
    Ok(Edges { ranks: ranks.1.slice(ranks.0, count)?.to_vec(), weights })
}

/// Copies as many of the values as fit.
fn give_first(capacity: usize, argument: &str, out: Out<c_int>, values: &[i32]) -> Result<()> {
    out.fill(argument, values.iter().copied().take(capacity))
}

fn give_edges(
    capacity: usize, edges: &Edges, ranks: (&str, Out<c_int>), (name, weights): (&str, Out<c_int>),
) -> Result<()> {
    give_first(capacity, ranks.0, ranks.1, &edges.ranks)?;
    match &edges.weights {
        Some(values) if ![MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY].contains(&weights.address()) => {
            give_first(capacity, name, weights, values)
        }
        _ => Ok(()),
    }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Topo_test(comm: MPI_Comm, status: Out<c_int>) -> c_int {
    on("MPI_Topo_test", comm, |_, comm| {
        let kind = comm.topology().map_or(MPI_UNDEFINED, |topology| match topology.shape {
            Shape::Cartesian(_) => MPI_CART,
            Shape::Graph(_) => MPI_GRAPH,
            Shape::Distributed(_) => MPI_DIST_GRAPH,
        });
        status.set("status", kind)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Dims_create(nnodes: c_int, ndims: c_int, dims: Out<c_int>) -> c_int {
    anytime("MPI_Dims_create", || fill_dimensions(nnodes, dims.slice_mut("dims", dimension_count(ndims)?)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cart_create(
    comm_old: MPI_Comm, ndims: c_int, dims: In<c_int>, periods: In<c_int>, reorder: c_int, comm_cart: Out<MPI_Comm>,
) -> c_int {
    let _ = reorder;
    on_all("MPI_Cart_create", comm_old, |mpi, comm| {
        construct(mpi, "comm_cart", comm_cart, async { comm.create_cartesian(read_grid(ndims, dims, periods)?).await })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cart_map(
    comm: MPI_Comm, ndims: c_int, dims: In<c_int>, periods: In<c_int>, newrank: Out<c_int>,
) -> c_int {
    on("MPI_Cart_map", comm, |_, comm| {
        newrank.set("newrank", rank_or_undefined(comm.place_among(read_grid(ndims, dims, periods)?.size())?))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cart_sub(comm: MPI_Comm, remain_dims: In<c_int>, newcomm: Out<MPI_Comm>) -> c_int {
    on_all("MPI_Cart_sub", comm, |mpi, comm| {
        let flags = remain_dims.slice("remain_dims", comm.cartesian()?.dimensions().len())?;
        let kept: Vec<_> = flags.iter().map(|&flag| flag != 0).collect();
        construct(mpi, "newcomm", newcomm, comm.cartesian_slice(&kept))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cartdim_get(comm: MPI_Comm, ndims: Out<c_int>) -> c_int {
    on("MPI_Cartdim_get", comm, |_, comm| ndims.set_number("ndims", comm.cartesian()?.dimensions().len()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cart_get(
    comm: MPI_Comm, maxdims: c_int, dims: Out<c_int>, periods: Out<c_int>, coords: Out<c_int>,
) -> c_int {
    on("MPI_Cart_get", comm, |_, comm| {
        let grid = comm.cartesian()?;
        require_capacity(maxdims, grid)?;
        dims.fill("dims", grid.dimensions().map(|(length, _)| length))?;
        periods.fill("periods", grid.dimensions().map(|(_, periodic)| c_int::from(periodic)))?;
        coords.fill("coords", grid.coordinates(comm.rank()))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cart_rank(comm: MPI_Comm, coords: In<c_int>, rank: Out<c_int>) -> c_int {
    on("MPI_Cart_rank", comm, |_, comm| {
        let grid = comm.cartesian()?;
        rank.set_number("rank", grid.rank_at(coords.slice("coords", grid.dimensions().len())?)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cart_coords(comm: MPI_Comm, rank: c_int, maxdims: c_int, coords: Out<c_int>) -> c_int {
    on("MPI_Cart_coords", comm, |_, comm| {
        let grid = comm.cartesian()?;
        require_capacity(maxdims, grid)?;
        coords.fill("coords", grid.coordinates(comm.member("rank", rank)?))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cart_shift(
    comm: MPI_Comm, direction: c_int, disp: c_int, rank_source: Out<c_int>, rank_dest: Out<c_int>,
) -> c_int {
    on("MPI_Cart_shift", comm, |_, comm| {
        let ranks = comm.cartesian()?.shift(comm.rank(), direction, disp)?;
        let [source, destination] = ranks.map(|rank| rank.map_or(MPI_PROC_NULL, |rank| rank as c_int));
        rank_source.set("rank_source", source)?;
        rank_dest.set("rank_dest", destination)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Graph_create(
    comm_old: MPI_Comm, nnodes: c_int, indx: In<c_int>, edges: In<c_int>, reorder: c_int, comm_graph: Out<MPI_Comm>,
) -> c_int {
    let _ = reorder;
    on_all("MPI_Graph_create", comm_old, |mpi, comm| {
        construct(mpi, "comm_graph", comm_graph, async { comm.create_graph(read_graph(nnodes, indx, edges)?).await })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Graph_map(
    comm: MPI_Comm, nnodes: c_int, indx: In<c_int>, edges: In<c_int>, newrank: Out<c_int>,
) -> c_int {
    on("MPI_Graph_map", comm, |_, comm| {
        newrank.set("newrank", rank_or_undefined(comm.place_among(read_graph(nnodes, indx, edges)?.size())?))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Graphdims_get(comm: MPI_Comm, nnodes: Out<c_int>, nedges: Out<c_int>) -> c_int {
    on("MPI_Graphdims_get", comm, |_, comm| {
        let graph = comm.graph()?;
        nnodes.set_number("nnodes", graph.size())?;
        nedges.set_number("nedges", graph.edges().len())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Graph_get(
    comm: MPI_Comm, maxindex: c_int, maxedges: c_int, indx: Out<c_int>, edges: Out<c_int>,
) -> c_int {
    on("MPI_Graph_get", comm, |_, comm| {
        let graph = comm.graph()?;
        give_first(length_of("maxindex", maxindex)?, "indx", indx, graph.index())?;
        give_first(length_of("maxedges", maxedges)?, "edges", edges, graph.edges())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Graph_neighbors_count(comm: MPI_Comm, rank: c_int, nneighbors: Out<c_int>) -> c_int {
    on("MPI_Graph_neighbors_count", comm, |_, comm| {
        nneighbors.set_number("nneighbors", comm.graph()?.adjacent(comm.member("rank", rank)?).len())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Graph_neighbors(
    comm: MPI_Comm, rank: c_int, maxneighbors: c_int, neighbors: Out<c_int>,
) -> c_int {
    on("MPI_Graph_neighbors", comm, |_, comm| {
        let adjacent = comm.graph()?.adjacent(comm.member("rank", rank)?);
        give_first(length_of("maxneighbors", maxneighbors)?, "neighbors", neighbors, adjacent)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Dist_graph_create_adjacent(
    comm_old: MPI_Comm, indegree: c_int, sources: In<c_int>, sourceweights: In<c_int>, outdegree: c_int,
    destinations: In<c_int>, destweights: In<c_int>, info: MPI_Info, reorder: c_int, comm_dist_graph: Out<MPI_Comm>,
) -> c_int {
    let _ = reorder;
    on_all("MPI_Dist_graph_create_adjacent", comm_old, |mpi, comm| {
        let (indegree, outdegree) = (length_of("indegree", indegree)?, length_of("outdegree", outdegree)?);
        let incoming = read_edges(indegree, ("sources", sources), ("sourceweights", sourceweights))?;
        let outgoing = read_edges(outdegree, ("destinations", destinations), ("destweights", destweights))?;
        let (graph, info) = (DistributedGraph { incoming, outgoing }, read_info(info)?);
        construct(mpi, "comm_dist_graph", comm_dist_graph, async { comm.create_adjacent_graph(graph, &info) })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Dist_graph_create(
    comm_old: MPI_Comm, n: c_int, sources: In<c_int>, degrees: In<c_int>, destinations: In<c_int>, weights: In<c_int>,
    info: MPI_Info, reorder: c_int, comm_dist_graph: Out<MPI_Comm>,
) -> c_int {
    let _ = reorder;
    on_all("MPI_Dist_graph_create", comm_old, |mpi, comm| {
        let n = length_of("n", n)?;
        let (sources, degrees) = (sources.slice("sources", n)?, degrees.slice("degrees", n)?);
        let count = degrees.iter().map(|&degree| length_of("an element of degrees", degree)).sum::<Result<_>>()?;
        let (edges, info) =
            (read_edges(count, ("destinations", destinations), ("weights", weights))?, read_info(info)?);
        construct(
            mpi,
            "comm_dist_graph",
            comm_dist_graph,
            comm.create_distributed_graph(sources, degrees, edges, &info),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Dist_graph_neighbors_count(
    comm: MPI_Comm, indegree: Out<c_int>, outdegree: Out<c_int>, weighted: Out<c_int>,
) -> c_int {
    on("MPI_Dist_graph_neighbors_count", comm, |_, comm| {
        let graph = comm.distributed_graph()?;
        indegree.set_number("indegree", graph.incoming.ranks.len())?;
        outdegree.set_number("outdegree", graph.outgoing.ranks.len())?;
        weighted.set_flag("weighted", graph.is_weighted())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Dist_graph_neighbors(
    comm: MPI_Comm, maxindegree: c_int, sources: Out<c_int>, sourceweights: Out<c_int>, maxoutdegree: c_int,
    destinations: Out<c_int>, destweights: Out<c_int>,
) -> c_int {
    on("MPI_Dist_graph_neighbors", comm, |_, comm| {
        let graph = comm.distributed_graph()?;
        let (in_room, out_room) = (length_of("maxindegree", maxindegree)?, length_of("maxoutdegree", maxoutdegree)?);
        give_edges(in_room, &graph.incoming, ("sources", sources), ("sourceweights", sourceweights))?;
        give_edges(out_room, &graph.outgoing, ("destinations", destinations), ("destweights", destweights))
    })
}
