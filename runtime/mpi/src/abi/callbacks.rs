//! Functions of the program's, which the library calls back.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Argument, Class, Error, Form, Pointer, Result, Word, lend, refuse};
use crate::datatype::Buffer;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Callback {
    address: usize,
    /// That of the call which passed it. Fortran takes every argument by its address, and its error code as the last.
    pub form: Form,
}

// The generator finds each one's C type by these names.
pub(crate) type UserFunction = Callback;
pub(crate) type GrequestQueryFunction = Callback;
pub(crate) type GrequestFreeFunction = Callback;
pub(crate) type GrequestCancelFunction = Callback;
pub(crate) type DatarepConversionFunction = Callback;
pub(crate) type DatarepExtentFunction = Callback;
pub(crate) type CommCopyAttrFunction = Callback;
pub(crate) type CommDeleteAttrFunction = Callback;
pub(crate) type TypeCopyAttrFunction = Callback;
pub(crate) type TypeDeleteAttrFunction = Callback;
pub(crate) type WinCopyAttrFunction = Callback;
pub(crate) type WinDeleteAttrFunction = Callback;
pub(crate) type CommErrhandlerFunction = Callback;
pub(crate) type WinErrhandlerFunction = Callback;
pub(crate) type FileErrhandlerFunction = Callback;
pub(crate) type SessionErrhandlerFunction = Callback;

/// No callback has more parameters than MPICH's proxies for copying an attribute.
const MOST_ARGUMENTS: usize = 8;

impl Argument for Callback {
    unsafe fn from_word(word: Word) -> Result<Self> {
        let is_null = word.bits == super::sentinels::of(word.form).no_conversion;
        Ok(Self { address: if is_null { 0 } else { word.bits }, form: word.form })
    }
}

impl Callback {
    pub fn address(&self) -> usize {
        self.address
    }

    pub fn is_null(&self) -> bool {
        self.address == 0
    }

    /// Fails if it is null. `name` is the parameter's.
    pub fn required(self, name: &str) -> Result<Self> {
        if self.is_null() { Err(refuse(name, Class::Arg, "is a null pointer")) } else { Ok(self) }
    }

    /// Returns what the function returns, which means nothing if that is `void`.
    ///
    /// A pointer to an `i64` serves for one to an `int`, a count or a handle of any size.
    ///
    /// # Safety
    ///
    /// It is not null, and the words are the integers and pointers that it takes.
    pub unsafe fn call(&self, words: &[usize]) -> i32 {
        type Function =
            unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> i32;
        let mut all = [0; MOST_ARGUMENTS];
        all[..words.len()].copy_from_slice(words);
        // SAFETY: The caller's promise. The calling conventions let a function ignore further arguments.
        unsafe {
            std::mem::transmute::<usize, Function>(self.address)(
                all[0], all[1], all[2], all[3], all[4], all[5], all[6], all[7],
            )
        }
    }
}

/// What a generalized request's callbacks are passed.
///
/// Other libraries pass Fortran's callbacks the program's own variable, and programs count on seeing what a callback
/// stores there. But the standard lets the variable be gone by then. So callbacks get a copy, which is written back
/// only if they change it.
pub(crate) struct ExtraState {
    value: AtomicUsize,
    /// The address of Fortran's variable.
    variable: Option<usize>,
}

impl Argument for ExtraState {
    unsafe fn from_word(word: Word) -> Result<Self> {
        // SAFETY: The caller's promise.
        let Pointer(value) = unsafe { Pointer::from_word(word) }?;
        Ok(Self { value: value.into(), variable: (word.form.is_fortran()).then_some(word.bits) })
    }
}

impl ExtraState {
    /// Runs a callback with the word that passes the state in its language.
    pub fn lend<R>(&self, callback: impl FnOnce(usize) -> R) -> R {
        let before = self.value.load(Relaxed);
        let Some(variable) = self.variable else { return callback(before) };
        let mut copy = before;
        let result = callback(&raw mut copy as usize);
        if copy != before {
            self.value.store(copy, Relaxed);
            // SAFETY: A program whose callback writes to the variable has kept it, as it must with MPICH.
            unsafe { (variable as *mut usize).write_unaligned(copy) };
        }
        result
    }
}

/// A function whose last argument is a state, with which a destructor is called in the end. MPICH's own libraries pass them.
pub(crate) struct Closure {
    function: Callback,
    destructor: Callback,
    state: usize,
}

impl Closure {
    /// Only `destructor` may be null.
    pub fn new(function: Callback, destructor: Callback, state: Pointer) -> Self {
        Self { function, destructor, state: state.0 }
    }

    pub fn call_handler(&self, handle: u32, code: i32) {
        // SAFETY: It was passed as an error handler of this form.
        unsafe { self.function.call(&[handle as usize, code as usize, self.state]) };
    }

    pub fn combine(&self, input: &Buffer, inout: &Buffer) {
        lend(inout.datatype(), |handle| {
            let words = [
                input.address() as usize,
                inout.address() as usize,
                inout.count(),
                handle as usize,
                self.state,
            ];
            // SAFETY: It was passed as an operator of this form.
            unsafe { self.function.call(&words) };
        });
    }
}

impl Drop for Closure {
    fn drop(&mut self) {
        if !self.destructor.is_null() {
            // SAFETY: A destructor takes the state.
            unsafe { self.destructor.call(&[self.state]) };
        }
    }
}

/// Fails unless a callback has returned `MPI_SUCCESS`.
pub(crate) fn check_returned(code: i32) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => {
            Err(Error::new(Class::Returned(code), format_args!("a callback returned the error code {code}")))
        }
    }
}
