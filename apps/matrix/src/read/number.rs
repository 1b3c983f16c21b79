//! The numbers that `f64` cannot stand for. Rounding a real number in its 16th digit is expected. Changing an
//! integer, or losing digits near zero, is not.

/// Every integer up to this magnitude is an `f64`.
pub(super) const EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The end of a sentence about an integer that would be altered.
pub(super) const INEXACT_INTEGER: &str =
    "is an integer over 2^53 that f64 cannot hold exactly; store the matrix as real to have it rounded";

/// Whether `value` needs no closer look to be known as a fair reading of the decimal `text`.
#[inline(always)]
pub(super) fn is_ordinary(text: &[u8], value: f64, is_integer: bool) -> bool {
    if value.is_normal() {
        !is_integer || value.abs() < EXACT_INTEGERS
    } else {
        value == 0.0 && significand(text).all(|digit| digit == b'0')
    }
}

/// Refuses a `value` that does not stand for the decimal `text`, with the end of a sentence about it.
pub(super) fn check(text: &[u8], value: f64, is_integer: bool) -> Result<(), &'static str> {
    if is_ordinary(text, value, is_integer) {
        return Ok(());
    }
    if !value.is_finite() {
        return Err("is not a finite number");
    }
    let digits = significant_digits(text);
    if value.is_normal() {
        let is_exact = digits == significant_digits(format!("{value:.0}").as_bytes());
        return if is_exact { Ok(()) } else { Err(INEXACT_INTEGER) };
    }
    // A subnormal number has fewer digits than others, but may have all that the text has.
    let compared = digits.len().clamp(1, f64::DIGITS as usize + 2);
    let held = significant_digits(format!("{value:.*e}", compared - 1).as_bytes());
    let fraction = |digits: &str| format!("0.{digits}").parse().unwrap_or(0.0_f64);
    if (fraction(&digits) - fraction(&held)).abs() <= f64::EPSILON * fraction(&digits) {
        return Ok(());
    }
    Err("is too close to zero for f64, which loses digits below 2.2e-308")
}

/// A number with Fortran's exponents spelt as usual: `1.5D-04`, `1.5Q-04`, and `1.5-104`, whose three digits leave no
/// room for a letter.
pub(super) fn without_fortran(text: &[u8]) -> Vec<u8> {
    let letter = |&byte| if matches!(byte, b'D' | b'd' | b'Q' | b'q') { b'e' } else { byte };
    let mut usual: Vec<u8> = text.iter().map(letter).collect();
    if let [.., b'0'..=b'9', b'+' | b'-', b'1'..=b'9', _, _] = usual[..]
        && usual.contains(&b'.')
    {
        usual.insert(usual.len() - 4, b'e');
    }
    usual
}

/// The digits before any exponent.
#[inline(always)]
fn significand(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().copied().take_while(|byte| !matches!(byte, b'e' | b'E')).filter(u8::is_ascii_digit)
}

fn significant_digits(text: &[u8]) -> String {
    significand(text).map(char::from).collect::<String>().trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_taken(text: &str, is_integer: bool) -> bool {
        check(text.as_bytes(), text.parse().unwrap(), is_integer).is_ok()
    }

    #[test]
    fn an_integer_must_be_exact() {
        for text in ["0", "-9007199254740992", "9007199254740994", "18446744073709551616", "1e22", "+01.0e17"]
        {
            assert!(is_taken(text, true), "{text}");
        }
        for text in ["9007199254740993", "-9007199254740993.0", "18446744073709551615", "1e23"] {
            assert!(!is_taken(text, true) && is_taken(text, false), "{text}");
        }
    }

    #[test]
    fn a_tiny_number_must_keep_its_digits() {
        for text in ["-0.000e-999", "5e-324", "4.9406564584124654e-324", "1.000e-310"] {
            assert!(is_taken(text, false), "{text}");
        }
        for text in ["1e-400", "-0.001e-322", "3e-324", "1.23456789e-320"] {
            assert!(!is_taken(text, false), "{text}");
        }
    }

    #[test]
    fn every_subnormal_number_that_is_written_reads_back() {
        for bits in (1..2000).chain((0..52).flat_map(|shift| [1 << shift, 0x000f_3a91_c7d5_e6b3 >> shift])) {
            let value = f64::from_bits(bits);
            assert!(is_taken(&format!("{value:e}"), false) && is_taken(&format!("{value:.20e}"), false));
        }
    }
}
