//! Groups.

use tercet::comm::{Likeness, ScopedGroup};
use tercet::group::Rank;

use crate::prelude::*;

impl Stored for MPI_Group {
    type Object = ScopedGroup;

    fn table(mpi: &Engine) -> &Table<ScopedGroup> {
        &mpi.objects.groups
    }

    fn predefined(self, _: &Engine) -> Option<Cow<'_, ScopedGroup>> {
        (self == MPI_GROUP_EMPTY).then(|| Cow::Owned(ScopedGroup::empty()))
    }
}

pub fn give_group(mpi: &Engine, argument: &str, out: Out<MPI_Group>, group: ScopedGroup) -> Result<()> {
    if group.is_empty() { out.set(argument, MPI_GROUP_EMPTY) } else { mpi.give(argument, out, group) }
}

pub fn rank_or_undefined(rank: Option<Rank>) -> c_int {
    rank.map_or(MPI_UNDEFINED, |rank| rank as c_int)
}

pub fn comparison(likeness: Likeness) -> c_int {
    match likeness {
        Likeness::Identical => MPI_IDENT,
        Likeness::Congruent => MPI_CONGRUENT,
        Likeness::Similar => MPI_SIMILAR,
        Likeness::Unequal => MPI_UNEQUAL,
    }
}

fn combine(
    call: &str, groups: [MPI_Group; 2], newgroup: Out<MPI_Group>,
    operation: fn(&ScopedGroup, &ScopedGroup) -> ScopedGroup,
) -> c_int {
    on_engine(call, |mpi| {
        give_group(mpi, "newgroup", newgroup, operation(&*mpi.get(groups[0])?, &*mpi.get(groups[1])?))
    })
}

fn select(
    call: &str, group: MPI_Group, n: c_int, newgroup: Out<MPI_Group>,
    selection: impl FnOnce(&ScopedGroup, usize) -> Result<ScopedGroup>,
) -> c_int {
    on_engine(call, |mpi| give_group(mpi, "newgroup", newgroup, selection(&*mpi.get(group)?, length_of("n", n)?)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_size(group: MPI_Group, size: Out<c_int>) -> c_int {
    on_engine("MPI_Group_size", |mpi| size.set_number("size", mpi.get(group)?.members.size()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_rank(group: MPI_Group, rank: Out<c_int>) -> c_int {
    on_engine("MPI_Group_rank", |mpi| {
        rank.set("rank", rank_or_undefined(mpi.get(group)?.members.rank_of(mpi.endpoint.me())))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_translate_ranks(
    group1: MPI_Group, n: c_int, ranks1: In<c_int>, group2: MPI_Group, ranks2: Out<c_int>,
) -> c_int {
    on_engine("MPI_Group_translate_ranks", |mpi| {
        let (from, to) = (mpi.get(group1)?, mpi.get(group2)?);
        let translate =
            |&rank| if rank == MPI_PROC_NULL { Ok(rank) } else { from.translate(rank, &to).map(rank_or_undefined) };
        // Collected first, since programs do pass one array as both.
        let translated: Vec<_> =
            ranks1.slice("ranks1", length_of("n", n)?)?.iter().map(translate).collect::<Result<_>>()?;
        ranks2.fill("ranks2", translated)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_compare(group1: MPI_Group, group2: MPI_Group, result: Out<c_int>) -> c_int {
    on_engine("MPI_Group_compare", |mpi| {
        result.set("result", comparison(Likeness::of(&mpi.get(group1)?.members, &mpi.get(group2)?.members)))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_union(group1: MPI_Group, group2: MPI_Group, newgroup: Out<MPI_Group>) -> c_int {
    combine("MPI_Group_union", [group1, group2], newgroup, ScopedGroup::union)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_intersection(
    group1: MPI_Group, group2: MPI_Group, newgroup: Out<MPI_Group>,
) -> c_int {
    combine("MPI_Group_intersection", [group1, group2], newgroup, ScopedGroup::intersection)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_difference(
    group1: MPI_Group, group2: MPI_Group, newgroup: Out<MPI_Group>,
) -> c_int {
    combine("MPI_Group_difference", [group1, group2], newgroup, ScopedGroup::difference)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_incl(
    group: MPI_Group, n: c_int, ranks: In<c_int>, newgroup: Out<MPI_Group>,
) -> c_int {
    select("MPI_Group_incl", group, n, newgroup, |group, n| group.include(ranks.slice("ranks", n)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_excl(
    group: MPI_Group, n: c_int, ranks: In<c_int>, newgroup: Out<MPI_Group>,
) -> c_int {
    select("MPI_Group_excl", group, n, newgroup, |group, n| group.exclude(ranks.slice("ranks", n)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_range_incl(
    group: MPI_Group, n: c_int, ranges: Out<[c_int; 3]>, newgroup: Out<MPI_Group>,
) -> c_int {
    select("MPI_Group_range_incl", group, n, newgroup, |group, n| group.include_ranges(ranges.slice("ranges", n)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_range_excl(
    group: MPI_Group, n: c_int, ranges: Out<[c_int; 3]>, newgroup: Out<MPI_Group>,
) -> c_int {
    select("MPI_Group_range_excl", group, n, newgroup, |group, n| group.exclude_ranges(ranges.slice("ranges", n)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_free(group: Out<MPI_Group>) -> c_int {
    on_engine("MPI_Group_free", |mpi| {
        // Every constructor may return MPI_GROUP_EMPTY, and programs free what constructors return.
        if group.get("group")? == MPI_GROUP_EMPTY {
            return group.set("group", MPI_Group::NULL);
        }
        mpi.take("group", group).map(drop)
    })
}
