//! Bounds on input. Anything past them is refused.

/// Bytes in a constraint.
pub const MAX_CONSTRAINT_BYTES: usize = 256 << 10;
/// Levels of nesting in a constraint, and of folders in a package.
pub const MAX_DEPTH: usize = 64;
/// Ranks in a plan.
pub const MAX_RANKS: usize = 1 << 20;
/// Groups in a plan.
pub const MAX_GROUPS: usize = 64;
/// Dimensions of a grid.
pub const MAX_DIMENSIONS: usize = 6;
/// Files in a package.
pub const MAX_FILES: usize = 60_000;
/// Bytes in all files of a package, and in one download.
pub const MAX_PACKAGE_BYTES: u64 = 64 << 30;
