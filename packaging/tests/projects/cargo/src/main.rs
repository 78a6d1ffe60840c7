//! Adds up the ranks with the crate `mpi`.

use mpi::collective::SystemOperation;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let mut sum = 0;
    world.all_reduce_into(&world.rank(), &mut sum, SystemOperation::sum());
    assert!(world.size() > 1);
    assert_eq!(sum, world.size() * (world.size() - 1) / 2);
}
