//! Judging a node by the speed of its ranks' real work.

use crate::survey::UNLOADED;

/// A node that gives less than this part of its speed is clearly slowed.
const SLOWED: f64 = 0.5;
/// The real work and the sample use one kernel, so on an unloaded node the work has at least this part of the sample's speed.
const LEAST_EFFICIENCY: f64 = 2.0 / 3.0;

/// The speed in successive stretches of work: of a rank in GFLOP/s, or of a node as a part of its hardware's speed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    pub latest: f64,
    /// 0 until there is a second stretch.
    pub previous: f64,
    pub best: f64,
}

impl Pace {
    pub fn record(&mut self, speed: f64) {
        self.previous = std::mem::replace(&mut self.latest, speed);
        self.best = self.best.max(speed);
    }

    /// A node's pace, from those of its ranks and the GFLOP/s that its `hardware` gives each.
    pub fn of_node(ranks: &[Self], hardware: f64) -> Option<Self> {
        let mean =
            |speed: fn(&Self) -> f64| ranks.iter().map(speed).sum::<f64>() / ranks.len() as f64 / hardware;
        (!ranks.is_empty()).then(|| Self {
            latest: mean(|pace| pace.latest),
            previous: mean(|pace| pace.previous),
            best: mean(|pace| pace.best),
        })
    }

    /// The part of its speed that a node gives, if the work alone shows a lasting slowdown. `best` is the best pace of any node.
    ///
    /// One slow stretch may be a passing stall, so the one before it must have been slow too, at least in part.
    pub fn lasting_slowdown(self, best: f64) -> Option<f64> {
        let unloaded = best.clamp(LEAST_EFFICIENCY, 1.0);
        let is_lasting = self.previous > 0.0 && self.previous < UNLOADED * unloaded;
        (is_lasting && self.latest < SLOWED * unloaded).then(|| self.latest / unloaded)
    }

    /// The part of its speed that a node gives, if a short `sample` found that part.
    ///
    /// The work counts for more, so it bounds the sample. It is never more efficient than the sample's product, which gives
    /// the lower bound. At best it is as efficient as the `best` pace of any node, which gives the upper one.
    pub fn correct(self, sample: f64, best: f64) -> f64 {
        let recent = self.latest.max(self.previous);
        sample.max(recent).min(recent / best.min(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::Pace;

    fn after(speeds: &[f64]) -> Pace {
        let mut pace = Pace::default();
        speeds.iter().for_each(|&speed| pace.record(speed));
        pace
    }

    #[test]
    fn the_real_work_outweighs_a_lucky_or_unlucky_sample() {
        assert_eq!(after(&[0.2, 0.2]).correct(1.0, 0.8), 0.25);
        assert_eq!(after(&[0.2]).correct(0.01, 0.8), 0.2);
        // A node that was slow from the start has only the sample to show how slow.
        assert_eq!(after(&[0.2]).correct(0.25, 0.2), 0.25);
        assert_eq!(after(&[0.5]).correct(0.9, 0.5), 0.9);
    }

    #[test]
    fn a_lasting_slowdown_is_told_from_a_stall() {
        let slowdown = |speeds| after(speeds).lasting_slowdown(after(speeds).best);
        assert_eq!(slowdown(&[0.8, 0.5, 0.2]), Some(0.25));
        assert!(slowdown(&[0.2, 0.2]).is_some_and(|part| part < 0.31));
        for speeds in [&[0.8, 0.8, 0.1][..], &[0.8, 0.1, 0.8], &[0.1], &[0.8, 0.5, 0.5], &[0.4, 0.4]] {
            assert_eq!(slowdown(speeds), None, "{speeds:?}");
        }
    }
}
