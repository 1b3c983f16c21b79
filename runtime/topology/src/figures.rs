//! Latency and bandwidth: as a file states them, and with the gaps filled.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::{format_bandwidth, format_duration};

/// The speed of a link.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Figures {
    /// One way.
    pub latency: Duration,
    /// Bytes per second, in each direction.
    pub bandwidth: f64,
}

impl Figures {
    /// Assumed for a site's uplink: 5 ms and 100 Mbit/s.
    pub const UPLINK: Self = Self { latency: Duration::from_millis(5), bandwidth: 100e6 / 8.0 };
    /// Assumed between the clusters of a site: 200 us and 10 Gbit/s.
    pub const SITE: Self = Self { latency: Duration::from_micros(200), bandwidth: 10e9 / 8.0 };
    /// Assumed between the nodes of a cluster: 30 us and 10 Gbit/s.
    pub const CLUSTER: Self = Self { latency: Duration::from_micros(30), bandwidth: 10e9 / 8.0 };
    /// Assumed between the ranks of a node: 500 ns and 10 GB/s.
    pub const NODE: Self = Self { latency: Duration::from_nanos(500), bandwidth: 10e9 };

    /// A link of this one-way latency and so many bytes per second.
    pub const fn new(latency: Duration, bandwidth: f64) -> Self {
        Self { latency, bandwidth }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Stated::from(*self).fmt(f)
    }
}

/// What a file said about a link, which may be nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stated {
    /// One way.
    pub latency: Option<Duration>,
    /// Bytes per second, in each direction.
    pub bandwidth: Option<f64>,
}

impl Stated {
    /// A one-way latency and bytes per second, as far as they are known.
    pub const fn new(latency: Option<Duration>, bandwidth: Option<f64>) -> Self {
        Self { latency, bandwidth }
    }

    /// Fills the gaps from `assumed`.
    #[must_use]
    pub fn or(self, assumed: Figures) -> Figures {
        Figures {
            latency: self.latency.unwrap_or(assumed.latency),
            bandwidth: self.bandwidth.unwrap_or(assumed.bandwidth),
        }
    }

    /// Whether neither figure is given.
    pub fn is_empty(&self) -> bool {
        self.latency.is_none() && self.bandwidth.is_none()
    }
}

impl From<Figures> for Stated {
    fn from(figures: Figures) -> Self {
        Self { latency: Some(figures.latency), bandwidth: Some(figures.bandwidth) }
    }
}

impl fmt::Display for Stated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = [self.latency.map(format_duration), self.bandwidth.map(format_bandwidth)];
        f.write_str(&figures.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
