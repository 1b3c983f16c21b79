//! SimGrid's quantities, whose unit may be left out.

use std::time::Duration;

use super::xml::Element;
use crate::Result;
use crate::units::{parse_bandwidth, parse_duration, prefix, scaled};

pub(super) fn latency(element: &Element, key: &str) -> Result<Option<Duration>> {
    element.parse(key, "a time such as 50us", |text| parse_duration(&with_unit(text, "s")).ok())
}

/// A wireless link lists several rates; the first counts.
pub(super) fn bandwidth(element: &Element, key: &str) -> Result<Option<f64>> {
    element.parse(key, "a rate such as 125MBps", |text| parse_bandwidth(&with_unit(first(text), "Bps")).ok())
}

/// Gflop/s per core. A host lists a speed per power state; the first counts.
pub(super) fn gflops(element: &Element) -> Result<Option<f64>> {
    let factor = |unit: &str| match unit.strip_suffix("flops").unwrap_or(unit.trim_end_matches('f')) {
        "kilo" => Some(1e3),
        "mega" => Some(1e6),
        "giga" => Some(1e9),
        "tera" => Some(1e12),
        "peta" => Some(1e15),
        short => prefix(short),
    };
    let key = if element.get("speed").is_some() { "speed" } else { "power" };
    let flops = element.parse(key, "a speed such as 1Gf", |text| scaled(first(text), factor))?;
    Ok(flops.filter(|&flops| flops > 0.0).map(|flops| flops / 1e9))
}

fn first(list: &str) -> &str {
    list.split(',').next().unwrap_or(list)
}

fn with_unit(text: &str, unit: &str) -> String {
    if text.parse::<f64>().is_ok() { format!("{text}{unit}") } else { text.to_owned() }
}
