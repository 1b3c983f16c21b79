//! Who reports to whom, and which ranks share a task.

use std::collections::HashMap;

/// The indices of a rank's site, cluster and node in the topology.
pub(crate) type Place = [usize; 3];

/// The rank that keeps the counter and the total.
pub(crate) const ROOT: usize = 0;

/// A tree over the ranks: root, site leaders, cluster leaders, the rest. A leader is the lowest rank of
/// its site or cluster, and computes like any other.
pub(crate) struct Layout {
    places: Vec<Place>,
    parents: Vec<Option<usize>>,
    /// The ranks that work on one task together, all in one cluster. The first is the group's head.
    groups: Vec<Vec<usize>>,
    group_of: Vec<usize>,
}

impl Layout {
    /// Each cluster is cut into groups of `group_size`; its last group may be smaller.
    pub(crate) fn new(places: Vec<Place>, group_size: usize) -> Self {
        let (mut site_leaders, mut cluster_leaders) = (HashMap::new(), HashMap::new());
        let parents = places.iter().enumerate().map(|(rank, &[site, cluster, _])| {
            let leaders = [
                *cluster_leaders.entry(cluster).or_insert(rank),
                *site_leaders.entry(site).or_insert(rank),
                ROOT,
            ];
            leaders.into_iter().find(|&leader| leader != rank)
        });
        let parents = parents.collect();

        // Node by node, so that a group shares memory where it can.
        let mut ranks: Vec<usize> = (0..places.len()).collect();
        ranks.sort_by_key(|&rank| places[rank]);
        let clusters = ranks.chunk_by(|&a, &b| places[a][1] == places[b][1]);
        let mut groups: Vec<Vec<usize>> =
            clusters.flat_map(|cluster| cluster.chunks(group_size)).map(<[usize]>::to_vec).collect();
        let mut group_of = vec![0; places.len()];
        for (number, group) in groups.iter_mut().enumerate() {
            group.sort_unstable();
            group.iter().for_each(|&rank| group_of[rank] = number);
        }
        Self { places, parents, groups, group_of }
    }

    pub(crate) fn parent(&self, rank: usize) -> Option<usize> {
        self.parents[rank]
    }

    pub(crate) fn children(&self, rank: usize) -> Vec<usize> {
        (0..self.parents.len()).filter(|&child| self.parents[child] == Some(rank)).collect()
    }

    pub(crate) fn groups(&self) -> usize {
        self.groups.len()
    }

    /// The number of a rank's group, and its members.
    pub(crate) fn group(&self, rank: usize) -> (usize, &[usize]) {
        (self.group_of[rank], &self.groups[self.group_of[rank]])
    }

    /// The rank that keeps a copy of the total: the first of those least likely to be lost with the root.
    pub(crate) fn backup(&self) -> Option<usize> {
        let shared = |rank: usize| {
            (0..3).filter(|&level| self.places[rank][level] == self.places[ROOT][level]).count()
        };
        (ROOT + 1..self.places.len()).min_by_key(|&rank| shared(rank))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_ranks_report_and_group_within_their_clusters() {
        let (a, b, c) = ([0, 0, 0], [1, 1, 1], [1, 2, 2]);
        let layout = Layout::new(vec![a, a, b, c, a, c, b], 2);
        assert_eq!(layout.parents, [None, Some(0), Some(0), Some(2), Some(0), Some(3), Some(2)]);
        assert_eq!(layout.groups, [vec![0, 1], vec![4], vec![2, 6], vec![3, 5]]);
        assert_eq!(layout.backup(), Some(2));
    }
}
