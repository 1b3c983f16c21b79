//! Pressures and lengths as people write them.

use super::CaseError;

/// A unit's spelling, and its value in SI units.
type Unit = (&'static str, f64);

const PRESSURES: &[Unit] = &[
    ("Pa", 1.0),
    ("mPa", 1e-3),
    ("hPa", 1e2),
    ("kPa", 1e3),
    ("MPa", 1e6),
    ("mbar", 1e2),
    ("bar", 1e5),
    ("atm", 101_325.0),
    ("Torr", 101_325.0 / 760.0),
    ("mTorr", 101.325 / 760.0),
    ("psi", 6_894.757_293_168),
];
const LENGTHS: &[Unit] = &[("m", 1.0), ("cm", 1e-2), ("mm", 1e-3), ("um", 1e-6), ("nm", 1e-9)];
const VISCOSITIES: &[Unit] = &[("Pa s", 1.0), ("mPa s", 1e-3), ("uPa s", 1e-6), ("cP", 1e-3)];

/// The pascals in a text such as `1000`, `10 kPa` or `2 Torr`.
///
/// # Errors
/// If it has another form.
pub fn parse_pressure(text: &str) -> Result<f64, CaseError> {
    parse("a pressure", text, PRESSURES)
}

/// The metres in a text such as `5e-6` or `0.5 um`.
///
/// # Errors
/// If it has another form.
pub fn parse_length(text: &str) -> Result<f64, CaseError> {
    parse("a length", text, LENGTHS)
}

/// The pascal seconds in a text such as `1.1e-5` or `11 uPa s`.
///
/// # Errors
/// If it has another form.
pub fn parse_viscosity(text: &str) -> Result<f64, CaseError> {
    parse("a viscosity", text, VISCOSITIES)
}

fn parse(what: &str, text: &str, units: &[Unit]) -> Result<f64, CaseError> {
    if let Ok(number) = text.trim().parse() {
        return Ok(number);
    }
    let number = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let plain = |unit: &str| {
        unit.replace(['µ', 'μ'], "u").replace(|c: char| c.is_whitespace() || "*·.".contains(c), "")
    };
    let unit = plain(&text[number.len()..]);
    let spelt = |is_same: fn(&str, &str) -> bool| -> Vec<f64> {
        units.iter().filter(|(name, _)| is_same(&plain(name), &unit)).map(|&(_, factor)| factor).collect()
    };
    // The letters' case matters only where it tells two units apart, as in mPa and MPa.
    let factors = Some(spelt(|a, b| a == b)).filter(|exact| !exact.is_empty());
    match (number.trim().parse::<f64>(), &factors.unwrap_or_else(|| spelt(str::eq_ignore_ascii_case))[..]) {
        (Ok(number), &[factor]) => Ok(scaled(number, factor)),
        _ => {
            let names = units.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            let rule = format!("a number with a decimal point, and one of the units {names}");
            Err(CaseError::invalid(what, rule, format!("{text:?}")))
        }
    }
}

/// Rounds the product to 15 digits, so that `0.5 um` has the bits of `0.5e-6` and resumes its checkpoint.
fn scaled(number: f64, factor: f64) -> f64 {
    format!("{:.14e}", number * factor).parse().unwrap_or(f64::NAN)
}
