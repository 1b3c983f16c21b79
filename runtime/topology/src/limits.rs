//! Bounds on input. Anything past them is refused before it is expanded.

/// Nodes in a topology, and names in one hostlist.
pub const MAX_NODES: usize = 1_000_000;
/// Slots on one node.
pub const MAX_SLOTS_PER_NODE: usize = 1 << 20;
/// Ranks in a placement.
pub const MAX_RANKS: usize = 1 << 24;
/// Bytes in the name of a site, cluster, node or user.
pub const MAX_NAME_BYTES: usize = 255;
/// Bytes in a file.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// Bytes in a line of a host file or table, which is split into words all at once.
pub const MAX_LINE_BYTES: usize = 8 << 20;
/// Line ends and separators of cells in a host file or table.
pub const MAX_CELLS: usize = 4 * MAX_NODES;
/// Tokens in a TOML file: keys, values, punctuation, blanks and line ends. A plan has four for each rank.
pub const MAX_TOML_TOKENS: usize = 5_000_000;
/// Brackets, braces and dots outside the strings of a TOML file. Each may open a table, which takes about 1 KiB.
pub const MAX_TOML_TABLES: usize = 500_000;
/// Levels of XML elements or RSL parentheses.
pub const MAX_DEPTH: usize = 64;
/// Sites in a SimGrid platform. Each pair of them gets a link.
pub const MAX_PLATFORM_SITES: usize = 1024;
/// Routes that are followed to find a SimGrid platform's figures: enough for all pairs of 7,000 unlike hosts.
pub const MAX_ROUTING_STEPS: usize = 50_000_000;
