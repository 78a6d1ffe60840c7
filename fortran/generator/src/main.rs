//! Writes the Fortran interfaces and their C entry points from `procedures.txt`.
//!
//! `tercet-fortran standard|mpich|openmpi` prints that ABI's entry points, and
//! `tercet-fortran mpif.h|mpi.f90 HEADER` prints that file, with the constants of our C header. In a folder `i8`
//! it is for 8-byte default integers, whose entry points `wide` and `forwarders` print. In a folder `promoted`, it is for
//! flags that merge kinds, under which a generic with a specific for each kind would not compile.

mod constants;
mod description;
mod entries;
mod interfaces;
mod modules;
mod symbols;
mod wide;

use std::error::Error;
use std::io::Write;

use symbols::Abi;

fn main() -> Result<(), Box<dyn Error>> {
    let procedures = description::parse(include_str!("../../procedures.txt"))?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let text = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["standard"] => entries::file(&procedures, Abi::Standard),
        ["mpich"] => entries::file(&procedures, Abi::Mpich),
        ["openmpi"] => entries::file(&procedures, Abi::OpenMpi),
        ["wide"] => wide::file(&procedures),
        ["forwarders"] => wide::forwarders(&procedures),
        [file, header] if file.ends_with("mpif.h") || file.ends_with("mpi.f90") => {
            let (constants, wide) = (constants::read(&std::fs::read_to_string(header)?), file.contains("i8"));
            let constants = if wide { constants::widened(constants) } else { constants };
            match file.ends_with("mpif.h") {
                true => modules::include_file(&constants, wide, !file.contains("promoted")),
                false => modules::source(&procedures, &constants, wide),
            }
        }
        _ => return Err("usage: tercet-fortran standard|mpich|openmpi|wide|forwarders, or FILE HEADER".into()),
    };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
