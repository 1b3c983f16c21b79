//! The way from an exported symbol to its function, and from a failure to an error handler.
//!
//! A symbol is a few instructions that put the return address into the first floating-point argument, which no MPI
//! function uses, and jump on. Reports turn that address into the line of the call.

use std::any::Any;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Class, Error, Form, Object, Result, codes, error_code, handle_of};
use crate::call::{self, Call};
use crate::errhandler::ErrorHandler;

/// Defines symbols that lead to `$target`, whose last parameter is the return address as the bits of an `f64`.
macro_rules! export {
    ($target:path: $($symbol:ident)*) => {$(
        #[unsafe(naked)]
        #[allow(non_snake_case)]
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C-unwind" fn $symbol() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("movq xmm0, qword ptr [rsp]", "jmp {}", sym $target);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("fmov d0, x30", "b {}", sym $target);
        }
    )*};
}
pub(crate) use export;

/// An error handler, and the handle of the object that has it.
pub(crate) type Recipient = (ErrorHandler, u32);

/// One of MPI's functions, in all its forms.
pub(crate) struct Function {
    pub name: &'static str,
    /// Converts the words of the arguments and calls the function.
    pub run: unsafe fn(Form, &[usize]) -> Result<()>,
    /// Finds whom an error goes to, from the same words.
    pub recipient: unsafe fn(Form, &[usize]) -> Recipient,
}

thread_local! {
    /// It has no destructor, since the program's exit handlers run after those and may call MPI. Between calls it is empty.
    static CHOSEN: ManuallyDrop<RefCell<Option<Recipient>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Sends the error that the call is about to return to this object's handler.
#[cold]
pub(crate) fn raise_on<T: Object>(object: &T) {
    CHOSEN.with(|chosen| chosen.replace(recipient_of(object)));
}

pub(crate) fn recipient_of<T: Object>(object: &T) -> Option<Recipient> {
    Some((object.error_handler()?.lock().clone(), handle_of(object).unwrap_or_else(|| T::KIND.null())))
}

impl Function {
    /// Returns the call's error code.
    ///
    /// # Safety
    ///
    /// The words are the arguments of this form, and keep MPI's rules for pointers.
    #[inline]
    pub unsafe fn enter(&'static self, form: Form, words: &[usize], return_address: f64) -> i32 {
        let outer =
            call::replace(Call { name: &self.name, return_address: return_address.to_bits() as usize });
        // SAFETY: The caller's promise.
        let result = catch_unwind(AssertUnwindSafe(|| unsafe { (self.run)(form, words) }));
        let code = match result.unwrap_or_else(|panic| Err(panicked(&*panic))) {
            Ok(()) => 0,
            // SAFETY: The caller's promise.
            Err(error) => unsafe { self.fail(form, words, &error) },
        };
        call::replace(outer);
        code
    }

    /// The handler runs outside `catch_unwind`, since one in C++ may throw.
    #[cold]
    unsafe fn fail(&self, form: Form, words: &[usize], error: &Error) -> i32 {
        let chosen = CHOSEN.with(|chosen| chosen.take());
        // SAFETY: The caller's promise.
        notify(chosen.unwrap_or_else(|| unsafe { (self.recipient)(form, words) }), error)
    }
}

/// Tells a handler of an error, and returns the error's code.
pub(crate) fn notify((handler, handle): Recipient, error: &Error) -> i32 {
    let code = error_code(error);
    match handler {
        ErrorHandler::Fatal | ErrorHandler::Abort => abort(error, code),
        ErrorHandler::Return | ErrorHandler::Throw => {}
        ErrorHandler::Function(function) => (function.call)(handle, code),
    }
    code
}

/// The body of a function that only exists so that programs which import it can be loaded.
pub(crate) fn unsupported(_: Form, _: &[usize]) -> Result<()> {
    Err(Error::new(Class::UnsupportedOperation, "tierlink does not support this function"))
}

/// Stores a call's code in Fortran's last argument.
///
/// # Safety
///
/// `ierror` is null or points to an integer.
pub(crate) unsafe fn tell_fortran(ierror: usize, code: i32) {
    if ierror != 0 {
        // SAFETY: The caller's promise.
        unsafe { (ierror as *mut i32).write_unaligned(code) }
    }
}

#[cold]
fn panicked(panic: &(dyn Any + Send)) -> Error {
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    Error::new(Class::Intern, message.unwrap_or("the library panicked"))
}

/// Ends the job, with the error's class as its status where that fits.
fn abort(error: &Error, code: i32) -> ! {
    let class = codes::class_of(code).ok().and_then(|class| u8::try_from(class).ok());
    crate::process::abort(class.filter(|&class| class != 0).unwrap_or(1), &error.describe())
}
