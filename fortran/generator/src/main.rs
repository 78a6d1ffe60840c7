//! Writes the Fortran interfaces and their C entry points from `procedures.txt`.
//!
//! `tercet-fortran standard|mpich|openmpi` prints that ABI's entry points, and
//! `tercet-fortran mpif.h|mpi.f90 HEADER` prints that file, with the constants of our C header.

mod constants;
mod description;
mod entries;
mod interfaces;
mod modules;
mod symbols;

use std::error::Error;
use std::io::Write;

use symbols::Abi;

fn main() -> Result<(), Box<dyn Error>> {
    let procedures = description::parse(include_str!("../../procedures.txt"))?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let constants_of = |header| std::fs::read_to_string(header).map(|text| constants::read(&text));
    let text = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["standard"] => entries::file(&procedures, Abi::Standard),
        ["mpich"] => entries::file(&procedures, Abi::Mpich),
        ["openmpi"] => entries::file(&procedures, Abi::OpenMpi),
        ["mpif.h", header] => modules::include_file(&constants_of(header)?),
        ["mpi.f90", header] => modules::source(&procedures, &constants_of(header)?),
        _ => return Err("usage: tercet-fortran standard|mpich|openmpi, or tercet-fortran mpif.h|mpi.f90 HEADER".into()),
    };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
