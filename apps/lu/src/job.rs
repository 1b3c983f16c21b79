//! What `tierlink lu` does: from the names of files to a solution in a file, in whichever scalar they need.

use std::path::PathBuf;

use tierlink::Comm;
use tierlink_matrix::{Complex, Complex32, Field, Format, MatrixFile, OpenOptions, Shape};
use tierlink_matrix::{check_writable, write_columns, write_vector};

use crate::{Error, Options, Plan, Precision, Progress, Result, Scalar, Solution, System};

/// A system to be read or generated, solved, and written. It is complex if its matrix or right-hand sides are.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    matrix: Matrix<(PathBuf, OpenOptions)>,
    right_hand_sides: Option<PathBuf>,
    output: Option<PathBuf>,
    is_complex: bool,
    precision: Precision,
    always_refine: bool,
}

#[derive(Clone, Debug)]
enum Matrix<F> {
    Random { size: usize, seed: u64 },
    File(F),
}

/// What a [`Job`] tells while it runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// How a file is read; see [`MatrixFile::notes`].
    Note(&'a str),
    /// How far the factorization has come. It begins anew if mixed precision falls back.
    Progress(Progress),
}

/// What a [`Job`] has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// That of B, and of X.
    pub shape: Shape,
    /// Whether the system is complex.
    pub is_complex: bool,
    /// See [`System::flops`].
    pub flops: f64,
    /// How the matrix was laid out.
    pub plan: Plan,
    /// The solution, in the type that holds the values of any other.
    pub solution: Solution<Complex>,
}

impl Job {
    /// The system of [`System::random`].
    pub fn random(size: usize, seed: u64) -> Self {
        Self::new(Matrix::Random { size, seed })
    }

    /// The matrix at a path or URL, with a right-hand side of ones.
    pub fn file(path: impl Into<PathBuf>, options: OpenOptions) -> Self {
        Self::new(Matrix::File((path.into(), options)))
    }

    fn new(matrix: Matrix<(PathBuf, OpenOptions)>) -> Self {
        let precision = Precision::default();
        Self {
            matrix,
            right_hand_sides: None,
            output: None,
            is_complex: false,
            precision,
            always_refine: false,
        }
    }

    /// Takes each column of this file as a right-hand side.
    pub fn right_hand_sides(self, path: impl Into<Option<PathBuf>>) -> Self {
        Self { right_hand_sides: path.into(), ..self }
    }

    /// Writes the solution to this file, in the format that its name stands for.
    pub fn output(self, path: impl Into<Option<PathBuf>>) -> Self {
        Self { output: path.into(), ..self }
    }

    /// Whether the system is complex even if no file is.
    pub fn complex(self, is_complex: bool) -> Self {
        Self { is_complex, ..self }
    }

    /// Sets the precision.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// See [`System::always_refine`].
    pub fn always_refine(self, always_refine: bool) -> Self {
        Self { always_refine, ..self }
    }

    /// Solves the system on the ranks of `comm`. The output is checked before the work, and written only after success.
    ///
    /// # Errors
    /// As [`System::solve`], and if a file cannot be read, or the output cannot be written or would replace an input.
    pub fn run(&self, comm: &Comm, options: &Options, observe: &mut dyn FnMut(Event)) -> Result<Outcome> {
        let format = self.output.as_ref().map(|path| Format::for_output(path, None, true)).transpose()?;
        let target = self.output.as_ref().zip(format);
        let mut is_complex = self.is_complex;
        let mut open = |path, options: &OpenOptions| -> Result<MatrixFile> {
            let file = options.open(comm, path)?;
            target.map(|(path, format)| file.check_output(path, format)).transpose()?;
            file.notes().iter().for_each(|note| observe(Event::Note(note)));
            is_complex |= file.field() == Field::Complex;
            Ok(file)
        };
        let matrix = match &self.matrix {
            &Matrix::Random { size, seed } => Matrix::Random { size, seed },
            Matrix::File((path, options)) => Matrix::File(open(path, options)?),
        };
        let vectors =
            self.right_hand_sides.as_ref().map(|path| open(path, &OpenOptions::new())).transpose()?;
        let opened = Opened { job: self, comm, matrix, vectors, target };
        match (is_complex, self.precision == Precision::Single) {
            (false, false) => opened.solve::<f64>(options, observe),
            (false, true) => opened.solve::<f32>(options, observe),
            (true, false) => opened.solve::<Complex>(options, observe),
            (true, true) => opened.solve::<Complex32>(options, observe),
        }
    }
}

struct Opened<'a> {
    job: &'a Job,
    comm: &'a Comm,
    matrix: Matrix<MatrixFile>,
    vectors: Option<MatrixFile>,
    target: Option<(&'a PathBuf, Format)>,
}

impl Opened<'_> {
    fn solve<T: Scalar>(self, options: &Options, observe: &mut dyn FnMut(Event)) -> Result<Outcome> {
        let Self { job, comm, matrix, vectors, target } = self;
        if let Some((path, format)) = target {
            format.check_holds::<T>(path)?;
            check_writable(comm, path)?;
        }
        let system = match matrix {
            // A seed names one real matrix and another complex one, and a file should not choose between them.
            Matrix::Random { .. } if T::IS_COMPLEX && !job.is_complex => {
                return Err(Error::invalid(
                    "complex right-hand sides need a generated matrix that is complex too",
                ));
            }
            Matrix::Random { size, seed } => System::<T>::random_as(comm, size, seed)?,
            Matrix::File(file) => System::from_file_as(file)?,
        };
        let system = vectors.iter().try_fold(system, System::with_right_hand_sides)?;
        let system =
            system.always_refine(job.always_refine).mixed_precision(job.precision == Precision::Mixed);
        let plan = system.plan(options)?;
        let solution = system.solve(&plan, |progress| observe(Event::Progress(progress)))?;

        let shape = system.shape();
        match target {
            Some((path, format)) if vectors.is_some_and(|file| file.is_vector()) => {
                write_vector(comm, shape.rows, &solution.x, path, format)?
            }
            Some((path, format)) => write_columns(comm, shape, &solution.x, path, format)?,
            None => {}
        }
        Ok(Outcome {
            shape,
            is_complex: T::IS_COMPLEX,
            flops: system.flops(),
            plan,
            solution: solution.convert(),
        })
    }
}
