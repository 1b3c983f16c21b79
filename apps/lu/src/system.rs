//! A whole job: a system that is generated, in files or in memory, solved and checked.

use std::time::Instant;

use tierlink::Comm;
use tierlink_matrix::{Dense, Field, MatrixFile, Shape, check_memory};

use crate::number::{Number, converted};
use crate::original::{Generator, Original};
use crate::plan::Entries;
use crate::refinement::Refiner;
use crate::scalar::Observer;
use crate::scaling::Scaled;
use crate::solve::check_vectors;
use crate::{Error, Factorization, Factors, Machines, Options, Plan, Precision, Progress, Result, Scalar};
use crate::{Shortcoming, Solution, residuals};

/// Copies of the right-hand sides that a rank may hold at once, while it refines.
const VECTOR_COPIES: u64 = 12;

/// `A X = B`, where A can be produced again whenever it is needed. So a file is not kept in memory.
///
/// ```
/// use tierlink_lu::{Options, Solution, System};
///
/// fn solve(world: &tierlink::Comm) -> tierlink_lu::Result<Solution> {
///     let system = System::random(world, 200, 1)?;
///     let plan = system.plan(&Options::new())?;
///     system.solve(&plan, |progress| eprintln!("{:.0}%", 100.0 * progress.fraction()))
/// }
/// # let solutions = tierlink::testing::World::flat(2).run(|world| solve(world).map_err(tierlink::Error::other));
/// # assert!(solutions.iter().all(Solution::passes));
/// ```
pub struct System<T: Scalar = f64> {
    comm: Comm,
    original: Original<T>,
    size: usize,
    right_hand_sides: Vec<T::Double>,
    is_mixed: bool,
    always_refine: bool,
}

impl<T: Scalar> std::fmt::Debug for System<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("System").field("shape", &self.shape()).finish_non_exhaustive()
    }
}

impl System {
    /// The bytes that each rank needs for real right-hand sides of this shape, besides [`Plan::bytes`].
    pub fn vector_bytes(shape: Shape) -> u64 {
        shape.area().saturating_mul(8 * VECTOR_COPIES)
    }

    /// `size` equations whose coefficients and right-hand side are uniform in ±0.5.
    ///
    /// # Errors
    /// If `size` is 0, or the matrix is larger than all nodes' memory.
    pub fn random(comm: &Comm, size: usize, seed: u64) -> Result<Self> {
        Self::random_as(comm, size, seed)
    }

    /// The matrix in `file`, with a right-hand side of ones.
    ///
    /// # Errors
    /// If the matrix is complex, not square, empty, or larger than all nodes' memory.
    pub fn from_file(file: MatrixFile) -> Result<Self> {
        Self::from_file_as(file)
    }
}

impl<T: Scalar> System<T> {
    /// [`System::random`] for any scalar. In single precision it is the same system as in double.
    ///
    /// # Errors
    /// As there.
    pub fn random_as(comm: &Comm, size: usize, seed: u64) -> Result<Self> {
        let random = Generator::new(seed);
        let system = Self::with_ones(comm.clone(), size, Original::Random(random))?;
        Ok(Self { right_hand_sides: (0..size).map(|row| random.entry(row, size)).collect(), ..system })
    }

    /// [`System::from_file`] for any scalar. In single precision the solution is still refined against the file's own
    /// values.
    ///
    /// # Errors
    /// As there, except that a complex `T` takes any file.
    pub fn from_file_as(file: MatrixFile) -> Result<Self> {
        check_matrix::<T>(&file)?;
        let (comm, size) = (file.comm().clone(), file.shape().rows);
        Self::with_ones(comm, size, Original::File(file.into()))
    }

    /// A matrix in memory, in any layout, with a right-hand side of ones. It is kept beside its factors.
    ///
    /// # Errors
    /// If the matrix is not square, or empty.
    pub fn from_dense(matrix: Dense<T>) -> Result<Self> {
        let shape = matrix.shape();
        if shape.rows != shape.cols {
            return Err(Error::invalid(format_args!("a system needs a square matrix, not a {shape} one")));
        }
        Self::with_ones(matrix.comm().clone(), shape.rows, Original::Dense(matrix.into()))
    }

    fn with_ones(comm: Comm, size: usize, original: Original<T>) -> Result<Self> {
        check_size::<T>(&comm, size)?;
        let right_hand_sides = vec![Number::real(1.0); size];
        Ok(Self { comm, original, size, right_hand_sides, is_mixed: false, always_refine: false })
    }

    /// Takes each column of `file` as a right-hand side.
    ///
    /// # Errors
    /// If the file is malformed, is complex and `T` is not, or does not have a row for each equation.
    pub fn with_right_hand_sides(self, file: &MatrixFile) -> Result<Self> {
        Ok(Self { right_hand_sides: read_vectors(self.size, file)?, ..self })
    }

    /// Takes these right-hand sides, which must be the same on all ranks. Not collective.
    ///
    /// # Errors
    /// If they are not a whole number of vectors, or an entry is not finite.
    pub fn with_vectors(self, right_hand_sides: Vec<T>) -> Result<Self> {
        check_vectors(self.size, &right_hand_sides)?;
        Ok(Self { right_hand_sides: converted(&right_hand_sides), ..self })
    }

    /// Whether to refine the solution to the last bit, and not only until twelve digits are right, or six.
    #[must_use]
    pub fn always_refine(self, always_refine: bool) -> Self {
        Self { always_refine, ..self }
    }

    /// Whether [`solve`](Self::solve) factors in single precision, and refines to the same accuracy as without. That
    /// takes little over half the time, and half as much memory again. Where it does not succeed, the matrix is factored
    /// once more in double precision, and [`Solution::fallback`] says why. A system in single precision ignores it.
    #[must_use]
    pub fn mixed_precision(self, is_mixed: bool) -> Self {
        Self { is_mixed: is_mixed && !T::IS_SINGLE, ..self }
    }

    /// The shape of B, and of X. Not collective.
    pub fn shape(&self) -> Shape {
        Shape::new(self.size, self.right_hand_sides.len() / self.size)
    }

    /// The operations that HPL counts for factoring and solving. A complex one counts as four. Not collective.
    pub fn flops(&self) -> f64 {
        let (n, count) = (self.size as f64, self.shape().cols as f64);
        (2.0 / 3.0 * n - 0.5 + 2.0 * count) * n * n * (T::PARTS * T::PARTS) as f64
    }

    /// The best plan for this system on its ranks, as [`Plan::choose`] finds it for the scalar and the precision.
    ///
    /// # Errors
    /// As that and [`Machines::of`].
    pub fn plan(&self, options: &Options) -> Result<Plan> {
        let machines = Machines::of(&self.comm)?;
        let choose = |entries| Plan::choose(&machines, self.size, &options.clone().entries(entries));
        let mixed = self.is_mixed.then(|| choose(Entries::mixed::<T>())).transpose()?;
        mixed.filter(|plan| plan.shortfall() == 0).map_or_else(|| choose(Entries::of::<T>()), Ok)
    }

    /// Does [`load`](Self::load), the factorization and [`solve_with`](Self::solve_with), or their like in
    /// [mixed precision](Self::mixed_precision).
    ///
    /// # Errors
    /// As those and [`Factorization::finish`].
    pub fn solve(&self, plan: &Plan, mut observe: impl FnMut(Progress)) -> Result<Solution<T>> {
        T::solve(self, plan, &mut observe)
    }

    /// Generates or reads the matrix in the plan's layout.
    ///
    /// # Errors
    /// If the plan is for another size or rank count, memory is short, or the file is malformed.
    pub fn load(&self, plan: &Plan) -> Result<Factorization<T>> {
        T::load(self, plan)
    }

    /// Solves with the factors of this system's matrix, and refines the answer. Its time leaves the factorization out.
    ///
    /// # Errors
    /// If the matrix is singular to working precision, refinement does not converge, a number leaves the range of
    /// `T`, the factors have another size, or the file has changed or become unreadable.
    pub fn solve_with(&self, factors: &Factors<T>) -> Result<Solution<T>> {
        if factors.size() != self.size {
            let (found, size) = (factors.size(), self.size);
            return Err(Error::invalid(format_args!("the factors are for {found} equations, not {size}")));
        }
        T::solve_with(self, factors)
    }

    pub(crate) fn scaled(&self, plan: &Plan) -> Result<Scaled<T>> {
        let _region = self.comm.region("lu load");
        let layout = plan.layout().clone();
        let (shape, grid) = (layout.shape(), layout.grid());
        if shape.rows != self.size || grid.area() != self.comm.size() as u64 {
            return Err(Error::invalid(format_args!(
                "a plan for a {shape} matrix on a {grid} grid does not fit this job"
            )));
        }
        self.check_memory(plan, Entries::of::<T>())?;
        T::scale(self.original.load(&self.comm, layout)?)
    }

    fn check_memory(&self, plan: &Plan, entries: Entries) -> tierlink_matrix::Result<()> {
        let vectors = System::vector_bytes(self.shape()).saturating_mul(T::PARTS as u64);
        check_memory(&self.comm, plan.bytes_for(self.comm.rank(), entries).saturating_add(vectors))
    }

    pub(crate) fn start<F: Scalar>(&self, matrix: Scaled<F>, plan: &Plan) -> Result<Factorization<F>> {
        let factorization = Factorization::resume(matrix, plan.pivoting(), &[])?;
        if plan.threads() > 1 { factorization.with_threads(plan.threads()) } else { Ok(factorization) }
    }

    /// The factors, and the seconds that they took.
    fn factor<F: Scalar>(
        &self,
        matrix: Scaled<F>,
        plan: &Plan,
        observe: Observer,
    ) -> Result<(Factors<F>, f64)> {
        let mut factorization = self.start(matrix, plan)?;
        observe(factorization.progress());
        self.comm.barrier()?;
        let started = Instant::now();
        factorization.advance(usize::MAX, observe)?;
        Ok((factorization.finish()?, started.elapsed().as_secs_f64()))
    }

    pub(crate) fn factor_and_solve(&self, plan: &Plan, observe: Observer) -> Result<Solution<T>> {
        let mut fallback = match self.is_mixed.then(|| self.check_memory(plan, Entries::mixed::<T>())) {
            Some(Err(tierlink_matrix::Error::Memory { .. })) => Some(Shortcoming::Memory),
            outcome => outcome.transpose().map(|_| None)?,
        };
        let (matrix, mut wasted) = (self.scaled(plan)?, 0.0);
        if self.is_mixed && fallback.is_none() {
            let attempt = self.rounded(&matrix).and_then(|copy| {
                let started = Instant::now();
                self.solve_mixed(&matrix.matrix, copy, plan, observe)
                    .inspect_err(|_| wasted = started.elapsed().as_secs_f64())
            });
            match attempt {
                Ok(solution) => return Ok(solution),
                Err(error) => fallback = Some(error.shortcoming().ok_or(error)?),
            }
        }
        let (factors, seconds) = self.factor(matrix, plan, observe).map_err(blame_precision::<T>)?;
        let solution = T::solve_with(self, &factors)?;
        Ok(Solution { seconds: wasted + seconds + solution.seconds, fallback, ..solution })
    }

    /// A copy in single precision. Scaling has brought the entries that matter within the range of that.
    fn rounded(&self, Scaled { matrix, norms, scaling }: &Scaled<T>) -> Result<Scaled<T::Single>> {
        let _region = self.comm.region("lu load");
        match matrix.convert() {
            Err(tierlink_matrix::Error::Memory { .. }) => Err(Error::SinglePrecision(Shortcoming::Memory)),
            copy => Ok(Scaled { matrix: copy?, norms: *norms, scaling: scaling.clone() }),
        }
    }

    fn solve_mixed(
        &self,
        matrix: &Dense<T>,
        copy: Scaled<T::Single>,
        plan: &Plan,
        observe: Observer,
    ) -> Result<Solution<T>> {
        let (factors, seconds) = self.factor(copy, plan, observe)?;
        let residuals_of = &|b: &[_], y: &[_]| residuals::of_scaled(matrix, b, y);
        let refiner = Refiner {
            factors: &factors,
            residuals_of,
            precision: Precision::Mixed,
            thorough: self.always_refine,
        };
        let solution = refiner.solve(&self.right_hand_sides)?;
        // Estimates from these factors are too coarse to warn by.
        if solution.is_doubtful() {
            return Err(Error::SinglePrecision(Shortcoming::Conditioning));
        }
        Ok(Solution { seconds: seconds + solution.seconds, ..solution.convert() })
    }

    pub(crate) fn refine(&self, factors: &Factors<T>) -> Result<Solution<T>> {
        let residuals_of = &|b: &[_], y: &[_]| self.original.residuals(&self.comm, &factors.scaling, b, y);
        let precision = if T::IS_SINGLE { Precision::Single } else { Precision::Double };
        let refiner = Refiner { factors, residuals_of, precision, thorough: self.always_refine };
        refiner.solve(&self.right_hand_sides).map(Solution::convert).map_err(blame_precision::<T>)
    }
}

/// A matrix that is singular once it is rounded to single precision need not be singular.
fn blame_precision<T: Number>(error: Error) -> Error {
    error.shortcoming().filter(|_| T::IS_SINGLE).map_or(error, Error::SinglePrecision)
}

/// The checks on input, for `tierlink-solve`, which makes them before it has ranks.
#[doc(hidden)]
impl System {
    pub fn check_matrix(file: &MatrixFile) -> Result<()> {
        check_matrix::<f64>(file)
    }

    pub fn read_vectors(size: usize, file: &MatrixFile) -> Result<Vec<f64>> {
        read_vectors(size, file)
    }

    pub fn check_vectors(size: usize, vectors: &[f64]) -> Result<()> {
        check_vectors(size, vectors)
    }
}

fn check_matrix<T: Number>(file: &MatrixFile) -> Result<()> {
    let (name, shape) = (file.name(), file.shape());
    if file.field() == Field::Complex && !T::IS_COMPLEX {
        return Err(Error::invalid(format_args!(
            "{name} holds a complex matrix, but a real one is needed; `tierlink lu` solves complex systems"
        )));
    }
    if shape.rows != shape.cols {
        return Err(Error::invalid(format_args!(
            "{name} holds a rectangular {shape} matrix; a system needs a square one"
        )));
    }
    Ok(())
}

fn read_vectors<T: Number>(size: usize, file: &MatrixFile) -> Result<Vec<T>> {
    let (name, shape) = (file.name(), file.shape());
    if shape.rows == size && shape.cols > 0 {
        file.check_columns()?;
    } else if shape != Shape::new(1, size) {
        // A single row can only be meant as one vector.
        return Err(Error::invalid(format_args!(
            "{name} is {shape}, but right-hand sides must be columns of {size} rows"
        )));
    }
    Ok(file.read_columns_as()?)
}

/// Refuses a hopeless size before anything is allocated or planned for it.
fn check_size<T>(comm: &Comm, size: usize) -> Result<()> {
    if size == 0 {
        return Err(Error::invalid("the system has no equations"));
    }
    let bytes = Shape::new(size, size).area().saturating_mul(size_of::<T>() as u64);
    let mut available =
        [tierlink_matrix::Headroom::here().alone().map_or(f64::INFINITY, |bytes| bytes as f64)];
    comm.allreduce(&mut available, tierlink::Sum)?;
    // Whether a smaller matrix fits depends on the plan, which may give ranks unequal shares.
    if bytes as f64 > available[0] {
        check_memory(comm, bytes.div_ceil(comm.size() as u64))?;
    }
    Ok(())
}
