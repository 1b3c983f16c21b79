//! Groups.

use crate::abi::*;
use crate::group::{Comparison, Group};
use crate::process;

object!(Group, GROUP, {
    fn named(name: &str) -> Result<Option<Self>> {
        Ok((name == "MPI_GROUP_EMPTY").then(Group::default))
    }

    fn name(&self) -> Option<&'static str> {
        self.is_empty().then_some("MPI_GROUP_EMPTY")
    }
});

enumeration!(Comparison, Class::Arg, {
    Identical = MPI_IDENT,
    Congruent = MPI_CONGRUENT,
    Similar = MPI_SIMILAR,
    Unequal = MPI_UNEQUAL,
});

pub fn group_size(group: &Group, size: Out<usize>) -> Result<()> {
    size.set(group.size());
    Ok(())
}

pub fn group_rank(group: &Group, rank: Out<Option<usize>>) -> Result<()> {
    rank.set(if group.is_empty() { None } else { group.rank_of(process::current()?.world_rank()) });
    Ok(())
}

pub fn group_translate_ranks(
    group1: &Group,
    n: usize,
    ranks1: Array<Int>,
    group2: &Group,
    ranks2: OutArray<Int>,
) -> Result<()> {
    let translate = |rank: Int| {
        if rank == constants::MPI_PROC_NULL.get() {
            return Ok(rank);
        }
        let rank = usize::try_from(rank)
            .map_err(|_| Error::new(Class::Rank, format_args!("there is no rank {rank}")))?;
        Ok(group2
            .rank_of(group1.world_rank(rank)?)
            .map_or(constants::MPI_UNDEFINED.get(), |rank| rank as Int))
    };
    ranks2.fill(ranks1.to_vec(n)?.into_iter().map(translate).collect::<Result<Vec<_>>>()?)
}

pub fn group_compare(group1: &Group, group2: &Group, result: Out<Comparison>) -> Result<()> {
    result.set(group1.compare(group2));
    Ok(())
}

pub fn group_union(group1: &Group, group2: &Group, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(group1.union(group2));
    Ok(())
}

pub fn group_intersection(group1: &Group, group2: &Group, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(group1.intersection(group2));
    Ok(())
}

pub fn group_difference(group1: &Group, group2: &Group, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(group1.difference(group2));
    Ok(())
}

pub fn group_incl(group: &Group, n: usize, ranks: Array<usize>, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(group.include(&ranks.to_vec(n)?)?);
    Ok(())
}

pub fn group_excl(group: &Group, n: usize, ranks: Array<usize>, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(group.exclude(&ranks.to_vec(n)?)?);
    Ok(())
}

pub fn group_range_incl(group: &Group, n: usize, ranges: Ranges, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(group.include(&group.ranks_in(&ranges.to_vec(n)?)?)?);
    Ok(())
}

pub fn group_range_excl(group: &Group, n: usize, ranges: Ranges, newgroup: Out<Group>) -> Result<()> {
    newgroup.set(group.exclude(&group.ranks_in(&ranges.to_vec(n)?)?)?);
    Ok(())
}

pub fn group_free(group: HandleMut<Group>) -> Result<()> {
    group.free()
}
