//! mpiexec, the wrappers and `tercet`, used as from a shell.

mod cluster;
mod deadlocks;
mod diagnosis;
mod drop_in;
mod faults;
mod flags;
mod fortran;
mod hosts;
mod network;
mod output;
mod recovery;
mod rig;
mod starting;
mod survival;
mod wrappers;
