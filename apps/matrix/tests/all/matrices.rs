//! Dense and sparse matrices in memory.

use tierlink_matrix::{Axis, Dense, Layout, Random, Shape, Sparse, Tile};

use crate::{assert_entries, on_ranks, refusal};

const SHAPE: Shape = Shape::new(23, 17);

/// Uneven owners, one of whom gets nothing, on a shuffled grid of six ranks.
fn odd_layout() -> Layout {
    let (rows, cols) = (Axis::new(23, 4, 2, vec![1, 1, 0]), Axis::new(17, 3, 3, vec![2, 0]));
    Layout::new(rows.unwrap(), cols.unwrap(), vec![4, 0, 5, 2, 1, 3]).unwrap()
}

#[test]
fn a_dense_matrix_keeps_its_entries_across_layouts_and_multiplies() {
    on_ranks(6, |world| {
        let entry = |row: usize, col: usize| row as f64 * 100.0 - col as f64;
        let matrix = Dense::from_fn(world, Layout::blocks(SHAPE, Shape::new(3, 2))?, entry)?;
        let moved = matrix.redistribute(odd_layout())?;
        assert_entries(&moved, entry);
        assert_entries(&Dense::from_tiles(world, matrix.layout().clone(), moved.tiles())?, entry);

        let x: Vec<f64> = (0..17).map(f64::from).collect();
        let product: Vec<f64> =
            (0..23).map(|row| (0..17).map(|col| entry(row, col) * x[col]).sum()).collect();
        assert_eq!(moved.multiply(&x)?, product);
        assert_eq!(moved.norms()?, (25_300.0, 17.0 * 2200.0 - 136.0));
        Ok(())
    });
}

#[test]
fn sparse_entries_arrive_as_sorted_rows_with_duplicates_added() {
    let parts = on_ranks(6, |world| {
        let entries = (0..23).rev().flat_map(|row| [(row, 16, 1.0), (row, row % 16, row as f64)]);
        let matrix = Sparse::from_entries(world, odd_layout(), entries)?;
        assert!((0..matrix.row_starts().len() - 1).all(|i| matrix.row(i).0.is_sorted_by(|a, b| a < b)));
        let expected: Vec<f64> = (0..23).map(|row| 6.0 * f64::from(row + 1)).collect();
        assert_eq!(matrix.multiply(&[1.0; 17])?, expected);
        Ok(matrix.values().len())
    });
    assert_eq!(parts.iter().sum::<usize>(), 46);
}

#[test]
fn a_random_sparse_matrix_is_the_same_in_any_layout() {
    on_ranks(6, |world| {
        let generated = Random::new(3).sparse(world, odd_layout(), 100)?;
        let moved = Random::new(3).sparse(world, Layout::blocks(SHAPE, Shape::new(6, 1))?, 100)?;
        assert!(generated.entries().eq(moved.redistribute(odd_layout())?.entries()));
        Ok(())
    });
}

#[test]
fn random_entries_are_uniform() {
    let mut tenths = [0; 10];
    (0..40_000).for_each(|i| tenths[((Random::new(1).entry(i / 200, i % 200) + 0.5) * 10.0) as usize] += 1);
    assert!(tenths.iter().all(|count| (3800..4200).contains(count)), "{tenths:?}");
}

#[test]
fn one_ranks_mistake_reaches_all() {
    let stray = |world: &tierlink::Comm| (world.rank() == 4).then_some((23, 0, 1.0));
    let message = refusal(6, move |world| Sparse::from_entries(world, odd_layout(), stray(world)));
    assert_eq!(message, "(23, 0) is outside a 23x17 matrix");
    let tile = |world: &tierlink::Comm| (world.rank() == 2).then(|| Tile::new(0..2, 0..2, vec![]));
    assert!(refusal(6, move |world| Dense::from_tiles(world, odd_layout(), tile(world))).contains("no tile"));
    assert_eq!(
        refusal(2, |world| Dense::zeros(world, odd_layout())),
        "a 2x3 grid needs 6 ranks, but there are 2"
    );
}
