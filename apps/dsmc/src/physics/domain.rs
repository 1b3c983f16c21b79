//! The slabs of a realization that one rank of a group advances.
//!
//! A slab receives particles in the order of the slabs that they left, however slabs are spread over ranks.
//! That, and a random stream for each slab, makes the result independent of the group's size.

use std::collections::TryReserveError;

use super::slab::Slab;
use super::{Particle, Tally};
use crate::case::Case;

pub(crate) struct Domain {
    slabs: Vec<Slab>,
    first_part: usize,
    /// For each column, its part and the rank of the group that has that part.
    owners: Vec<(usize, usize)>,
    /// Particles that left their slab in this step, by the rank that they go to.
    outgoing: Vec<Vec<Particle>>,
}

impl Domain {
    /// The share of `rank` in a group of `ranks`, which is at most the case's number of parts.
    pub(crate) fn new(
        case: &Case,
        realization: u64,
        rank: usize,
        ranks: usize,
    ) -> Result<Self, TryReserveError> {
        let parts_of = |rank: usize| case.parts * rank / ranks..case.parts * (rank + 1) / ranks;
        let owners = (0..ranks)
            .flat_map(|rank| parts_of(rank).map(move |part| (part, rank)))
            .flat_map(|(part, rank)| case.columns_of(part).map(move |_| (part, rank)))
            .collect();
        Ok(Self {
            slabs: parts_of(rank).map(|part| Slab::new(case, realization, part)).collect::<Result<_, _>>()?,
            first_part: parts_of(rank).start,
            owners,
            outgoing: vec![Vec::new(); ranks],
        })
    }

    /// The first half of a step. Returns the particles for each rank of the group, this one included.
    pub(crate) fn fly(&mut self) -> &[Vec<Particle>] {
        self.outgoing.iter_mut().for_each(Vec::clear);
        for slab in &mut self.slabs {
            slab.fly(|particle| self.outgoing[self.owners[particle.x as usize].1].push(particle));
        }
        &self.outgoing
    }

    /// The second half of a step, given the particles from each rank of the group.
    pub(crate) fn settle(&mut self, incoming: &[Vec<Particle>]) {
        for particle in incoming.iter().flatten() {
            let (part, _) = self.owners[particle.x as usize];
            self.slabs[part - self.first_part].particles.push(*particle);
        }
        self.slabs.iter_mut().for_each(Slab::collide);
    }

    /// A whole step, for a rank that has every slab.
    pub(crate) fn step_alone(&mut self) {
        self.fly();
        let moved = std::mem::take(&mut self.outgoing);
        self.settle(&moved);
        self.outgoing = moved;
    }

    pub(crate) fn begin_sampling(&mut self) {
        self.slabs.iter_mut().for_each(Slab::begin_sampling);
    }

    /// Adds the present state to the profiles.
    pub(crate) fn sample(&mut self) {
        self.slabs.iter_mut().for_each(Slab::sample);
    }

    pub(crate) fn finish(self) -> Tally {
        let mut tally = Tally::default();
        self.slabs.into_iter().for_each(|slab| tally.append(slab.finish()));
        tally
    }
}
