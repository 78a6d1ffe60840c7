//! Rewrites `include/mpi.h`. Run it from the top of the repository.

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    Ok(std::fs::write("include/mpi.h", tercet_header::generate(Path::new("."))?)?)
}
