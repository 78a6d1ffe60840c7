//! Decoding a datatype: its constructor's arguments, in the standard's arrays.

use tercet::datatype::{Datatype, Distribution, FortranKind, Lengths, Order, Recipe, Unit};

use super::{any_type, handle_for};
use crate::prelude::*;

#[derive(Default)]
struct Contents {
    combiner: c_int,
    /// A large-count constructor's counts and addresses all go to `large_counts`.
    large: bool,
    integers: Vec<c_int>,
    addresses: Vec<MPI_Aint>,
    large_counts: Vec<MPI_Count>,
    datatypes: Vec<Datatype>,
}

impl Contents {
    fn of(datatype: &Datatype) -> Self {
        let mut contents = Self { combiner: MPI_COMBINER_NAMED, large: datatype.has_large_counts(), ..Self::default() };
        if let Some(recipe) = datatype.recipe() {
            contents.combiner = combiner(recipe);
            contents.datatypes = recipe.ingredients().to_vec();
            contents.add_numbers(recipe);
        }
        contents
    }

    fn add_integers(&mut self, numbers: impl IntoIterator<Item: Integer>) {
        self.integers.extend(numbers.into_iter().map(|number| number.wide() as c_int));
    }

    fn add_counts(&mut self, counts: impl IntoIterator<Item: Integer>) {
        if self.large {
            self.large_counts.extend(counts.into_iter().map(Integer::wide))
        } else {
            self.add_integers(counts)
        }
    }

    fn add_distances(&mut self, unit: Unit, distances: &[isize]) {
        if unit == Unit::Bytes && !self.large {
            self.addresses.extend(distances)
        } else {
            self.add_counts(distances.iter().copied())
        }
    }

    fn add_order(&mut self, order: Order) {
        self.integers.push(if order == Order::C { MPI_ORDER_C } else { MPI_ORDER_FORTRAN });
    }

    fn add_numbers(&mut self, recipe: &Recipe) {
        match recipe {
            Recipe::Dup(_) => {}
            Recipe::Contiguous { count, .. } => self.add_counts([*count]),
            Recipe::Vector { count, length, stride, unit, .. } => {
                self.add_counts([*count, *length]);
                self.add_distances(*unit, &[*stride]);
            }
            Recipe::Indexed { lengths, displacements, unit, .. } => {
                self.add_counts([displacements.len()]);
                match lengths {
                    Lengths::Same(length) => self.add_counts([*length]),
                    Lengths::Each(lengths) => self.add_counts(lengths.iter().copied()),
                }
                self.add_distances(*unit, displacements);
            }
            Recipe::Struct { lengths, displacements, .. } => {
                self.add_counts([lengths.len()].iter().chain(lengths).copied());
                self.add_distances(Unit::Bytes, displacements);
            }
            Recipe::Subarray { dimensions, order, .. } => {
                self.add_integers([dimensions.len()]);
                self.add_counts(dimensions.iter().map(|slice| slice.size));
                self.add_counts(dimensions.iter().map(|slice| slice.subsize));
                self.add_counts(dimensions.iter().map(|slice| slice.start));
                self.add_order(*order);
            }
            Recipe::Darray { size, rank, dimensions, order, .. } => {
                self.add_integers([*size, *rank, dimensions.len()]);
                self.add_counts(dimensions.iter().map(|each| each.size));
                self.add_integers(dimensions.iter().map(|each| match each.distribution {
                    Distribution::None => MPI_DISTRIBUTE_NONE,
                    Distribution::Block => MPI_DISTRIBUTE_BLOCK,
                    Distribution::Cyclic => MPI_DISTRIBUTE_CYCLIC,
                }));
                self.add_integers(
                    dimensions.iter().map(|each| each.argument.unwrap_or(MPI_DISTRIBUTE_DFLT_DARG as isize)),
                );
                self.add_integers(dimensions.iter().map(|each| each.processes));
                self.add_order(*order);
            }
            Recipe::Resized { lower_bound, extent, .. } => self.add_distances(Unit::Bytes, &[*lower_bound, *extent]),
            Recipe::Fortran(FortranKind::Integer { range }) => self.add_integers([*range]),
            Recipe::Fortran(FortranKind::Real { precision, range } | FortranKind::Complex { precision, range }) => {
                self.add_integers([precision, range].map(|number| number.unwrap_or(MPI_UNDEFINED)));
            }
        }
    }
}

fn combiner(recipe: &Recipe) -> c_int {
    match recipe {
        Recipe::Dup(_) => MPI_COMBINER_DUP,
        Recipe::Contiguous { .. } => MPI_COMBINER_CONTIGUOUS,
        Recipe::Vector { unit: Unit::Extents, .. } => MPI_COMBINER_VECTOR,
        Recipe::Vector { unit: Unit::Bytes, .. } => MPI_COMBINER_HVECTOR,
        Recipe::Indexed { lengths, unit, .. } => match (lengths, unit) {
            (Lengths::Each(_), Unit::Extents) => MPI_COMBINER_INDEXED,
            (Lengths::Each(_), Unit::Bytes) => MPI_COMBINER_HINDEXED,
            (Lengths::Same(_), Unit::Extents) => MPI_COMBINER_INDEXED_BLOCK,
            (Lengths::Same(_), Unit::Bytes) => MPI_COMBINER_HINDEXED_BLOCK,
        },
        Recipe::Struct { .. } => MPI_COMBINER_STRUCT,
        Recipe::Subarray { .. } => MPI_COMBINER_SUBARRAY,
        Recipe::Darray { .. } => MPI_COMBINER_DARRAY,
        Recipe::Resized { .. } => MPI_COMBINER_RESIZED,
        Recipe::Fortran(FortranKind::Integer { .. }) => MPI_COMBINER_F90_INTEGER,
        Recipe::Fortran(FortranKind::Real { .. }) => MPI_COMBINER_F90_REAL,
        Recipe::Fortran(FortranKind::Complex { .. }) => MPI_COMBINER_F90_COMPLEX,
    }
}

fn decode(mpi: &Engine, datatype: MPI_Datatype, takes_large_counts: bool) -> Result<Contents> {
    let contents = Contents::of(&any_type(mpi, datatype)?);
    ensure!(takes_large_counts || !contents.large, Type, "the datatype has large counts; use the _c function");
    Ok(contents)
}

fn envelope<T: Integer>(
    call: &str, datatype: MPI_Datatype, [integers, addresses, datatypes]: [Out<T>; 3], large_counts: Option<Out<T>>,
    combiner: Out<c_int>,
) -> c_int {
    on_engine(call, |mpi| {
        let contents = decode(mpi, datatype, large_counts.is_some())?;
        integers.set_number("num_integers", contents.integers.len())?;
        addresses.set_number("num_addresses", contents.addresses.len())?;
        large_counts.map_or(Ok(()), |out| out.set_number("num_large_counts", contents.large_counts.len()))?;
        datatypes.set_number("num_datatypes", contents.datatypes.len())?;
        combiner.set("combiner", contents.combiner)
    })
}

/// An array, and how many entries the caller says it has.
type Array<T> = (Out<T>, i64);

fn first_of<'call, T>(what: &str, (array, capacity): Array<T>, needed: usize) -> Result<&'call mut [T]> {
    ensure!(capacity >= needed as i64, Arg, "max_{what} is {capacity}, but the datatype has {needed}");
    array.slice_mut(&format!("array_of_{what}"), needed)
}

fn contents(
    call: &str, datatype: MPI_Datatype, integers: Array<c_int>, addresses: Array<MPI_Aint>,
    large_counts: Option<Array<MPI_Count>>, datatypes: Array<MPI_Datatype>,
) -> c_int {
    on_engine(call, |mpi| {
        let all = decode(mpi, datatype, large_counts.is_some())?;
        ensure!(all.combiner != MPI_COMBINER_NAMED, Type, "a named datatype has no contents");
        first_of("integers", integers, all.integers.len())?.copy_from_slice(&all.integers);
        first_of("addresses", addresses, all.addresses.len())?.copy_from_slice(&all.addresses);
        if let Some(large_counts) = large_counts {
            first_of("large_counts", large_counts, all.large_counts.len())?.copy_from_slice(&all.large_counts);
        }
        let handles = first_of("datatypes", datatypes, all.datatypes.len())?;
        handles
            .iter_mut()
            .zip(&all.datatypes)
            .try_for_each(|(out, part)| handle_for(mpi, part).map(|handle| *out = handle))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_envelope(
    datatype: MPI_Datatype, num_integers: Out<c_int>, num_addresses: Out<c_int>, num_datatypes: Out<c_int>,
    combiner: Out<c_int>,
) -> c_int {
    envelope("MPI_Type_get_envelope", datatype, [num_integers, num_addresses, num_datatypes], None, combiner)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_envelope_c(
    datatype: MPI_Datatype, num_integers: Out<MPI_Count>, num_addresses: Out<MPI_Count>,
    num_large_counts: Out<MPI_Count>, num_datatypes: Out<MPI_Count>, combiner: Out<c_int>,
) -> c_int {
    envelope(
        "MPI_Type_get_envelope_c",
        datatype,
        [num_integers, num_addresses, num_datatypes],
        Some(num_large_counts),
        combiner,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_contents(
    datatype: MPI_Datatype, max_integers: c_int, max_addresses: c_int, max_datatypes: c_int,
    array_of_integers: Out<c_int>, array_of_addresses: Out<MPI_Aint>, array_of_datatypes: Out<MPI_Datatype>,
) -> c_int {
    let (integers, addresses) = ((array_of_integers, max_integers.into()), (array_of_addresses, max_addresses.into()));
    contents("MPI_Type_get_contents", datatype, integers, addresses, None, (array_of_datatypes, max_datatypes.into()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_contents_c(
    datatype: MPI_Datatype, max_integers: MPI_Count, max_addresses: MPI_Count, max_large_counts: MPI_Count,
    max_datatypes: MPI_Count, array_of_integers: Out<c_int>, array_of_addresses: Out<MPI_Aint>,
    array_of_large_counts: Out<MPI_Count>, array_of_datatypes: Out<MPI_Datatype>,
) -> c_int {
    let (integers, addresses) = ((array_of_integers, max_integers), (array_of_addresses, max_addresses));
    let large_counts = Some((array_of_large_counts, max_large_counts));
    contents(
        "MPI_Type_get_contents_c",
        datatype,
        integers,
        addresses,
        large_counts,
        (array_of_datatypes, max_datatypes),
    )
}
