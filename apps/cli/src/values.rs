//! Values with units, which every command reads alike.

use std::time::Duration;

use tierlink_topology::units;

/// A time with its unit, or a number of seconds.
pub(crate) fn parse_any_time(text: &str) -> Result<Duration, String> {
    let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_owned() };
    units::parse_duration(&with_unit).map_err(|error| error.to_string())
}

/// Likewise, for a time to wait.
pub(crate) fn parse_time(text: &str) -> Result<Duration, String> {
    match parse_any_time(text) {
        Ok(time) if time < Duration::from_millis(1) => Err("the least is a millisecond".to_owned()),
        time => time,
    }
}

/// A size with its unit, or a number of bytes.
pub(crate) fn parse_size(text: &str) -> Result<usize, String> {
    let bytes = text.parse().or_else(|_| units::parse_bytes(text)).map_err(|error| error.to_string())?;
    usize::try_from(bytes).map_err(|error| error.to_string())
}
