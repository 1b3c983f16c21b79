//! Wider vectors than the baseline of the processor's family has, chosen at run time.

/// Does `work`, compiled for this processor's vectors as far as it is inlined.
///
/// The bits do not depend on the choice, since Rust neither fuses nor reorders floating-point operations.
#[inline(always)]
pub(super) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}
