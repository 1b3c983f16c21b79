//! Rows by columns, of a matrix or of a process grid.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A number of rows and of columns, written `3x4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
}

impl Shape {
    /// The most rows or columns that a matrix may have, since indices are stored in 32 bits.
    pub const MAX_SIDE: usize = u32::MAX as usize;

    /// `rows` by `cols`.
    pub const fn new(rows: usize, cols: usize) -> Self {
        Self { rows, cols }
    }

    /// Rows times columns, or `u64::MAX` if that is less.
    pub const fn area(self) -> u64 {
        (self.rows as u64).saturating_mul(self.cols as u64)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.cols)
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let side = |text: &str| text.trim().parse().ok().filter(|&side| side > 0);
        text.split_once(['x', 'X', '×'])
            .and_then(|(rows, cols)| Some(Self::new(side(rows)?, side(cols)?)))
            .ok_or_else(|| Error::invalid("expected two positive whole numbers, as in 2x3"))
    }
}
