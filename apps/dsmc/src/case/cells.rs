//! The size of the grid.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::CaseError;

/// Cells along the channel and across the gap, written `60x6`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cells {
    along: u32,
    across: u32,
}

impl Cells {
    /// Up to here, a single-precision position resolves 1/256 of a cell.
    const MAX_SIDE: u64 = 1 << 16;
    const MAX_COUNT: u64 = 1 << 22;

    /// A grid of `along` columns and `across` rows.
    ///
    /// # Errors
    /// If it is empty, or has over 65,536 cells on a side or 4,194,304 in all.
    pub fn new(along: u64, across: u64) -> Result<Self, CaseError> {
        let rule = if along == 0 || across == 0 {
            "at least 1x1".to_owned()
        } else if along.max(across) > Self::MAX_SIDE || along * across > Self::MAX_COUNT {
            format!("at most {} on a side and {} in all", Self::MAX_SIDE, Self::MAX_COUNT)
        } else {
            return Ok(Self { along: along as u32, across: across as u32 });
        };
        Err(CaseError::invalid("cells", rule, format!("{along}x{across}")))
    }

    /// Cells along the channel.
    pub fn along(self) -> u32 {
        self.along
    }

    /// Cells across the gap.
    pub fn across(self) -> u32 {
        self.across
    }

    pub(crate) fn count(self) -> usize {
        self.along as usize * self.across as usize
    }
}

impl FromStr for Cells {
    type Err = CaseError;

    fn from_str(text: &str) -> Result<Self, CaseError> {
        let sides = text.split_once(['x', 'X', '×']).map(|(a, b)| (a.trim().parse(), b.trim().parse()));
        match sides {
            Some((Ok(along), Ok(across))) => Self::new(along, across),
            _ => Err(CaseError::invalid("cells", "two whole numbers such as 60x6", format!("{text:?}"))),
        }
    }
}

impl TryFrom<String> for Cells {
    type Error = CaseError;

    fn try_from(text: String) -> Result<Self, CaseError> {
        text.parse()
    }
}

impl fmt::Display for Cells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.along, self.across)
    }
}

impl From<Cells> for String {
    fn from(cells: Cells) -> Self {
        cells.to_string()
    }
}
