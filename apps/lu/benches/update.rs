//! One core's speed in the solver's update, with its own kernel and with faer's product, and the ratios that the
//! planner's model takes from it. `TIERLINK_LU_NO_AVX512=1` times the AVX2 kernel.

use std::time::Instant;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use tierlink_lu::{Complex, Complex32, Kernels, Scalar};

/// What one of two ranks updates a quarter of the way through 8,000 equations.
const ROWS: usize = 6000;
const COLS: usize = 3000;

/// The least of three runs.
fn seconds(mut work: impl FnMut()) -> f64 {
    let runs = (0..3).map(|_| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64()
    });
    runs.fold(f64::MAX, f64::min)
}

fn full<T: Scalar>(rows: usize, cols: usize) -> Mat<T> {
    Mat::full(rows, cols, T::from_parts(1e-3, 1e-3))
}

fn compare<T: Scalar>(name: &str, widths: &[usize]) {
    let (mut c, mut kernels) = (full::<T>(ROWS, COLS), Kernels::new(1));
    for &width in widths {
        let (l, u, minus_one) = (full(ROWS, width), full(width, COLS), T::from_parts(-1.0, 0.0));
        let own = seconds(|| kernels.subtract_product(c.as_mut(), l.as_ref(), u.as_ref()));
        let faer = seconds(|| matmul(c.as_mut(), Accum::Add, l.as_ref(), u.as_ref(), minus_one, Par::Seq));
        let gflop = if T::IS_COMPLEX { 8e-9 } else { 2e-9 } * (ROWS * COLS * width) as f64;
        println!("{name:12}{width:5}{:13.1}{:14.1}", gflop / own, gflop / faer);
    }
}

fn model_ratios() {
    const WIDTH: usize = 256;
    let (mut c, mut kernels) = (full::<f64>(ROWS, COLS), Kernels::new(1));
    let mut update = |width: usize, cols: usize| {
        let (l, u) = (full(ROWS, width), full(width, cols));
        seconds(|| kernels.subtract_product(c.subcols_mut(0, cols), l.as_ref(), u.as_ref()))
    };
    // A time that is proportional to `x + offset` gives the offset by two values of x.
    let offset = |(x, time): (usize, f64), (other_x, other_time): (usize, f64)| {
        (other_x - x) as f64 * time / (other_time - time) - x as f64
    };
    let whole = update(WIDTH, COLS);
    let operation = whole / (2 * ROWS * COLS * WIDTH) as f64;
    println!("HALF_SPEED_WIDTH       {:.1}", offset((64, update(64, COLS)), (WIDTH, whole)));
    println!("PACKING_COLS           {:.1}", offset((48, update(WIDTH, 48)), (COLS, whole)));
    // These two products are what a panel of this width adds to four panels of a quarter of it.
    let thin = update(WIDTH / 2, WIDTH / 2) + 2.0 * update(WIDTH / 4, WIDTH / 4);
    println!("THIN_PRODUCT_SLOWDOWN  {:.2}", thin / (0.75 * (ROWS * WIDTH * WIDTH) as f64 * operation));

    let (lu, swaps) = (full(WIDTH, WIDTH), Vec::from_iter((0..WIDTH).map(|i| i + i * i * 7919 % (ROWS - i))));
    let top = seconds(|| kernels.swap_and_solve_lower(lu.as_ref(), c.as_mut(), 0, &swaps));
    println!("TOP_ENTRY_OPERATIONS   {:.0}", top / ((WIDTH * COLS) as f64 * operation) - WIDTH as f64);
}

fn main() {
    println!("scalar      block  own GFLOP/s  faer GFLOP/s");
    compare::<f64>("f64", &[64, 128, 192, 256]);
    compare::<f32>("f32", &[256]);
    compare::<Complex>("complex f64", &[128]);
    compare::<Complex32>("complex f32", &[128]);
    model_ratios();
}
