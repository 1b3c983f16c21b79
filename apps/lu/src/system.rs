//! A whole job: a system that is generated, in files or in memory, solved and checked.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use tierlink::Comm;
use tierlink_matrix::{Dense, Field, MatrixFile, Random, Shape, check_memory};

use crate::original::Original;
use crate::{Error, Factorization, Factors, Plan, Progress, Result, refinement};

/// Copies of the right-hand sides that a rank may hold at once, while it refines.
const VECTOR_COPIES: u64 = 10;

/// `A X = B`, where A can be produced again whenever it is needed. So a file is not kept in memory.
///
/// ```
/// use tierlink_lu::{Machines, Options, Plan, Solution, System};
///
/// fn solve(world: &tierlink::Comm) -> tierlink_lu::Result<Solution> {
///     let system = System::random(world, 200, 1)?;
///     let plan = Plan::choose(&Machines::of(world)?, 200, &Options::new())?;
///     system.solve(&plan, |progress| eprintln!("{:.0}%", 100.0 * progress.fraction()))
/// }
/// # let solutions = tierlink::testing::World::flat(2).run(|world| solve(world).map_err(tierlink::Error::other));
/// # assert!(solutions.iter().all(Solution::passes));
/// ```
pub struct System {
    comm: Comm,
    original: Original,
    size: usize,
    right_hand_sides: Vec<f64>,
    always_refine: bool,
}

/// The solution of a [`System`]. Its error is under `1e-12` of the largest component of each vector.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Solution {
    /// One vector for each right-hand side.
    pub x: Vec<f64>,
    /// The time to factor and solve, without loading, refinement and checks.
    pub seconds: f64,
    /// See [`Factors::residual`].
    pub residual: f64,
    /// See [`Factors::condition`].
    pub condition: f64,
    /// The largest `|b - A x| / (|b| + |A| |x|)` of any row: the relative change of the entries of A and B that
    /// would make the solution exact.
    pub backward_error: f64,
    /// About how many times, at most, a relative change of those entries is magnified in the solution. A large
    /// one, unlike a large condition number, never comes from the units of rows or columns alone.
    pub sensitivity: f64,
    /// The corrections that refinement applied.
    pub refinements: usize,
}

impl Solution {
    /// HPL's threshold for the scaled residual.
    pub const RESIDUAL_LIMIT: f64 = 16.0;
    /// The sensitivity at which the rounding of the entries reaches a solution's third digit.
    pub(crate) const DOUBTFUL_SENSITIVITY: f64 = 1e-3 / f64::EPSILON;

    /// Whether the residual is under [`RESIDUAL_LIMIT`](Self::RESIDUAL_LIMIT).
    pub fn passes(&self) -> bool {
        self.residual < Self::RESIDUAL_LIMIT
    }

    /// Whether changing the entries in their 16th digit may change the solution in its third.
    pub fn is_doubtful(&self) -> bool {
        self.sensitivity > Self::DOUBTFUL_SENSITIVITY
    }
}

impl std::fmt::Debug for System {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("System").field("shape", &self.shape()).finish_non_exhaustive()
    }
}

impl System {
    /// The bytes that each rank needs for right-hand sides of this shape, besides [`Plan::bytes`].
    pub fn vector_bytes(shape: Shape) -> u64 {
        shape.area().saturating_mul(8 * VECTOR_COPIES)
    }

    /// `size` equations whose coefficients and right-hand side are uniform in ±0.5.
    ///
    /// # Errors
    /// If `size` is 0, or the matrix is larger than all nodes' memory.
    pub fn random(comm: &Comm, size: usize, seed: u64) -> Result<Self> {
        check_size(comm, size)?;
        let random = Random::new(seed);
        let right_hand_sides = (0..size).map(|row| random.entry(row, size)).collect();
        Ok(Self {
            comm: comm.clone(),
            original: Original::Random(random),
            size,
            right_hand_sides,
            always_refine: false,
        })
    }

    /// The matrix in `file`, with a right-hand side of ones.
    ///
    /// # Errors
    /// If the matrix is complex, not square, empty, or larger than all nodes' memory.
    pub fn from_file(file: MatrixFile) -> Result<Self> {
        Self::check_matrix(&file)?;
        let (comm, size) = (file.comm().clone(), file.shape().rows);
        Self::with_ones(comm, size, Original::File(file.into()))
    }

    /// A matrix in memory, in any layout, with a right-hand side of ones. It is kept beside its factors.
    ///
    /// # Errors
    /// If the matrix is not square, or empty.
    pub fn from_dense(matrix: Dense) -> Result<Self> {
        let shape = matrix.shape();
        if shape.rows != shape.cols {
            return Err(Error::invalid(format_args!("a system needs a square matrix, not a {shape} one")));
        }
        Self::with_ones(matrix.comm().clone(), shape.rows, Original::Dense(matrix.into()))
    }

    fn with_ones(comm: Comm, size: usize, original: Original) -> Result<Self> {
        check_size(&comm, size)?;
        Ok(Self { comm, original, size, right_hand_sides: vec![1.0; size], always_refine: false })
    }

    /// Takes each column of `file` as a right-hand side.
    ///
    /// # Errors
    /// If the file is malformed or complex, or does not have a row for each equation.
    pub fn with_right_hand_sides(self, file: &MatrixFile) -> Result<Self> {
        Ok(Self { right_hand_sides: Self::read_vectors(self.size, file)?, ..self })
    }

    /// Takes these right-hand sides, which must be the same on all ranks. Not collective.
    ///
    /// # Errors
    /// If they are not a whole number of vectors, or an entry is not finite.
    pub fn with_vectors(self, right_hand_sides: Vec<f64>) -> Result<Self> {
        Self::check_vectors(self.size, &right_hand_sides)?;
        Ok(Self { right_hand_sides, ..self })
    }

    /// Whether to refine the solution to the last bit, and not only until twelve digits are right.
    #[must_use]
    pub fn always_refine(self, always_refine: bool) -> Self {
        Self { always_refine, ..self }
    }

    /// The shape of B, and of X. Not collective.
    pub fn shape(&self) -> Shape {
        Shape::new(self.size, self.right_hand_sides.len() / self.size)
    }

    /// The operations that HPL counts for factoring and solving. Not collective.
    pub fn flops(&self) -> f64 {
        let (n, count) = (self.size as f64, self.shape().cols as f64);
        (2.0 / 3.0 * n - 0.5 + 2.0 * count) * n * n
    }

    /// Does [`load`](Self::load), the factorization and [`solve_with`](Self::solve_with).
    ///
    /// # Errors
    /// As those and [`Factorization::finish`].
    pub fn solve(&self, plan: &Plan, mut observe: impl FnMut(Progress)) -> Result<Solution> {
        let mut factorization = self.load(plan)?;
        observe(factorization.progress());
        self.comm.barrier()?;
        let started = Instant::now();
        factorization.advance(usize::MAX, observe)?;
        let factors = factorization.finish()?;
        let seconds = started.elapsed().as_secs_f64();
        self.solve_with(&factors).map(|solution| Solution { seconds: seconds + solution.seconds, ..solution })
    }

    /// Generates or reads the matrix in the plan's layout.
    ///
    /// # Errors
    /// If the plan is for another size or rank count, memory is short, or the file is malformed.
    pub fn load(&self, plan: &Plan) -> Result<Factorization> {
        let _region = self.comm.region("lu load");
        let layout = plan.layout().clone();
        let (shape, grid) = (layout.shape(), layout.grid());
        if shape.rows != self.size || grid.area() != self.comm.size() as u64 {
            return Err(Error::invalid(format_args!(
                "a plan for a {shape} matrix on a {grid} grid does not fit this job"
            )));
        }
        check_memory(
            &self.comm,
            plan.bytes(self.comm.rank()).saturating_add(Self::vector_bytes(self.shape())),
        )?;
        Factorization::new(self.original.load(&self.comm, layout)?, plan.pivoting())
    }

    /// Solves with the factors of this system's matrix, and refines the answer. Its time is the first solve's alone.
    ///
    /// # Errors
    /// If the matrix is singular to working precision, refinement does not converge, a number leaves the range of
    /// `f64`, the factors have another size, or the file has changed or become unreadable.
    pub fn solve_with(&self, factors: &Factors) -> Result<Solution> {
        if factors.size() != self.size {
            let (found, size) = (factors.size(), self.size);
            return Err(Error::invalid(format_args!("the factors are for {found} equations, not {size}")));
        }
        refinement::solve(factors, &self.original, &self.right_hand_sides, self.always_refine)
    }
}

/// The checks on input, for `tierlink-solve`, which makes them before it has ranks.
#[doc(hidden)]
impl System {
    pub fn check_matrix(file: &MatrixFile) -> Result<()> {
        let (name, shape) = (file.name(), file.shape());
        if file.field() == Field::Complex {
            return Err(Error::invalid(format_args!(
                "{name} holds a complex matrix; only real systems can be solved"
            )));
        }
        if shape.rows != shape.cols {
            return Err(Error::invalid(format_args!(
                "{name} holds a rectangular {shape} matrix; a system needs a square one"
            )));
        }
        Ok(())
    }

    pub fn read_vectors(size: usize, file: &MatrixFile) -> Result<Vec<f64>> {
        let (name, shape) = (file.name(), file.shape());
        // A single row can only be meant as one vector.
        if (shape.rows != size || shape.cols == 0) && shape != Shape::new(1, size) {
            return Err(Error::invalid(format_args!(
                "{name} is {shape}, but right-hand sides must be columns of {size} rows"
            )));
        }
        Ok(file.read_columns()?)
    }

    pub fn check_vectors(size: usize, vectors: &[f64]) -> Result<()> {
        crate::solve::check_vectors(size, vectors)
    }
}

/// Refuses a hopeless size before anything is allocated or planned for it.
fn check_size(comm: &Comm, size: usize) -> Result<()> {
    if size == 0 {
        return Err(Error::invalid("the system has no equations"));
    }
    let bytes = Shape::new(size, size).area().saturating_mul(8);
    let mut available =
        [tierlink_matrix::Headroom::here().alone().map_or(f64::INFINITY, |bytes| bytes as f64)];
    comm.allreduce(&mut available, tierlink::Sum)?;
    // Whether a smaller matrix fits depends on the plan, which may give ranks unequal shares.
    if bytes as f64 > available[0] {
        check_memory(comm, bytes.div_ceil(comm.size() as u64))?;
    }
    Ok(())
}
