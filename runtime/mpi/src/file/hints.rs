//! The standard's hints for collective buffering.

use crate::info::Info;

/// A multiple of the stripes and transfer sizes that NFS and parallel file systems have by default, and small enough to
/// stay in a processor's cache between its gathering and its writing.
const BUFFER_SIZE: usize = 4 << 20;
const MOST_BUFFER_SIZE: usize = 1 << 30;

#[derive(Debug, Clone, Copy)]
pub(super) struct Hints {
    /// The length and the alignment of what an aggregator writes at once.
    pub buffer_size: usize,
    /// The greatest number of aggregators.
    pub nodes: usize,
    pub is_buffered: bool,
}

impl Hints {
    pub fn new(nodes: usize) -> Self {
        Self { buffer_size: BUFFER_SIZE, nodes, is_buffered: true }
    }

    /// A value that makes no sense is ignored, as the standard allows of any hint.
    pub fn with(self, info: &Info) -> Self {
        let number = |key| info.get(key)?.trim().parse::<usize>().ok().filter(|&number| number > 0);
        Self {
            buffer_size: number("cb_buffer_size").unwrap_or(self.buffer_size).min(MOST_BUFFER_SIZE),
            nodes: number("cb_nodes").unwrap_or(self.nodes),
            is_buffered: info.flag("collective_buffering").unwrap_or(self.is_buffered),
        }
    }

    pub fn to_info(self) -> Info {
        let mut info = Info::default();
        info.set("cb_buffer_size", self.buffer_size.to_string());
        info.set("cb_nodes", self.nodes.to_string());
        info.set("collective_buffering", self.is_buffered.to_string());
        info
    }

    pub fn to_words(self) -> [usize; 3] {
        [self.buffer_size, self.nodes, self.is_buffered.into()]
    }

    pub fn from_words([buffer_size, nodes, is_buffered]: [usize; 3]) -> Self {
        Self { buffer_size, nodes, is_buffered: is_buffered != 0 }
    }
}
