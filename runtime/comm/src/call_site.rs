//! Which call a program made, and where.

use std::panic::Location;
use std::sync::OnceLock;

static LOCATOR: OnceLock<fn(usize) -> String> = OnceLock::new();

/// A call that a program in another language made.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    /// The function's name, behind one word so that a call is cheap to pass.
    pub name: &'static &'static str,
    /// Where in the program the function returns to.
    pub return_address: usize,
}

/// Gives the function that turns a return address into words, such as "melt.c:41". It is called only for an error, a
/// report or a trace, perhaps under the engine's lock. The first one that is given stays.
pub fn set_locator(locate: fn(usize) -> String) {
    LOCATOR.get_or_init(|| locate);
}

/// A public call: its name, and the place in the program that made it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CallSite {
    pub name: &'static str,
    origin: Origin,
}

#[derive(Debug, Clone, Copy)]
enum Origin {
    Source(&'static Location<'static>),
    ReturnAddress(usize),
}

impl From<Call> for CallSite {
    #[inline(always)]
    fn from(call: Call) -> Self {
        Self { name: call.name, origin: Origin::ReturnAddress(call.return_address) }
    }
}

impl CallSite {
    #[track_caller]
    #[inline]
    pub fn here(name: &'static str) -> Self {
        Self { name, origin: Origin::Source(Location::caller()) }
    }

    /// A part of this call that goes by another name.
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Whether a program in another language made it, and so knows it by another name than tierlink's.
    pub fn is_foreign(&self) -> bool {
        matches!(self.origin, Origin::ReturnAddress(_))
    }

    /// Differs between places in the program, and is cheap.
    #[inline]
    pub fn key(&self) -> usize {
        match self.origin {
            Origin::Source(location) => std::ptr::from_ref(location).addr(),
            Origin::ReturnAddress(address) => address,
        }
    }

    /// The place in words: its file and line, where those are known.
    pub fn line(&self) -> String {
        match (self.origin, LOCATOR.get()) {
            (Origin::Source(location), _) => format!("{}:{}", location.file(), location.line()),
            (Origin::ReturnAddress(address), Some(locate)) => locate(address),
            (Origin::ReturnAddress(address), None) => format!("{address:#x}"),
        }
    }
}
