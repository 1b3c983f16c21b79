//! Every constant, with its value in MPICH's binary interface and then in the standard one.
//!
//! The build script writes the headers from these same files, so they use nothing else of the crate.

#![allow(dead_code, reason = "many constants are there only for the headers")]

mod errors;
mod handles;
mod integers;

pub use self::errors::*;
pub use self::handles::*;
pub use self::integers::*;

/// The version of the standard that the library follows.
pub const VERSION: (i32, i32) = (5, 0);

/// In place of a value that the standard interface lacks.
const ABSENT: i32 = i32::MIN;

#[derive(Debug, Clone, Copy)]
pub struct Constant {
    pub name: &'static str,
    pub mpich: i32,
    pub standard: i32,
}

macro_rules! constants {
    ($list:ident: $($name:ident = $mpich:expr, $standard:expr;)*) => {
        $(pub const $name: Constant = Constant { name: stringify!($name), mpich: $mpich, standard: $standard };)*
        pub const $list: &[Constant] = &[$($name),*];
    };
}
use constants;
