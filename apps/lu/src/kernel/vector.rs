//! `c -= A b` for one vector, which is bound by the speed at which a core reads A from memory.

use faer::MatRef;

use super::columns::column;
use super::vectorized;
use crate::number::Number;

/// Columns that are read side by side. Each is a stream for the processor's prefetchers, and a single one leaves most of
/// a core's bandwidth unused. More would not fit the registers.
const STREAMS: usize = 8;

/// `c -= a * b`, for a column-major `a`.
pub(super) fn subtract<T: Number>(c: &mut [T], a: MatRef<T>, b: &[T]) {
    let (groups, rest) = b.as_chunks::<STREAMS>();
    for (group, &factors) in groups.iter().enumerate() {
        let columns = std::array::from_fn(|k| column(a, group * STREAMS + k));
        vectorized(
            #[inline(always)]
            || subtract_columns(c, columns, factors),
        );
    }
    for (j, &factor) in (b.len() - rest.len()..).zip(rest) {
        subtract_columns(c, [column(a, j)], [factor]);
    }
}

#[inline(always)]
fn subtract_columns<T: Number, const N: usize>(c: &mut [T], columns: [&[T]; N], factors: [T; N]) {
    assert!(columns.iter().all(|column| column.len() == c.len()));
    for (i, value) in c.iter_mut().enumerate() {
        let mut sum = T::zeroed();
        for k in 0..N {
            sum += columns[k][i] * factors[k];
        }
        *value -= sum;
    }
}
