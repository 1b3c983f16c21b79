//! A layout as plain data, which is checked again when it arrives.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tierlink_matrix::{Axis, Layout};

/// The length, block size, owners and pattern of both axes, and the grid row by row.
type Parts = ([(usize, usize, usize, Vec<usize>); 2], Vec<usize>);

pub(super) fn serialize<S: Serializer>(layout: &Layout, serializer: S) -> Result<S::Ok, S::Error> {
    let axis = |axis: &Axis| (axis.size(), axis.block_size(), axis.parts(), axis.pattern().to_vec());
    let grid = layout.grid();
    let ranks = (0..grid.rows).flat_map(|row| (0..grid.cols).map(move |col| layout.rank_at(row, col)));
    let parts: Parts = ([layout.rows(), layout.cols()].map(axis), ranks.collect());
    parts.serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Layout, D::Error> {
    let (axes, ranks) = Parts::deserialize(deserializer)?;
    let [rows, cols] = axes.map(|(len, block, parts, pattern)| Axis::new(len, block, parts, pattern));
    rows.and_then(|rows| Layout::new(rows, cols?, ranks)).map_err(Error::custom)
}
