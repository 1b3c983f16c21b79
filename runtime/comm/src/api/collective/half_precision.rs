//! Sums of `f32` that cross between sites as 16-bit floats.

use std::marker::PhantomData;

use half::slice::HalfFloatSliceExt;
use tierlink_topology::Level;

use crate::api::Comm;
use crate::api::values::zeroed;
use crate::element::Element;
use crate::error::Result;
use crate::op::{Op, Sum};

/// The sum goes in parts of 1 MiB, so that the sites add up one while another crosses between them.
const PART_ELEMENTS: usize = 1 << 18;

/// Adds up `f32` buffers with half the traffic between sites, at the precision of `H`, which is `f16` or `bf16`.
///
/// Each site adds up its own ranks' buffers in `f32`. Those sums are rounded to `H`, and added in `H`. All ranks get the same
/// bits. `f16` keeps three decimal digits and becomes infinite over 65,504, while `bf16` keeps two and has the range of `f32`.
/// Within a single site nothing is rounded.
///
/// ```
/// # tierlink::testing::World::sites(&[&[2], &[1, 1]]).run(|world| {
/// let sum = world.half_precision_sum::<half::bf16>()?;
/// let mut gradient = vec![0.25f32; 1000];
/// sum.allreduce(&mut gradient)?;
/// assert_eq!(gradient[0], 1.0);
/// # Ok(()) });
/// ```
#[derive(Debug, Clone)]
pub struct HalfPrecisionSum<H> {
    site: Comm,
    /// The first ranks of the sites, if this is one.
    leaders: Option<Comm>,
    spans_sites: bool,
    precision: PhantomData<H>,
}

impl Comm {
    /// Prepares sums that cross between sites as `H`. This is a collective, and its result serves any number of sums.
    #[track_caller]
    pub fn half_precision_sum<H>(&self) -> Result<HalfPrecisionSum<H>>
    where
        [H]: HalfFloatSliceExt,
    {
        let site = self.split_by(Level::Site)?;
        let (leaders, spans_sites) = (self.subset(site.rank() == 0)?, site.size() < self.size());
        Ok(HalfPrecisionSum { site, leaders, spans_sites, precision: PhantomData })
    }
}

impl<H: Element> HalfPrecisionSum<H>
where
    [H]: HalfFloatSliceExt,
    Sum: Op<H> + Op<f32>,
{
    /// Leaves the sum of all ranks' buffers in each, as [`Comm::allreduce`] with [`Sum`] does.
    ///
    /// # Errors
    /// As for any [collective](Comm#errors). After an error this sum fails on all ranks, so prepare a new one.
    #[track_caller]
    pub fn allreduce(&self, buffer: &mut [f32]) -> Result<()> {
        if !self.spans_sites {
            return self.site.allreduce(buffer, Sum);
        }
        // A loss shows only on the communicators that had the lost rank. Those who wait on the others must be told.
        self.allreduce_across_sites(buffer)
            .inspect_err(|_| self.leaders.iter().chain([&self.site]).for_each(Comm::revoke))
    }

    #[track_caller]
    fn allreduce_across_sites(&self, buffer: &mut [f32]) -> Result<()> {
        let mut crossing = Vec::new();
        for part in buffer.chunks_mut(PART_ELEMENTS) {
            self.site.reduce(0, part, Sum)?;
            if let Some(leaders) = &self.leaders {
                let mut rounded = zeroed::<H>(part.len())?;
                rounded.convert_from_f32_slice(part);
                crossing.push(leaders.allreduce_async(rounded, Sum));
            }
        }
        let mut crossing = crossing.into_iter();
        for part in buffer.chunks_mut(PART_ELEMENTS) {
            if let Some(sum) = crossing.next() {
                sum.wait()?.convert_to_f32_slice(part);
            }
            self.site.broadcast(0, part)?;
        }
        Ok(())
    }
}
