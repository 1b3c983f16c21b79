//! The built-in operators on elements other than primitive numbers.

use tierlink::testing::World;
use tierlink::*;

use crate::{assert_says, of_several_sizes};

#[test]
fn truth_values() {
    for world in of_several_sizes() {
        world.run(|world| {
            let (rank, size) = (world.rank(), world.size());
            assert_eq!(world.allreduce_value(rank != 1, And)?, size == 1);
            assert_eq!(world.allreduce_value(rank == 2, Or)?, size > 2);
            assert_eq!(world.allreduce_value_async(true, Xor).wait()?, size % 2 == 1);
            let flags = [true, false, rank == 1].map(Bool::from);
            let (mut all, mut any, mut odd) = (flags, flags, flags);
            world.allreduce(&mut all, And)?;
            world.allreduce(&mut any, Or)?;
            world.scan(&mut odd, Xor)?;
            assert_eq!(all.map(bool::from), [true, false, false]);
            assert_eq!(any.map(bool::from), [true, false, size > 1]);
            assert_eq!(odd.map(bool::from), [rank % 2 == 0, false, rank >= 1]);
            Ok(())
        });
    }
}

#[test]
fn a_byte_that_is_no_bool_is_an_error() {
    World::flat(2).run(|world| {
        match world.rank() {
            0 => assert_says(&world.allreduce_value(true, Or).unwrap_err(), &["no bool"]),
            _ => drop(world.allreduce_value(7u8, Or)?),
        }
        Ok(())
    });
}

#[test]
fn arrays_are_combined_element_by_element() {
    for world in of_several_sizes() {
        world.run(|world| {
            let (rank, size) = (world.rank() as i32, world.size() as i32);
            let mut forces = vec![[1.0, f64::from(rank), -0.5]; 1000];
            world.allreduce(&mut forces, Sum)?;
            let total = [f64::from(size), f64::from((0..size).sum::<i32>()), -0.5 * f64::from(size)];
            assert_eq!(forces, vec![total; 1000]);
            assert_eq!(world.allreduce_value([[rank, -rank]; 2], Max)?, [[size - 1, 0]; 2]);
            Ok(())
        });
    }
}

#[cfg(feature = "num-complex")]
#[test]
fn complex_numbers() {
    use num_complex::{Complex32, Complex64};
    for world in of_several_sizes() {
        world.run(|world| {
            let term = |rank: usize| Complex64::new(1.0, rank as f64);
            let terms = || (0..world.size()).map(term);
            assert_eq!(world.allreduce_value(term(world.rank()), Sum)?, terms().sum());
            assert_eq!(world.allreduce_value(term(world.rank()), Product)?, terms().product());
            let mut pairs = [[Complex32::new(1.0, -2.0); 2]; 40];
            world.allreduce(&mut pairs, Sum)?;
            assert_eq!(pairs, [[Complex32::new(1.0, -2.0) * world.size() as f32; 2]; 40]);
            Ok(())
        });
    }
}

#[cfg(feature = "half")]
#[test]
fn floats_of_16_bits() {
    use half::{bf16, f16};
    for world in of_several_sizes() {
        world.run(|world| {
            let (rank, size) = (world.rank() as f32, world.size() as f32);
            let mut halves = vec![f16::from_f32(rank + 0.5); 100];
            world.allreduce(&mut halves, Sum)?;
            assert_eq!(halves, vec![f16::from_f32(size * size / 2.0); 100]);
            assert_eq!(world.allreduce_value(bf16::from_f32(2.0), Product)?.to_f32(), size.exp2());
            assert_eq!(world.allreduce_value(bf16::from_f32(-rank), Min)?.to_f32(), 1.0 - size);
            assert!(world.allreduce_value(if rank == 0.0 { f16::NAN } else { f16::ONE }, Max)?.is_nan());
            Ok(())
        });
    }
    World::flat(1).run(|world| {
        world.send(0, 0, &[f16::ONE])?;
        assert_says(&world.recv::<bf16>(0, 0).unwrap_err(), &["::f16", "::bf16"]);
        Ok(())
    });
}

#[cfg(feature = "half")]
#[test]
fn a_half_precision_sum_rounds_only_between_sites_and_halves_their_traffic() {
    // More than one part. Only in `f32` does 2,048 survive the addition of 1 and 1.
    const ELEMENTS: usize = 300_000;
    let sum_of = |world: &Comm| {
        let mut terms = vec![[2048.0, 1.0, 1.0, 0.5][world.rank()]; ELEMENTS];
        world.half_precision_sum::<half::f16>()?.allreduce(&mut terms)?;
        assert!(terms.iter().all(|&sum| sum == terms[0]));
        Ok((terms[0], world.bytes_sent_to(3)))
    };
    assert!(World::flat(4).run(sum_of).iter().all(|&(sum, _)| sum == 2050.5));
    let across = World::sites(&[&[2, 1], &[1]]).run(sum_of);
    assert!(across.iter().all(|&(sum, _)| sum == 2050.0), "{across:?}");
    assert!((2 * ELEMENTS..3 * ELEMENTS).contains(&(across[0].1 as usize)), "{across:?}");
}
