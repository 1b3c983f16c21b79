//! Generalized requests, and the fields of a status that their callbacks and the program read and write.

#![allow(unsafe_code, reason = "it calls the program's functions")]

use crate::abi::*;
use crate::request::{Callbacks, Request};
use crate::status::Status;

struct Functions {
    query: Callback,
    free: Callback,
    cancel: Callback,
    extra_state: ExtraState,
}

impl Functions {
    /// Calls a function with the extra state and then `argument`, unless it is null.
    ///
    /// # Safety
    ///
    /// `argument` is what the function takes after the extra state.
    unsafe fn call(&self, function: Callback, argument: Option<usize>) -> Result<()> {
        if function.is_null() {
            return Ok(());
        }
        let mut ierror = 0i32;
        let returned = self.extra_state.lend(|first| {
            let words: Vec<usize> =
                [Some(first), argument, Some(&raw mut ierror as usize)].into_iter().flatten().collect();
            // SAFETY: The caller's promise. C ignores the last word.
            unsafe { function.call(&words) }
        });
        check_returned(if function.form.is_fortran() { ierror } else { returned })
    }
}

impl Callbacks for Functions {
    fn query(&self) -> Result<Status> {
        // SAFETY: It takes the address of a status.
        StatusMemory::filled_by(|status| unsafe { self.call(self.query, Some(status)) })
    }

    fn free(&self) -> Result<()> {
        // SAFETY: It takes nothing more.
        unsafe { self.call(self.free, None) }
    }

    fn cancel(&self, is_complete: bool) -> Result<()> {
        let mut flag = usize::from(is_complete);
        let argument = if self.cancel.form.is_fortran() { &raw mut flag as usize } else { flag };
        // SAFETY: It takes a flag.
        unsafe { self.call(self.cancel, Some(argument)) }
    }
}

pub fn grequest_start(
    query_fn: GrequestQueryFunction,
    free_fn: GrequestFreeFunction,
    cancel_fn: GrequestCancelFunction,
    extra_state: ExtraState,
    request: Out<Request>,
) -> Result<()> {
    let functions = Functions { query: query_fn, free: free_fn, cancel: cancel_fn, extra_state };
    request.set(Request::generalized(functions));
    Ok(())
}

pub fn grequest_complete(request: &Request) -> Result<()> {
    request
        .as_generalized()
        .ok_or_else(|| Error::new(Class::Request, "the request is no generalized one"))?
        .complete()
}

pub fn test_cancelled(status: StatusIn, flag: Out<bool>) -> Result<()> {
    flag.set(status.get().is_cancelled);
    Ok(())
}

pub fn status_set_cancelled(status: StatusMut, flag: bool) -> Result<()> {
    status.set_private(status.get().bytes, flag);
    Ok(())
}

pub fn status_get_source(status: StatusIn, source: Out<Int>) -> Result<()> {
    source.set(status.source());
    Ok(())
}

pub fn status_set_source(status: StatusMut, source: Int) -> Result<()> {
    status.set_source(source);
    Ok(())
}

pub fn status_get_tag(status: StatusIn, tag: Out<Int>) -> Result<()> {
    tag.set(status.tag());
    Ok(())
}

pub fn status_set_tag(status: StatusMut, tag: Int) -> Result<()> {
    status.set_tag(tag);
    Ok(())
}

pub fn status_get_error(status: StatusIn, error: Out<Int>) -> Result<()> {
    error.set(status.error());
    Ok(())
}

pub fn status_set_error(status: StatusMut, error: Int) -> Result<()> {
    status.set_error(error);
    Ok(())
}
