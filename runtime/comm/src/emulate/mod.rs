//! Holds frames back as the topology's network would, or at random from a seed.
//!
//! A frame takes its turn on the wire out of the sender's site, cluster or node ([`egress`]), travels for the
//! latency, and takes its turn on the wire into the receiver's ([`ingress`]). The bytes themselves cross at once,
//! with their [`ArrivalTimes`]. Turns are counted from when a frame was due, not from when a task got to run, so a
//! busy machine makes single frames late without slowing the link.
//!
//! Times are nanoseconds on the clock of [`now`](crate::timer::now).

mod egress;
mod emulator;
mod ingress;
mod limiters;

pub(crate) use self::egress::{ArrivalTimes, Egress};
pub(crate) use self::emulator::Emulator;
pub(crate) use self::ingress::Ingress;
