//! One core's speed in the solver's update, with its own kernel and with faer's product.

use std::time::Instant;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use tierlink_lu::Kernels;

/// What one of two ranks updates a quarter of the way through 8,000 equations.
const ROWS: usize = 6000;
const COLS: usize = 3000;

fn gflops(width: usize, mut update: impl FnMut()) -> f64 {
    let seconds = (0..5).map(|_| {
        let started = Instant::now();
        update();
        started.elapsed().as_secs_f64()
    });
    2e-9 * (ROWS * COLS * width) as f64 / seconds.fold(f64::MAX, f64::min)
}

fn main() {
    let (mut c, mut kernels) = (Mat::zeros(ROWS, COLS), Kernels::default());
    println!("block  own GFLOP/s  faer GFLOP/s");
    for width in [64, 128, 192, 256] {
        let (l, u) = (Mat::full(ROWS, width, 0.5), Mat::full(width, COLS, 0.25));
        let own = gflops(width, || kernels.subtract_product(c.as_mut(), l.as_ref(), u.as_ref()));
        let faer = gflops(width, || matmul(c.as_mut(), Accum::Add, l.as_ref(), u.as_ref(), -1.0, Par::Seq));
        println!("{width:5}{own:13.1}{faer:14.1}");
    }
}
