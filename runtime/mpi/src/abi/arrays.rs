//! Parameters that are arrays. Their lengths come from other arguments, so they are checked only when they are used.

use std::marker::PhantomData;

use super::values::{load, store};
use super::{Argument, Class, Decode, Encode, Int, Result, Word, refuse, sentinels};

pub(crate) struct Array<V>(Word, PhantomData<V>);

pub(crate) type OutArray<V> = Array<V>;

impl<V> Argument for Array<V> {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(word, PhantomData))
    }
}

impl<V> Array<V> {
    /// Whether it is `MPI_UNWEIGHTED`.
    pub fn is_unweighted(&self) -> bool {
        self.0.bits == sentinels::of(self.0.form).unweighted
    }

    #[inline(always)]
    fn elements(&self) -> Result<*mut u8> {
        if self.is_unweighted() || self.0.bits == sentinels::of(self.0.form).weights_empty {
            return Err(refuse(self.0.name, Class::Arg, "must have elements, but is a constant without any"));
        }
        self.0.pointer()
    }
}

impl<V: Decode> Array<V> {
    /// `index` must be below the length that the standard demands of the array.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Result<V> {
        // SAFETY: The program has passed an array of that length.
        V::decode(unsafe { load::<V>(self.elements()?, index, self.0.form) }, self.0.form, self.0.name)
    }

    pub fn to_vec(&self, length: usize) -> Result<Vec<V>> {
        (0..length).map(|index| self.get(index)).collect()
    }
}

impl<V: Encode> Array<V> {
    /// `index` must be below the length that the standard demands of the array.
    #[inline(always)]
    pub fn set(&self, index: usize, value: V) -> Result<()> {
        // SAFETY: The program has passed an array of that length.
        unsafe { store(self.elements()?, index, self.0.form, value) };
        Ok(())
    }

    /// Sets the first elements.
    pub fn fill(&self, values: impl IntoIterator<Item = V>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set(index, value))
    }
}

/// Triplets of first rank, last rank and stride.
pub(crate) struct Ranges(Array<Int>);

impl Argument for Ranges {
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(Array(word, PhantomData)))
    }
}

impl Ranges {
    pub fn to_vec(&self, length: usize) -> Result<Vec<[i32; 3]>> {
        Ok(self.0.to_vec(3 * length)?.as_chunks().0.to_vec())
    }
}
