//! Addresses that stand for something else, such as `MPI_IN_PLACE`.
//!
//! In C they are small numbers, or the values of variables that the library exports. In Fortran they are the addresses
//! of variables in common blocks, which have MPICH's names and layouts.

use std::ffi::CStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use super::Form;
use super::constants::{MPI_BUFFER_AUTOMATIC, MPI_F_STATUS_SIZE, MPI_IN_PLACE, MPI_STATUS_IGNORE};

pub(super) struct Sentinels {
    pub bottom: usize,
    pub in_place: usize,
    pub automatic: usize,
    pub status_ignore: usize,
    pub statuses_ignore: usize,
    pub unweighted: usize,
    pub weights_empty: usize,
    /// `MPI_CONVERSION_FN_NULL`
    pub no_conversion: usize,
}

// MPICH's interface leaves these two values to the library, so they are those of the standard interface.
const UNWEIGHTED: usize = 10;
const WEIGHTS_EMPTY: usize = 11;

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: usize = UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: usize = WEIGHTS_EMPTY;

const STATUS_INTEGERS: usize = MPI_F_STATUS_SIZE.mpich as usize;

macro_rules! common_blocks {
    ($($(#[$doc:meta])* $name:ident: $integers:expr;)*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        #[allow(non_upper_case_globals)]
        static $name: CommonBlock<{ $integers }> = CommonBlock([const { AtomicI32::new(0) }; $integers]);
    )*};
}

/// The linker warns unless it is aligned as gfortran's are.
#[repr(C, align(32))]
struct CommonBlock<const INTEGERS: usize>([AtomicI32; INTEGERS]);

common_blocks! {
    /// `MPI_BOTTOM`, `MPI_IN_PLACE` and `MPI_STATUS_IGNORE`.
    mpipriv1_: 2 + STATUS_INTEGERS;
    /// `MPI_STATUSES_IGNORE` and `MPI_ERRCODES_IGNORE`.
    mpipriv2_: STATUS_INTEGERS + 1;
    /// `MPI_UNWEIGHTED`
    mpifcmb5_: 1;
    /// `MPI_WEIGHTS_EMPTY`
    mpifcmb9_: 1;
    /// `MPI_BUFFER_AUTOMATIC`
    mpifcmba_: 1;
}

/// Defines variables by which C recognizes one of Fortran's sentinels.
macro_rules! fortran_addresses {
    ($($($name:ident)* = $integer:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        static $name: AtomicPtr<i32> = AtomicPtr::new($integer.as_ptr());
    )*)*};
}

fortran_addresses! {
    MPI_F_STATUS_IGNORE MPI_F08_STATUS_IGNORE = mpipriv1_.0[2];
    MPI_F_STATUSES_IGNORE MPI_F08_STATUSES_IGNORE = mpipriv2_.0[0];
}

/// Where the program has a symbol that the library defines too. The program's own definition wins.
fn address_of<T>(name: &CStr, own: *const T) -> usize {
    // SAFETY: The name is a C string.
    let found = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if found.is_null() { own as usize } else { found as usize }
}

static C: LazyLock<Sentinels> = LazyLock::new(|| Sentinels {
    bottom: 0,
    in_place: MPI_IN_PLACE.get() as usize,
    automatic: MPI_BUFFER_AUTOMATIC.get() as usize,
    status_ignore: MPI_STATUS_IGNORE.get() as usize,
    statuses_ignore: MPI_STATUS_IGNORE.get() as usize,
    unweighted: UNWEIGHTED,
    weights_empty: WEIGHTS_EMPTY,
    no_conversion: 0,
});

static FORTRAN: LazyLock<Sentinels> = LazyLock::new(|| {
    let first = address_of(c"mpipriv1_", &mpipriv1_);
    Sentinels {
        bottom: first,
        in_place: first + size_of::<i32>(),
        automatic: address_of(c"mpifcmba_", &mpifcmba_),
        status_ignore: first + 2 * size_of::<i32>(),
        statuses_ignore: address_of(c"mpipriv2_", &mpipriv2_),
        unweighted: address_of(c"mpifcmb5_", &mpifcmb5_),
        weights_empty: address_of(c"mpifcmb9_", &mpifcmb9_),
        no_conversion: address_of(
            c"mpi_conversion_fn_null_",
            super::fortran::mpi_conversion_fn_null_ as *const (),
        ),
    }
});

#[inline(always)]
pub(super) fn of(form: Form) -> &'static Sentinels {
    if form.is_fortran() { &FORTRAN } else { &C }
}
