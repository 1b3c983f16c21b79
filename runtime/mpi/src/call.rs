//! The MPI call that this thread is in, and the line of the program that made it.

use std::cell::Cell;
use std::ffi::c_void;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
pub(crate) use tierlink::untyped::Call;

thread_local! {
    static CURRENT: Cell<Call> = const { Cell::new(Call { name: &"MPI", return_address: 0 }) };
}

/// Reading debug information is slow, and a blocked rank reports its call with every heartbeat.
static PLACES: Mutex<Option<FxHashMap<usize, String>>> = Mutex::new(None);

#[inline(always)]
pub(crate) fn current() -> Call {
    CURRENT.get()
}

/// Returns the call before, which is current again once this one returns: a callback may call MPI.
#[inline(always)]
pub(crate) fn replace(call: Call) -> Call {
    CURRENT.replace(call)
}

/// A return address in words: "melt.c:41" with debug information, and else the function's name if that is known.
pub(crate) fn locate(return_address: usize) -> String {
    let mut places = PLACES.lock();
    places.get_or_insert_default().entry(return_address).or_insert_with(|| resolve(return_address)).clone()
}

fn resolve(return_address: usize) -> String {
    let mut place = None;
    // The first symbol is the innermost of the functions that were inlined there.
    backtrace::resolve(return_address as *mut c_void, |symbol| {
        let line = symbol.filename().zip(symbol.lineno());
        let line = line.map(|(file, line)| format!("{}:{line}", file.display()));
        place = place.take().or(line).or_else(|| symbol.name().map(|name| format!("in {name}")));
    });
    place.unwrap_or_else(|| "in code without debug information".to_owned())
}
