//! An element type at run time, and its fingerprint.

use std::any::{TypeId, type_name};
use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::boolean::Bool;
use super::description::{self, Field};
use super::executable;
use super::names::{fingerprint, without_paths};
use super::traits::Element;

/// An element type as this rank knows it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ElementType {
    pub fingerprint: u32,
    pub size: usize,
    pub name: &'static str,
}

const UNEVEN: &str = "bytes at most";

impl ElementType {
    /// The bytes of a serialised value.
    pub const OBJECT: Self = Self { fingerprint: 0, size: 1, name: "serialised object" };

    /// Data of any type, from a front end that compares only lengths.
    pub const BYTES: Self = Self { fingerprint: 1, size: 1, name: "bytes" };

    /// Elements that only the caller's operator understands.
    pub fn opaque(size: usize) -> Self {
        Self { fingerprint: fingerprint(size.to_le_bytes().into_iter()), size, name: "of its datatype" }
    }

    /// The bytes of blocks that differ in length. Ranks compare the lengths by their `fingerprint`.
    pub fn uneven(fingerprint: u32) -> Self {
        Self { fingerprint, size: 1, name: UNEVEN }
    }

    pub fn is_uneven(self) -> bool {
        self.name == UNEVEN
    }

    #[inline]
    pub fn of<T: Element>() -> Self {
        let (name, size) = (type_name::<T>(), size_of::<T>());
        // For a number, the compiler works all of this out.
        let fingerprint = match is_built_in(name) {
            true => fingerprint(name.bytes().chain((size as u32).to_le_bytes())),
            false if is_library_number(name) => {
                fingerprint(without_paths(name).chain((size as u32).to_le_bytes()))
            }
            false => struct_fingerprint(TypeId::of::<T>()),
        };
        Self { fingerprint, size, name }
    }

    /// What to add to the error when another rank's fingerprint is not this type's, and may be of a like-named struct.
    pub fn advice_for(self, theirs: u32) -> &'static str {
        if is_built_in(self.name)
            || is_library_number(self.name)
            || Self::recognise(theirs, Some(self)).is_some()
        {
            return "";
        }
        "; different executables can exchange a struct only if each lists the same fields in describe_element!"
    }

    /// The type behind another rank's fingerprint, if it is `ours` or one that every rank knows.
    pub fn recognise(fingerprint: u32, ours: Option<Self>) -> Option<Self> {
        macro_rules! types { ($($t:ty)*) => { [Self::OBJECT, Self::BYTES, $(Self::of::<$t>()),*] } }
        let known = types!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
        ours.into_iter().chain(known).chain(library_numbers()).find(|known| known.fingerprint == fingerprint)
    }
}

impl Field {
    /// The getter only tells the field's type.
    pub fn new<T, F: Element>(name: &'static str, offset: usize, _getter: fn(T) -> F) -> Self {
        Self { name, offset, fingerprint: ElementType::of::<F>().fingerprint }
    }
}

/// Whether a type is a number or an array of them. The name of any other has its crate's in it.
#[inline(always)]
fn is_built_in(name: &str) -> bool {
    !name.bytes().any(|byte| byte == b':')
}

/// Whether a type is one of [`LIBRARY_NUMBERS`], or an array of them.
#[inline]
fn is_library_number(name: &str) -> bool {
    let innermost = name.trim_start_matches('[').split(';').next();
    LIBRARY_NUMBERS.iter().any(|(name, _)| Some(name()) == innermost)
}

fn library_numbers() -> impl Iterator<Item = ElementType> {
    LIBRARY_NUMBERS.iter().map(|(_, element)| element())
}

type LibraryNumber = (fn() -> &'static str, fn() -> ElementType);

const fn library_number<T: Element>() -> LibraryNumber {
    (type_name::<T>, ElementType::of::<T>)
}

/// The numbers that are structs to Rust, but whose crates promise their layout.
const LIBRARY_NUMBERS: &[LibraryNumber] = &[
    library_number::<Bool>(),
    #[cfg(feature = "half")]
    library_number::<half::f16>(),
    #[cfg(feature = "half")]
    library_number::<half::bf16>(),
    #[cfg(feature = "num-complex")]
    library_number::<num_complex::Complex32>(),
    #[cfg(feature = "num-complex")]
    library_number::<num_complex::Complex64>(),
];

fn struct_fingerprint(id: TypeId) -> u32 {
    description::described_fingerprint(id).unwrap_or_else(|| {
        fingerprint(
            FxBuildHasher.hash_one(id).to_le_bytes().into_iter().chain(executable::IDENTITY.to_le_bytes()),
        )
    })
}

/// An amount of data in words: "8 f64".
pub(crate) struct Amount {
    pub bytes: u64,
    pub element: Option<ElementType>,
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            None => write!(f, "{} bytes of another type", self.bytes),
            Some(ElementType { fingerprint: 0, name, .. }) => write!(f, "a {name} of {} bytes", self.bytes),
            Some(element) => write!(f, "{} {}", self.bytes / element.size.max(1) as u64, element.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn module_paths_do_not_count() {
        let stripped = |name| without_paths(name).collect::<Vec<u8>>();
        assert_eq!(stripped("a::b_2::Pair<core::X, [f64; 3]>"), stripped("Pair<X, [f64; 3]>"));
        assert_ne!(stripped("a::Particle"), stripped("a::Cell"));
    }

    /// Defines a struct in a module of its own, as another program would.
    macro_rules! program {
        ($module:ident: $name:ident { $($field:ident: $type:ty),+ } $($described:tt)*) => {
            mod $module {
                #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
                #[repr(C)]
                pub struct $name { $($field: $type),+ }
                $(crate::describe_element!($name $described);)*
            }
        };
    }

    program!(plain: Particle { mass: f64, id: u64 });
    program!(plain_swapped: Particle { id: u64, mass: f64 });
    program!(ours: Particle { mass: f64, id: u64 } { mass, id });
    program!(theirs: Particle { mass: f64, id: u64 } { id, mass });
    program!(swapped: Particle { id: u64, mass: f64 } { mass, id });
    program!(signed: Particle { mass: f64, id: i64 } { mass, id });
    program!(other_field: Particle { charge: f64, id: u64 } { charge, id });
    program!(other_name: Grain { mass: f64, id: u64 } { mass, id });
    program!(of_ours: Cell { pair: [super::ours::Particle; 2] } { pair });
    program!(of_theirs: Cell { pair: [super::theirs::Particle; 2] } { pair });
    program!(of_swapped: Cell { pair: [super::swapped::Particle; 2] } { pair });
    program!(of_plain: Cell { pair: [super::plain::Particle; 2] } { pair });
    crate::describe_element!([ours::Particle; 2]);
    crate::describe_element!([theirs::Particle; 2]);
    crate::describe_element!([swapped::Particle; 2]);

    fn of<T: Element>() -> u32 {
        ElementType::of::<T>().fingerprint
    }

    #[test]
    fn structs_are_one_type_only_if_they_are_described_alike() {
        assert_eq!(of::<ours::Particle>(), of::<theirs::Particle>());
        assert_eq!(of::<of_ours::Cell>(), of::<of_theirs::Cell>());
        let all = [
            of::<plain::Particle>(),
            of::<plain_swapped::Particle>(),
            of::<[plain::Particle; 2]>(),
            of::<[plain_swapped::Particle; 2]>(),
            of::<crate::Located<plain::Particle>>(),
            of::<crate::Located<plain_swapped::Particle>>(),
            of::<ours::Particle>(),
            of::<swapped::Particle>(),
            of::<signed::Particle>(),
            of::<other_field::Particle>(),
            of::<other_name::Grain>(),
            of::<of_ours::Cell>(),
            of::<of_swapped::Cell>(),
            of::<of_plain::Cell>(),
        ];
        assert_eq!(std::collections::BTreeSet::from(all).len(), all.len(), "{all:?}");
    }

    #[cfg(all(feature = "half", feature = "num-complex"))]
    #[test]
    fn library_numbers_do_not_depend_on_the_build() {
        let portable = |name: &str, size: u32| fingerprint(name.bytes().rev().chain(size.to_le_bytes()));
        assert_eq!(of::<Bool>(), portable("Bool", 1));
        assert_eq!(of::<half::f16>(), portable("f16", 2));
        assert_eq!(of::<half::bf16>(), portable("bf16", 2));
        assert_eq!(of::<num_complex::Complex32>(), portable("Complex<f32>", 8));
        assert_eq!(of::<[[num_complex::Complex64; 2]; 3]>(), portable("[[Complex<f64>; 2]; 3]", 96));
    }

    #[test]
    fn every_primitive_has_its_own_fingerprint() {
        macro_rules! check { ($($t:ty)*) => { $(
            let found = ElementType::recognise(ElementType::of::<$t>().fingerprint, None);
            assert_eq!(found.map(|found| found.name), Some(stringify!($t)));
        )* } }
        check!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
    }
}
