//! A leader's bundling of requests for tasks.

/// Keeps at most one request open with the supplier, and bundles those that come meanwhile into the next.
/// So the busier the supplier is, the fewer messages it gets.
#[derive(Default)]
pub(super) struct Relay {
    /// Ranks and counts in the open request.
    forwarded: Vec<(usize, usize)>,
    waiting: Vec<(usize, usize)>,
}

impl Relay {
    pub(super) fn request(&mut self, rank: usize, count: usize) {
        self.waiting.push((rank, count));
    }

    /// The number of tasks to ask the supplier for now, if any.
    pub(super) fn forward(&mut self) -> Option<usize> {
        (self.forwarded.is_empty() && !self.waiting.is_empty()).then(|| {
            std::mem::swap(&mut self.forwarded, &mut self.waiting);
            self.forwarded.iter().map(|(_, count)| count).sum()
        })
    }

    /// Distributes the supplier's answer round-robin, so that a short one is spread evenly.
    pub(super) fn distribute(&mut self, tasks: Vec<usize>) -> Vec<(usize, Vec<usize>)> {
        let requests = std::mem::take(&mut self.forwarded);
        let mut shares: Vec<_> = requests.iter().map(|&(rank, _)| (rank, Vec::new())).collect();
        let mut turns: std::collections::VecDeque<usize> = (0..requests.len()).collect();
        for task in tasks {
            let Some(turn) = turns.pop_front() else { break };
            shares[turn].1.push(task);
            if shares[turn].1.len() < requests[turn].1 {
                turns.push_back(turn);
            }
        }
        shares
    }
}
