//! The standard's portable representation: big-endian, with sizes that are the same on every machine.
//!
//! A `long` has four bytes in it, and a `wchar_t` two. A value that does not fit is `MPI_ERR_CONVERSION`.

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::{Buffer, Category, Datatype, Number, Predefined};
use crate::error::{Class, Error, Result};

pub(crate) const NAME: &str = "external32";

/// Of a type that is no pair.
pub(crate) fn basic_size(basic: Predefined) -> usize {
    match basic {
        Predefined::Long | Predefined::UnsignedLong => 4,
        Predefined::Wchar => 2,
        _ => basic.size(),
    }
}

/// The bytes that `count` elements take.
pub(crate) fn size(datatype: &Datatype, count: usize) -> Result<usize> {
    datatype.size_with(count, &|basic| Ok(basic_size(basic)))
}

/// The native and the external size of each number in a type that is no pair.
fn number_sizes(basic: Predefined) -> (usize, usize) {
    let numbers = if basic.category() == Category::Complex { 2 } else { 1 };
    (basic.size() / numbers, basic_size(basic) / numbers)
}

/// Fails if a value does not fit in its external size.
pub(crate) fn encode(buffer: &Buffer) -> Result<Vec<u8>> {
    // No type grows, so the data is converted in place.
    let (mut data, mut from, mut to) = (buffer.pack(), 0, 0);
    buffer.datatype().try_for_each_run(buffer.count(), &mut |basic, count| {
        let (native, external) = number_sizes(basic);
        for _ in 0..count * basic.size() / native {
            let mut bytes = [0; 16];
            bytes[..native].copy_from_slice(&data[from..from + native]);
            let mut bits = u128::from_le_bytes(bytes);
            if is_extended(basic) {
                bits = extended_to_quadruple(bits);
            } else if external < native && widen(basic, bits % (1 << (8 * external))) != bits {
                let cause = format_args!(
                    "a value of {} does not fit in the {external} bytes of {NAME}",
                    basic.name()
                );
                return Err(Error::new(Class::Conversion, cause));
            }
            data[to..to + external].copy_from_slice(&bits.to_be_bytes()[16 - external..]);
            (from, to) = (from + native, to + external);
        }
        Ok(())
    })?;
    data.truncate(to);
    Ok(data)
}

/// Stores as many basic elements as `data` holds whole, and returns their native size.
pub(crate) fn decode(mut data: &[u8], buffer: &Buffer) -> usize {
    let mut packed = Vec::with_capacity(buffer.bytes().min(2 * data.len()));
    // The only failure is the end of the data.
    let _ = buffer.datatype().try_for_each_run(buffer.count(), &mut |basic, count| {
        let (native, external) = number_sizes(basic);
        let present = count.min(data.len() / basic_size(basic));
        let run;
        (run, data) = data.split_at(present * basic_size(basic));
        for number in run.chunks_exact(external) {
            let mut bytes = [0; 16];
            bytes[16 - external..].copy_from_slice(number);
            let bits = u128::from_be_bytes(bytes);
            let bits = if is_extended(basic) { quadruple_to_extended(bits) } else { widen(basic, bits) };
            packed.extend_from_slice(&bits.to_le_bytes()[..native]);
        }
        if present == count { Ok(()) } else { Err(()) }
    });
    buffer.unpack(&packed);
    packed.len()
}

/// The native bits of an external number. Only a `long` has a sign to extend.
fn widen(basic: Predefined, bits: u128) -> u128 {
    if basic == Predefined::Long { i64::from(bits as i32).cast_unsigned().into() } else { bits }
}

fn is_extended(basic: Predefined) -> bool {
    matches!(basic.number(), Number::F80 | Number::ComplexF80)
}

fn extended_to_quadruple(bits: u128) -> u128 {
    // The six bytes of padding may hold anything.
    let quadruple: Quad = X87DoubleExtended::from_bits(bits % (1 << 80)).convert(&mut false).value;
    quadruple.to_bits()
}

/// Rounds to the nearest, and a tie to even.
fn quadruple_to_extended(bits: u128) -> u128 {
    let extended: X87DoubleExtended = Quad::from_bits(bits).convert(&mut false).value;
    extended.to_bits()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::Constructor;

    #[test]
    fn each_member_of_a_structure_is_converted_by_its_type() {
        let members = [(0, Predefined::Long), (8, Predefined::FloatComplex), (16, Predefined::ShortInt)];
        let datatype =
            Datatype::new(Constructor::Struct(members.map(|(at, member)| (1, at, member.into())).into()))
                .unwrap();
        let native =
            [&(-2i64).to_le_bytes()[..], &1f32.to_le_bytes(), &(-2f32).to_le_bytes(), &[2, 1, 4, 3, 2, 1]]
                .concat();
        let external = encode(&Buffer::from_vec(native.clone(), datatype.clone())).unwrap();
        assert_eq!(external, [255, 255, 255, 254, 0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0, 1, 2, 1, 2, 3, 4]);
        assert_eq!(size(&datatype, 3).unwrap(), 3 * external.len());
        let back = Buffer::scratch(1, &datatype).unwrap();
        assert_eq!(decode(&external[..11], &back), 8);
        assert_eq!(decode(&external, &back), native.len());
        assert_eq!(back.pack(), native);
    }

    #[test]
    fn a_value_that_does_not_fit_is_refused() {
        for (value, basic) in [
            (1i64 << 31, Predefined::Long),
            (1 << 32, Predefined::UnsignedLong),
            (1 << 16, Predefined::Wchar),
        ] {
            assert_eq!(encode(&Buffer::from_vec(vec![value], basic)).unwrap_err().class(), Class::Conversion);
        }
    }

    #[test]
    fn extended_precision_survives_and_quadruple_precision_is_rounded() {
        let (extended, quadruple) = (0xbfff_c000_0000_0000_0001, (0xbfff_8000 << 96) + (1 << 49));
        assert_eq!(extended_to_quadruple(extended), quadruple);
        assert_eq!(quadruple_to_extended(quadruple + (1 << 48) - 1), extended);
        assert_eq!(quadruple_to_extended(quadruple + (1 << 48)), extended + 1);
        assert_eq!(quadruple_to_extended(quadruple - (1 << 48)), extended - 1);
        assert_eq!(quadruple_to_extended((0x4000 << 112) - 1), 0x4000_8000_0000_0000_0000);
        assert_eq!(quadruple_to_extended(1 << 49), 1);
    }
}
