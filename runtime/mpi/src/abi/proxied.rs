//! The program's operators and error handlers.
//!
//! MPICH 4.0's C++ classes register a function that takes their objects as if it took handles. They then name a *proxy*,
//! which is passed the handles and the function, and calls that.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::constants::{FILE, WINDOW};
use super::{Callback, Object, lend};
use crate::datatype::Buffer;

/// By the identity of the operator or handler that calls each.
static FUNCTIONS: Mutex<BTreeMap<usize, Weak<Proxied>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Proxied {
    /// It is not null.
    function: Callback,
    proxy: OnceLock<Callback>,
}

impl Proxied {
    /// The object that `make` builds around a function that is not null.
    pub fn within<T: Object>(function: Callback, make: impl FnOnce(Arc<Self>) -> T) -> T {
        let proxied = Arc::new(Self { function, proxy: OnceLock::new() });
        let (weak, object) = (Arc::downgrade(&proxied), make(proxied));
        let mut functions = FUNCTIONS.lock();
        functions.retain(|_, function| function.strong_count() > 0);
        functions.extend(object.identity().map(|identity| (identity, weak)));
        object
    }

    /// `proxy` is not null.
    pub fn set_proxy<T: Object>(object: &T, proxy: Callback) {
        if let Some(proxied) =
            object.identity().and_then(|identity| FUNCTIONS.lock().get(&identity)?.upgrade())
        {
            proxied.proxy.get_or_init(|| proxy);
        }
    }

    /// Calls an operator. One that counts with an `int` gets a long buffer in pieces.
    pub fn combine(&self, input: &Buffer, inout: &Buffer) {
        let most = if self.function.form.is_large() { usize::MAX } else { i32::MAX as usize };
        lend(inout.datatype(), |handle| {
            for first in (0..inout.count()).step_by(most) {
                let (mut count, mut handle) = (most.min(inout.count() - first), handle as usize);
                let [input, inout] =
                    [input, inout].map(|buffer| buffer.slice(first, count).address() as usize);
                // SAFETY: These are the parameters of a proxy, and of an operator in C and in Fortran.
                unsafe {
                    match self.proxy.get() {
                        Some(proxy) => proxy.call(&[input, inout, count, handle, self.function.address()]),
                        None => self.function.call(&[
                            input,
                            inout,
                            &raw mut count as usize,
                            &raw mut handle as usize,
                        ]),
                    }
                };
            }
        });
    }

    /// Calls the error handler of a `T`, which takes both by their addresses in every language.
    pub fn call_handler<T: Object>(&self, handle: u32, mut code: i32) {
        let mut handle = u64::from(handle);
        let (handle, code) = (&raw mut handle as usize, &raw mut code as usize);
        // A proxy takes 0 for a communicator, 1 for a file and 2 for a window.
        let kind = [FILE.mark, WINDOW.mark]
            .iter()
            .position(|&mark| mark == T::KIND.mark)
            .map_or(0, |place| place + 1);
        // SAFETY: These are the parameters of a proxy, and of a handler.
        unsafe {
            match self.proxy.get() {
                Some(proxy) => proxy.call(&[kind, handle, code, self.function.address()]),
                None => self.function.call(&[handle, code]),
            }
        };
    }
}
