//! Column-major matrices as slices and pieces.

use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};

/// Column `j` of a column-major matrix.
#[inline]
pub(crate) fn column<'a, T>(matrix: MatRef<'a, T>, j: usize) -> &'a [T] {
    match matrix.nrows() {
        0 => &[],
        _ => matrix.col(j).try_as_col_major().expect("the matrix is column-major").as_slice(),
    }
}

/// Column `j` of a column-major matrix, for writing.
#[inline]
pub(crate) fn column_mut<'a, T>(matrix: MatMut<'a, T>, j: usize) -> &'a mut [T] {
    match matrix.nrows() {
        0 => &mut [],
        _ => matrix.col_mut(j).try_as_col_major_mut().expect("the matrix is column-major").as_slice_mut(),
    }
}

/// Where the column after `j` starts, or would. Scattered rows are several times faster to reach if they are prefetched.
#[inline]
pub(crate) fn next_column<T>(matrix: MatRef<T>, j: usize) -> *const T {
    matrix.as_ptr().wrapping_offset((j as isize + 1) * matrix.col_stride())
}

/// `into = from`, for column-major matrices.
pub(crate) fn copy<T: Copy>(mut into: MatMut<T>, from: MatRef<T>) {
    (0..from.ncols()).for_each(|j| column_mut(into.rb_mut(), j).copy_from_slice(column(from, j)));
}

/// The start and length of each piece of `0..len`.
#[inline]
pub(super) fn spans(len: usize, piece: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).step_by(piece).map(move |start| (start, piece.min(len - start)))
}

/// The matrix in pieces of `width` columns, each with the index of its first.
pub(super) fn by_cols<T>(
    matrix: MatMut<'_, T>,
    width: usize,
) -> impl Iterator<Item = (usize, MatMut<'_, T>)> {
    let (pieces, mut rest) = (spans(matrix.ncols(), width), Some(matrix));
    pieces.map_while(move |(start, len)| {
        let (piece, others) = rest.take()?.split_at_col_mut(len);
        rest = Some(others);
        Some((start, piece))
    })
}

/// The matrix in pieces of `height` rows, each with the index of its first.
pub(super) fn by_rows<T>(
    matrix: MatMut<'_, T>,
    height: usize,
) -> impl Iterator<Item = (usize, MatMut<'_, T>)> {
    by_cols(matrix.transpose_mut(), height).map(|(start, piece)| (start, piece.transpose_mut()))
}
