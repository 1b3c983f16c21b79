//! Grid dimensions and rank orders.

use rand::SeedableRng;
use rand::rngs::StdRng;
use tierlink_collectives::{GridError, Place, balanced_dims, grid_order};

use crate::layouts::{self, dealt, sites};

#[test]
fn dimensions_are_as_equal_as_they_can_be() {
    assert_eq!(balanced_dims(72, &[0, 0]), Ok(vec![9, 8]));
    assert_eq!(balanced_dims(360, &[0, 0, 0]), Ok(vec![10, 6, 6]));
    assert_eq!(balanced_dims(7, &[0, 0, 0]), Ok(vec![7, 1, 1]));
    assert_eq!(balanced_dims(24, &[0, 3, 0]), Ok(vec![4, 3, 2]));
    assert_eq!(balanced_dims(1, &[]), Ok(vec![]));
}

#[test]
fn impossible_grids_are_refused() {
    for (ranks, wanted) in [(7, &[2, 0][..]), (8, &[2, 2]), (0, &[0]), (2, &[]), (4, &[usize::MAX, 2, 0])] {
        let refusal = balanced_dims(ranks, wanted);
        assert!(
            matches!(refusal, Err(GridError::Size { ranks: n, dims, .. }) if n == ranks && dims == wanted)
        );
    }
    assert!(matches!(grid_order(&sites(&[1], 4), &[3, 2], &[false; 2]), Err(GridError::Size { .. })));
    assert!(matches!(grid_order(&sites(&[1], 4), &[2, 2], &[false]), Err(GridError::Periodicity { .. })));
}

/// The pairs of neighbours in different sites, and on different nodes.
fn cuts(places: &[Place], order: &[usize], [rows, columns]: [usize; 2], periodic: [bool; 2]) -> [usize; 2] {
    let at = |row: usize, column: usize| {
        places[order.iter().position(|&cell| cell == row * columns + column).unwrap()]
    };
    let mut pairs = Vec::new();
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        pairs
            .extend((periodic[0] || row + 1 < rows).then(|| (at(row, column), at((row + 1) % rows, column))));
        pairs.extend(
            (periodic[1] || column + 1 < columns).then(|| (at(row, column), at(row, (column + 1) % columns))),
        );
    }
    [
        pairs.iter().filter(|(a, b)| a.site != b.site).count(),
        pairs.iter().filter(|(a, b)| a.node != b.node).count(),
    ]
}

fn cuts_after(places: &[Place], dims: [usize; 2], periodic: [bool; 2]) -> [usize; 2] {
    cuts(places, &grid_order(places, &dims, &periodic).unwrap(), dims, periodic)
}

#[test]
fn sites_and_nodes_get_compact_tiles() {
    assert_eq!(cuts_after(&dealt(&sites(&[4; 4], 4), 4), [8, 8], [false; 2]), [16, 48]);
    assert_eq!(cuts_after(&sites(&[1; 9], 9), [9, 9], [false; 2])[0], 36);
    assert_eq!(cuts_after(&sites(&[1; 6], 4), [4, 6], [false; 2])[0], 14);
    assert_eq!(cuts_after(&sites(&[3, 1, 2], 3), [3, 6], [false; 2])[0], 6);
}

#[test]
fn a_periodic_axis_costs_two_cuts() {
    let places = sites(&[1; 2], 12);
    assert_eq!(cuts_after(&places, [4, 6], [false, false])[0], 4);
    assert_eq!(cuts_after(&places, [4, 6], [false, true])[0], 6);
}

#[test]
fn a_new_order_is_a_permutation_and_no_worse() {
    let mut rng = StdRng::seed_from_u64(2);
    for round in 0..100 {
        let places = layouts::random(&mut rng);
        let dims: [usize; 2] = balanced_dims(places.len(), &[0, 0]).unwrap().try_into().unwrap();
        let periodic = [round & 1 == 1, round & 2 == 2];
        let unchanged: Vec<usize> = (0..places.len()).collect();
        // Counting the cuts looks up every cell, so it panics unless the order is a permutation.
        assert!(cuts_after(&places, dims, periodic)[0] <= cuts(&places, &unchanged, dims, periodic)[0]);
    }
}
