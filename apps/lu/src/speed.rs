//! Timing the two kinds of work that a factorization consists of.

use std::time::{Duration, Instant};

use faer::Mat;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use tierlink_matrix::Random;

use crate::factor::eliminate_locally;
use crate::kernel::{Kernels, copy};

/// The samples are a millisecond or two of work, and larger than a core's own caches.
const ROWS: usize = 960;
const COLS: usize = 192;
pub(crate) const SAMPLE_WIDTH: usize = 128;
pub(crate) const PANEL_WIDTH: usize = 64;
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
        // A core that another hardware thread uses on and off has two speeds, and a long job gets their mean.
        let mean =
            |kind: usize| samples.iter().map(|sample| sample[kind]).sum::<f64>() / samples.len() as f64;
        let [product, panel] = [0, 1].map(|kind| mean(kind).max(1e-9));
        let product_flops = 2 * ROWS * COLS * SAMPLE_WIDTH;
        let panel_flops = ROWS * PANEL_WIDTH * PANEL_WIDTH;
        Reading {
            speed: Speed::new(1e-9 * product_flops as f64 / product, 1e-9 * panel_flops as f64 / panel),
            availability: (samples.len() as f64 * (product + panel) / started.elapsed().as_secs_f64())
                .min(1.0),
        }
    }

    /// The seconds of a core for one product and for one panel.
    fn sample(&mut self) -> [f64; 2] {
        let started = core_seconds();
        self.kernels.subtract_product(self.rest.as_mut(), self.left.as_ref(), self.top.as_ref());
        let multiplied = core_seconds();
        copy(self.panel.as_mut(), self.left.get(.., ..PANEL_WIDTH));
        // Without messages, elimination cannot fail.
        let _ = eliminate_locally(&mut self.kernels, self.panel.as_mut());
        [multiplied - started, core_seconds() - multiplied]
    }
}

/// The time for which this thread has had a core.
fn core_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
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
