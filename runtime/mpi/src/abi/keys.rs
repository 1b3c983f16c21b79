//! Calling the program's functions that copy and delete attributes.

use std::sync::{Arc, OnceLock};

use super::{Callback, Form, Result, check_returned, is_standard};
use crate::attribute::{Callbacks, Value};

/// The standard interface's `MPI_COMM_DUP_FN`, which is no function.
const STANDARD_DUPLICATE: usize = 1;

/// What Fortran's callbacks take values as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Width {
    /// In the deprecated calls.
    Integer,
    Address,
}

pub(crate) struct KeyFunctions {
    copy: Callback,
    delete: Callback,
    extra_state: usize,
    width: Width,
    /// Through which MPICH's libraries for C++ and Fortran want `copy` and `delete` to be called.
    pub proxies: OnceLock<(Callback, Callback)>,
}

impl Value {
    pub(crate) fn new(word: usize, form: Form) -> Self {
        if form.is_fortran() { Self::Integer(Arc::new(word as i64)) } else { Self::Pointer(word) }
    }

    pub(crate) fn word(&self, form: Form) -> usize {
        match self {
            Self::Pointer(pointer) => *pointer,
            Self::Integer(integer) if form.is_fortran() => **integer as usize,
            Self::Integer(integer) => Arc::as_ptr(integer) as usize,
        }
    }

    fn form(&self) -> Form {
        if matches!(self, Self::Integer(_)) { Form::Fortran } else { Form::C }
    }
}

fn address<T>(variable: &mut T) -> usize {
    std::ptr::from_mut(variable) as usize
}

impl KeyFunctions {
    pub fn new(copy: Callback, delete: Callback, extra_state: usize, width: Width) -> Self {
        Self { copy, delete, extra_state, width, proxies: OnceLock::new() }
    }
}

/// Calls a Fortran callback with the addresses of `words`, and returns the error code that it leaves in the last.
///
/// # Safety
///
/// It takes so many integers or logicals.
unsafe fn call_fortran(callback: Callback, words: &mut [usize]) -> i32 {
    let addresses: Vec<usize> = words.iter_mut().map(address).collect();
    // SAFETY: The caller's promise.
    unsafe { callback.call(&addresses) };
    words[words.len() - 1] as i32
}

impl Callbacks for KeyFunctions {
    fn copy(&self, owner: u32, key: i32, value: &Value) -> Result<Option<Value>> {
        if self.copy.is_null() {
            return Ok(None);
        }
        if is_standard() && self.copy.address() == STANDARD_DUPLICATE {
            return Ok(Some(value.clone()));
        }
        let (owner, key, state, mut copy, mut flag) =
            (owner as usize, key as usize, self.extra_state, 0_usize, 0_i32);
        let form = if self.proxies.get().is_some() { value.form() } else { self.copy.form };
        let word = value.word(form);
        // SAFETY: These are the parameters of a proxy, and of a copy function in each language.
        check_returned(unsafe {
            match self.proxies.get() {
                Some((proxy, _)) => {
                    let (function, is_integer) = (self.copy.address(), usize::from(form.is_fortran()));
                    proxy.call(&[
                        function,
                        owner,
                        key,
                        state,
                        is_integer,
                        word,
                        address(&mut copy),
                        address(&mut flag),
                    ])
                }
                None if form.is_fortran() => {
                    let mut words = [owner, key, state, word, 0, 0, 0];
                    let code = call_fortran(self.copy, &mut words);
                    let [.., copied, is_copied, _] = words;
                    copy = if self.width == Width::Integer { copied as i32 as usize } else { copied };
                    flag = is_copied as i32;
                    code
                }
                None => self.copy.call(&[owner, key, state, word, address(&mut copy), address(&mut flag)]),
            }
        })?;
        // A value that is copied as it is keeps its language, and the memory that C's pointer to it leads to.
        Ok((flag != 0).then(|| if copy == word { value.clone() } else { Value::new(copy, form) }))
    }

    fn delete(&self, owner: u32, key: i32, value: &Value) -> Result<()> {
        if self.delete.is_null() {
            return Ok(());
        }
        let (owner, key, state, form) = (owner as usize, key as usize, self.extra_state, self.delete.form);
        // SAFETY: These are the parameters of a proxy, and of a delete function in each language.
        check_returned(unsafe {
            match self.proxies.get() {
                Some((_, proxy)) => {
                    let (function, is_integer) =
                        (self.delete.address(), usize::from(value.form() == Form::Fortran));
                    proxy.call(&[function, owner, key, is_integer, value.word(value.form()), state])
                }
                None if form.is_fortran() => {
                    call_fortran(self.delete, &mut [owner, key, value.word(form), state, 0])
                }
                None => self.delete.call(&[owner, key, value.word(form), state]),
            }
        })
    }
}
