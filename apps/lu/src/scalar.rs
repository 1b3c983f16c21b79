//! The types of entries that can be factored, and the one place where the algorithms are compiled for each.
//!
//! Generic code is otherwise compiled in the crate that calls it, with that crate's optimization. A program would then
//! take long to build, and its debug build would factor a hundred times slower.

use tierlink_matrix::{Complex, Complex32, Dense};

use crate::factor::pipeline;
use crate::number::Number;
use crate::scaling::Scaled;
use crate::{Factorization, Factors, Plan, Progress, Result, Solution, System};

/// `f32`, `f64`, [`Complex32`] or [`Complex`].
pub trait Scalar: tierlink_matrix::Scalar + Compiled {}

impl<T: Compiled> Scalar for T {}

/// The functions that do the work. It is no part of the API.
pub trait Compiled: Number {
    /// The type of the same kind in single precision.
    type Single: Compiled<Double = Self::Double>;

    fn scale(matrix: Dense<Self>) -> Result<Scaled<Self>>;
    fn eliminate(state: &mut Factorization<Self>, is_last: IsLast, observe: Observer) -> Result<()>;
    fn substitute(factors: &Factors<Self>, vectors: &mut [Self]) -> Result<()>;
    fn substitute_transposed(factors: &Factors<Self>, vectors: &mut [Self]) -> Result<()>;
    fn load(system: &System<Self>, plan: &Plan) -> Result<Factorization<Self>>;
    fn solve(system: &System<Self>, plan: &Plan, observe: Observer) -> Result<Solution<Self>>;
    fn solve_with(system: &System<Self>, factors: &Factors<Self>) -> Result<Solution<Self>>;
}

type IsLast<'a> = &'a mut dyn FnMut(Progress) -> Result<bool>;
pub(crate) type Observer<'a> = &'a mut dyn FnMut(Progress);

macro_rules! compile {
    ($($scalar:ty => $single:ty),+) => {$(
        impl Compiled for $scalar {
            type Single = $single;

            #[inline(never)]
            fn scale(matrix: Dense<Self>) -> Result<Scaled<Self>> {
                Scaled::new(matrix)
            }

            #[inline(never)]
            fn eliminate(state: &mut Factorization<Self>, is_last: IsLast, observe: Observer) -> Result<()> {
                pipeline::run(state, is_last, observe)
            }

            #[inline(never)]
            fn substitute(factors: &Factors<Self>, vectors: &mut [Self]) -> Result<()> {
                factors.forward_and_back(vectors)
            }

            #[inline(never)]
            fn substitute_transposed(factors: &Factors<Self>, vectors: &mut [Self]) -> Result<()> {
                factors.forward_and_back_transposed(vectors)
            }

            #[inline(never)]
            fn load(system: &System<Self>, plan: &Plan) -> Result<Factorization<Self>> {
                system.start(system.scaled(plan)?, plan)
            }

            #[inline(never)]
            fn solve(system: &System<Self>, plan: &Plan, observe: Observer) -> Result<Solution<Self>> {
                system.factor_and_solve(plan, observe)
            }

            #[inline(never)]
            fn solve_with(system: &System<Self>, factors: &Factors<Self>) -> Result<Solution<Self>> {
                system.refine(factors)
            }
        }
    )+};
}

compile!(f32 => f32, f64 => f32, Complex32 => Complex32, Complex => Complex32);
