//! Parameters that are handles, and what a type must tell to have them.

use std::borrow::Cow;
use std::marker::PhantomData;

use parking_lot::Mutex;

use super::constants::{self, Kind};
use super::table::has_mark;
use super::values::{load, store};
use super::{Argument, Class, Decode, Encode, Error, Form, Result, Table, Value, Word, is_standard, refuse};
use crate::attribute::Attributes;
use crate::errhandler::ErrorHandler;

/// What a handle stands for. It is implemented with [`object!`].
pub(crate) trait Object: Sized + Send + Sync + 'static {
    const KIND: Kind;

    fn table() -> &'static Table<Self>;

    /// The predefined object that has this name in C. It is kept after its first use.
    fn named(_name: &str) -> Result<Option<Self>> {
        Ok(None)
    }

    /// The name of its constant, if it is predefined.
    #[inline(always)]
    fn name(&self) -> Option<&'static str> {
        None
    }

    /// What its clones share, if they must all have the same handle.
    #[inline(always)]
    fn identity(&self) -> Option<usize> {
        None
    }

    /// Whether it stands for all objects of its kind that say so. They have one handle, which is never freed.
    #[inline(always)]
    fn is_constant(&self) -> bool {
        false
    }

    #[inline(always)]
    fn attributes(&self) -> Option<&Attributes> {
        None
    }

    fn error_handler(&self) -> Option<&Mutex<ErrorHandler>> {
        None
    }
}

/// Implements [`Object`] for a type, with its kind among the [`constants`] and the methods that it overrides.
macro_rules! object {
    (@references $type:ty, $object:ty) => {
        $crate::abi::object!(@decode &$type, $object, |handle, name| {
            $crate::abi::look_up_required::<$object>(handle, name)?
        });
        $crate::abi::object!(@decode Option<&$type>, $object, |handle, name| {
            $crate::abi::look_up::<$object>(handle, name)?.map(|object| -> &$type { object })
        });
    };
    (@decode $type:ty, $object:ty, |$handle:ident, $name:ident| $decode:expr) => {
        impl $crate::abi::Value for $type {
            #[inline(always)]
            fn is_wide(form: $crate::abi::Form) -> bool {
                <$object as $crate::abi::Value>::is_wide(form)
            }
        }

        impl $crate::abi::Decode for $type {
            #[inline(always)]
            fn decode(number: i64, _: $crate::abi::Form, $name: &'static str) -> $crate::abi::Result<Self> {
                let $handle = number as u32;
                Ok($decode)
            }
        }
    };
    (Arc<$type:ty>, $kind:ident, { $($methods:tt)* }) => {
        $crate::abi::object!(std::sync::Arc<$type>, $kind, {
            fn identity(&self) -> Option<usize> {
                Some(std::sync::Arc::as_ptr(self) as usize)
            }

            $($methods)*
        });
        $crate::abi::object!(@references $type, std::sync::Arc<$type>);
    };
    ($type:ty, $kind:ident, { $($methods:tt)* }) => {
        impl $crate::abi::Object for $type {
            const KIND: $crate::abi::constants::Kind = $crate::abi::constants::$kind;

            #[inline(always)]
            fn table() -> &'static $crate::abi::Table<Self> {
                static TABLE: $crate::abi::Table<$type> = $crate::abi::Table::new();
                &TABLE
            }

            $($methods)*
        }

        $crate::abi::object!(@references $type, $type);
    };
}
pub(crate) use object;

impl Kind {
    #[inline(always)]
    pub(crate) fn null(&self) -> u32 {
        self.predefined[0].get() as u32
    }

    /// The class of the error for a bad handle.
    fn class(&self) -> Class {
        match self.c_type {
            "MPI_Comm" => Class::Comm,
            "MPI_Group" => Class::Group,
            "MPI_Datatype" => Class::Type,
            "MPI_Op" => Class::Op,
            "MPI_Info" => Class::Info,
            "MPI_Errhandler" => Class::Errhandler,
            "MPI_Win" => Class::Win,
            "MPI_File" => Class::File,
            "MPI_Session" => Class::Session,
            _ => Class::Request,
        }
    }

    fn name_of(&self, handle: u32) -> Option<&'static str> {
        self.predefined.iter().find(|constant| constant.get() as u32 == handle).map(|constant| constant.name)
    }

    #[cold]
    fn refuse(&self, handle: u32, name: &str) -> Error {
        let complaint = match self.name_of(handle) {
            Some(constant) => format!("cannot be {constant} here"),
            None if has_mark(handle, self.mark) => format!("is a handle whose {} has been freed", self.noun),
            None => format!("is {handle:#x}, which is no {}", self.noun),
        };
        refuse(name, self.class(), complaint)
    }
}

/// `None` for the null handle. `name` is the parameter's.
#[inline(always)]
pub(crate) fn look_up<T: Object>(handle: u32, name: &str) -> Result<Option<&'static T>> {
    let table = T::table();
    match if has_mark(handle, T::KIND.mark) { table.get(handle) } else { table.get_predefined(handle) } {
        Some(object) => Ok(Some(object)),
        None if handle == T::KIND.null() => Ok(None),
        None => first_use(handle, name).map(Some),
    }
}

#[inline(always)]
pub(crate) fn look_up_required<T: Object>(handle: u32, name: &str) -> Result<&'static T> {
    look_up(handle, name)?.ok_or_else(|| T::KIND.refuse(handle, name))
}

#[cold]
fn first_use<T: Object>(handle: u32, name: &str) -> Result<&'static T> {
    let object = T::KIND.name_of(handle).map(T::named).transpose()?.flatten();
    Ok(T::table().insert_predefined(handle, object.ok_or_else(|| T::KIND.refuse(handle, name))?))
}

#[inline(always)]
fn predefined_handle<T: Object>(object: &T) -> Option<u32> {
    let name = object.name()?;
    T::KIND.predefined.iter().find(|constant| constant.name == name).map(|constant| constant.get() as u32)
}

/// The handle that the program has for a predefined object, or for one with an identity.
pub(crate) fn handle_of<T: Object>(object: &T) -> Option<u32> {
    predefined_handle(object).or_else(|| Some(T::table().find(object.identity()?)?.0))
}

#[inline(always)]
fn give_handle<T: Object>(object: T) -> u32 {
    match predefined_handle(&object) {
        Some(handle) => handle,
        None if object.is_constant() => *T::table().constant.get_or_init(|| insert(object)),
        None => insert(object),
    }
}

#[inline(always)]
fn insert<T: Object>(object: T) -> u32 {
    let identity = object.identity();
    // The entry turns this panic into the call's error.
    let handle = T::table().insert(T::KIND.mark, object, identity);
    handle.unwrap_or_else(|| panic!("the program has used up the handles of type {}", T::KIND.c_type))
}

/// Runs a callback with the object's handle, or with a handle of its own if the program has freed that.
pub(crate) fn lend<T: Object + Clone, R>(object: &T, callback: impl FnOnce(u32) -> R) -> R {
    if let Some(handle) = predefined_handle(object) {
        return callback(handle);
    }
    let handle = give_handle(object.clone());
    let result = callback(handle);
    T::table().remove(handle, object.identity());
    result
}

impl<T: Object> Value for T {
    #[inline(always)]
    fn is_wide(form: Form) -> bool {
        !form.is_fortran() && (T::KIND.mark == constants::FILE.mark || is_standard())
    }
}

/// A handle as a number that fits the program's type for it.
#[inline(always)]
fn number<T: Object>(handle: u32, form: Form) -> i64 {
    if T::is_wide(form) { handle.into() } else { (handle as i32).into() }
}

impl<T: Object> Encode for T {
    #[inline(always)]
    fn encode(self, form: Form) -> i64 {
        number::<T>(give_handle(self), form)
    }
}

impl<T: Object> Value for Option<T> {
    #[inline(always)]
    fn is_wide(form: Form) -> bool {
        T::is_wide(form)
    }
}

impl<T: Object> Encode for Option<T> {
    #[inline(always)]
    fn encode(self, form: Form) -> i64 {
        number::<T>(self.map_or_else(|| T::KIND.null(), give_handle), form)
    }
}

/// An object that lasts for the whole call, even if another thread frees its handle, as it may a communicator's.
pub(crate) struct Held<T: Object + Clone>(pub Cow<'static, T>);

impl<T: Object + Clone> Value for Held<T> {
    #[inline(always)]
    fn is_wide(form: Form) -> bool {
        T::is_wide(form)
    }
}

impl<T: Object + Clone> Decode for Held<T> {
    #[inline(always)]
    fn decode(number: i64, _: Form, name: &'static str) -> Result<Self> {
        let object = look_up_required::<T>(number as u32, name)?;
        Ok(Self(if has_mark(number as u32, T::KIND.mark) {
            Cow::Owned(object.clone())
        } else {
            Cow::Borrowed(object)
        }))
    }
}

/// A pointer to a handle that the call may free.
pub(crate) struct HandleMut<T> {
    word: Word,
    index: usize,
    kind: PhantomData<T>,
}

impl<T> Argument for HandleMut<T> {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        word.pointer()?;
        Ok(Self { word, index: 0, kind: PhantomData })
    }
}

impl<T: Object> HandleMut<T> {
    #[inline(always)]
    fn handle(&self) -> u32 {
        // SAFETY: The pointer is not null, and so points to enough handles.
        unsafe { load::<T>(self.word.bits as *const u8, self.index, self.word.form) as u32 }
    }

    /// `None` for the null handle.
    #[inline(always)]
    pub fn get(&self) -> Result<Option<&'static T>> {
        look_up(self.handle(), self.word.name)
    }

    #[inline(always)]
    pub fn object(&self) -> Result<&'static T> {
        look_up_required(self.handle(), self.word.name)
    }

    /// Leaves the object and its other handles as they are.
    #[inline(always)]
    pub fn set_null(&self) {
        // SAFETY: The pointer is not null, and so points to enough handles.
        unsafe { store(self.word.bits as *mut u8, self.index, self.word.form, None::<T>) }
    }

    /// Deletes the object's attributes and its handle. No reference to the object may be used afterwards.
    ///
    /// Returns the object, unless it is predefined or its handle has been given out more often.
    #[inline(always)]
    pub fn take(&self) -> Result<Option<T>> {
        let (handle, object) = (self.handle(), self.object()?);
        let mut taken = None;
        if has_mark(handle, T::KIND.mark) && !object.is_constant() {
            let identity = object.identity();
            let is_last =
                || identity.and_then(|identity| T::table().find(identity)).is_none_or(|found| found.1 == 1);
            if let Some(attributes) = object.attributes().filter(|_| is_last()) {
                attributes.clear(handle)?;
            }
            taken = T::table().remove(handle, identity);
        }
        self.set_null();
        Ok(taken)
    }

    /// Sets this to null, and leaves the program's copies of the handle valid until the result is called.
    pub fn free_later(&self) -> impl FnOnce() + Send + use<T> {
        let handle = self.handle();
        self.set_null();
        move || drop(T::table().remove(handle, None))
    }

    /// As [`take`](Self::take), but refuses predefined objects, except those that calls hand out to be freed.
    #[inline(always)]
    pub fn free(&self) -> Result<()> {
        let is_handed_out = [constants::GROUP.mark, constants::ERRHANDLER.mark].contains(&T::KIND.mark);
        if !has_mark(self.handle(), T::KIND.mark) && !is_handed_out {
            return Err(T::KIND.refuse(self.handle(), self.word.name));
        }
        self.take().map(drop)
    }
}

/// An array of handles that the call may free.
pub(crate) struct HandlesMut<T>(Word, PhantomData<T>);

impl<T> Argument for HandlesMut<T> {
    #[inline(always)]
    unsafe fn from_word(word: Word) -> Result<Self> {
        Ok(Self(word, PhantomData))
    }
}

impl<T: Object> HandlesMut<T> {
    /// Checks every handle first. `None` stands for a null handle.
    #[inline(always)]
    pub fn iter(&self, length: usize) -> Result<impl ExactSizeIterator<Item = Option<&'static T>> + Clone> {
        if length > 0 {
            self.0.pointer()?;
        }
        (0..length).try_for_each(|index| self.at(index).get().map(drop))?;
        Ok((0..length).map(|index| self.at(index).get().ok().flatten()))
    }

    /// `index` must be below a length that [`iter`](Self::iter) has accepted.
    #[inline(always)]
    pub fn at(&self, index: usize) -> HandleMut<T> {
        assert_ne!(self.0.bits, 0, "the argument `{}` is a null pointer", self.0.name);
        HandleMut { word: self.0, index, kind: PhantomData }
    }
}
