//! Timing the two kinds of work that a factorization consists of.

use std::time::{Duration, Instant};

use faer::Mat;
use serde::{Deserialize, Serialize};
use tierlink_matrix::Random;

use crate::factor::eliminate_locally;
use crate::kernel::{Kernels, copy};

/// The samples are a millisecond or two of work: larger than a core's own caches, and shorter than the
/// time for which a scheduler leaves a thread alone.
const ROWS: usize = 960;
const COLS: usize = 192;
pub(crate) const SAMPLE_WIDTH: usize = 128;
pub(crate) const PANEL_WIDTH: usize = 64;
/// A busy second hardware thread takes at most half of a core. A sample that is slower still has lost its core for a while.
const SHARED_CORE_SLOWDOWN: f64 = 2.0;
/// The panel's speed as a part of the product's, where only the latter is known.
const USUAL_PANEL_SPEED: f64 = 0.3;

/// How fast one rank computes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Speed {
    product: f64,
    panel: f64,
}

impl Speed {
    /// The GFLOP/s assumed of a core that is neither measured nor stated. A plan depends only on its ratio to the links' speed.
    pub const NOMINAL_GFLOPS: f64 = 50.0;

    /// A rank that multiplies matrices at `product` GFLOP/s, and factors a tall panel at `panel`.
    pub fn new(product: f64, panel: f64) -> Self {
        Self { product, panel }
    }

    /// A rank of which only the GFLOP/s of its matrix product is known.
    pub fn from_gflops(product: f64) -> Self {
        Self::new(product, USUAL_PANEL_SPEED * product)
    }

    /// The GFLOP/s of the matrix product, which is most of the work.
    pub fn product(self) -> f64 {
        self.product
    }

    /// The GFLOP/s of factoring a panel, which depends more on memory.
    pub fn panel(self) -> f64 {
        self.panel
    }

    /// The same rank, `factor` times as fast.
    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        Self::new(self.product * factor, self.panel * factor)
    }

    pub(crate) fn is_valid(self) -> bool {
        [self.product, self.panel].iter().all(|&gflops| gflops > 0.0 && gflops.is_finite())
    }
}

/// Measures the calling thread with the solver's own kernels. It holds 4 MiB, and nothing here communicates.
pub struct Speedometer {
    kernels: Kernels,
    left: Mat<f64>,
    top: Mat<f64>,
    rest: Mat<f64>,
    panel: Mat<f64>,
}

/// What a [`Speedometer`] found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    /// The speed while the thread had a core.
    pub speed: Speed,
    /// The part of the time for which it had one, from 0 to 1.
    pub availability: f64,
}

impl Speedometer {
    /// Allocates and warms up, which takes a few milliseconds.
    pub fn new() -> Self {
        let random = Random::new(1);
        let mut speedometer = Self {
            kernels: Kernels::new(1),
            left: Mat::from_fn(ROWS, SAMPLE_WIDTH, |row, col| random.entry(row, col)),
            top: Mat::full(SAMPLE_WIDTH, COLS, 0.5),
            rest: Mat::zeros(ROWS, COLS),
            panel: Mat::zeros(ROWS, PANEL_WIDTH),
        };
        speedometer.sample();
        speedometer
    }

    /// Computes for `duration`, or for one sample if that takes longer.
    pub fn measure(&mut self, duration: Duration) -> Reading {
        let started = Instant::now();
        let mut samples = vec![self.sample()];
        while started.elapsed() < duration {
            samples.push(self.sample());
        }
        let [product, panel] =
            [0, 1].map(|kind| mean_with_core(samples.iter().map(|sample| sample[kind]).collect()));
        let product_flops = 2 * ROWS * COLS * SAMPLE_WIDTH;
        let panel_flops = ROWS * PANEL_WIDTH * PANEL_WIDTH;
        Reading {
            speed: Speed::new(1e-9 * product_flops as f64 / product, 1e-9 * panel_flops as f64 / panel),
            availability: (samples.len() as f64 * (product + panel) / started.elapsed().as_secs_f64())
                .min(1.0),
        }
    }

    /// The seconds for one product and for one panel.
    fn sample(&mut self) -> [f64; 2] {
        let started = Instant::now();
        self.kernels.subtract_product(self.rest.as_mut(), self.left.as_ref(), self.top.as_ref());
        let product = started.elapsed();
        copy(self.panel.as_mut(), self.left.get(.., ..PANEL_WIDTH));
        // Without messages, elimination cannot fail.
        let _ = eliminate_locally(&mut self.kernels, self.panel.as_mut());
        [product, started.elapsed() - product].map(|time| time.as_secs_f64())
    }
}

/// The mean of those `times` during which the thread kept its core.
///
/// A core that another hardware thread uses on and off has two speeds. A long job gets their mean, where any quantile would
/// give one or the other.
fn mean_with_core(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    // Samples that lost the core are the slow ones, so a low quantile is one that kept it.
    let longest = SHARED_CORE_SLOWDOWN * times[times.len() / 3];
    times.retain(|&time| time <= longest);
    (times.iter().sum::<f64>() / times.len() as f64).max(1e-9)
}

impl Default for Speedometer {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Speedometer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Speedometer").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::mean_with_core;

    #[test]
    fn a_shared_core_counts_as_slower_and_a_lost_one_does_not() {
        assert_eq!(mean_with_core(vec![1.0, 1.75, 1.0, 1.75]), 1.375);
        assert_eq!(mean_with_core(vec![1.0, 5.0, 1.0, 76.0, 1.0]), 1.0);
    }
}
