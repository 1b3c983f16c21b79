//! The library's symbols, which the build script generates from the functions in [`crate::interface`].

#![allow(unsafe_code, reason = "the program calls these, and vouches for its pointers")]
#![allow(non_snake_case, unused_variables, clippy::undocumented_unsafe_blocks, clippy::too_many_arguments)]

use crate::abi::entry::{Function, Recipient, export, tell_fortran, unsupported};
use crate::abi::{Argument, Form, Held, Result, Word};
use crate::interface::handlers::{Owner, recipient};

type HeldComm = Held<std::sync::Arc<crate::comm::Comm>>;

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
