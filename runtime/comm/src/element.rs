//! The types that travel as they lie in memory, and the fingerprints by which ranks compare them.

use std::any::type_name;
use std::fmt;

/// A type whose slices are sent without serialising: numbers, arrays of them, and structs that derive
/// [`bytemuck::Pod`].
///
/// Sender and receiver must use the same type. Types are compared by size and by name without module
/// paths, so different programs of one job can each define their own `Particle`.
///
/// Every such type has this trait, and no other can. A `bool` is none; send a `u8`, or an [object](crate#objects).
/// For a struct, depend on version 1 of bytemuck with its feature `derive`:
///
/// ```
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Particle {
///     position: [f64; 3],
///     id: u64,
/// }
/// # tierlink::testing::World::flat(2).run(|world| {
/// let all = world.allgather(&[Particle { position: [0.0; 3], id: world.rank() as u64 }])?;
/// assert_eq!(all[1].id, 1);
/// # Ok(()) });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as it lies in memory",
    note = "derive `bytemuck::Pod` for it, or use the `_object` form of the call, which takes any serde type"
)]
pub trait Element: bytemuck::Pod + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: bytemuck::Pod + Send + Sync> Element for T {}

/// A 16-bit FNV-1a hash of a name, small enough for every frame to carry.
#[inline]
pub(crate) fn fingerprint(bytes: impl Iterator<Item = u8>) -> u16 {
    let hash = bytes.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (hash >> 16) as u16 ^ hash as u16
}

/// An element type as this rank knows it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ElementType {
    pub fingerprint: u16,
    pub size: usize,
    pub name: &'static str,
}

impl ElementType {
    /// The bytes of a serialised value.
    pub const OBJECT: Self = Self { fingerprint: 0, size: 1, name: "serialised object" };

    #[inline]
    pub fn of<T: Element>() -> Self {
        let (name, size) = (type_name::<T>(), size_of::<T>());
        Self { fingerprint: fingerprint(without_paths(name).chain((size as u32).to_le_bytes())), size, name }
    }

    /// The type behind another rank's fingerprint, if it is `ours` or one that every rank knows.
    pub fn recognise(fingerprint: u16, ours: Option<Self>) -> Option<Self> {
        macro_rules! types { ($($t:ty)*) => { [Self::OBJECT, $(Self::of::<$t>()),*] } }
        let known = types!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
        ours.into_iter().chain(known).find(|known| known.fingerprint == fingerprint)
    }
}

/// The bytes of `name`, last first, with every `path::` left out.
#[inline]
fn without_paths(name: &str) -> impl Iterator<Item = u8> {
    let mut in_path = false;
    name.bytes().rev().filter(move |&byte| {
        in_path = byte == b':' || in_path && (byte == b'_' || byte.is_ascii_alphanumeric());
        !in_path
    })
}

/// A type's name without module paths.
pub(crate) fn short_name(name: &str) -> String {
    let mut bytes: Vec<u8> = without_paths(name).collect();
    bytes.reverse();
    String::from_utf8_lossy(&bytes).into_owned()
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

    #[test]
    fn every_primitive_has_its_own_fingerprint() {
        macro_rules! check { ($($t:ty)*) => { $(
            let found = ElementType::recognise(ElementType::of::<$t>().fingerprint, None);
            assert_eq!(found.map(|found| found.name), Some(stringify!($t)));
        )* } }
        check!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
    }
}
