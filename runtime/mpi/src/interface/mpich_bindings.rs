//! What MPICH's own libraries for C++ and Fortran, and programs that know MPICH, call beyond the standard.
//!
//! The headers do not declare these.

use std::any::Any;
use std::sync::Arc;

use super::attribute::{self, Predefined};
use super::handlers::new_handler;
use crate::abi::*;
use crate::attribute::Key;
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::errhandler::ErrorHandler;
use crate::file::File;
use crate::op::Op;
use crate::session::Session;
use crate::window::Window;

pub fn mpii_keyval_set_proxy(keyval: Int, copy_proxy: Callback, delete_proxy: Callback) -> Result<()> {
    let key = Key::find_any(keyval)?;
    if let Some(functions) = (key.callbacks() as &dyn Any).downcast_ref::<KeyFunctions>() {
        functions.proxies.get_or_init(|| (copy_proxy, delete_proxy));
    }
    Ok(())
}

pub fn mpii_op_set_cxx(op: &Op, proxy: Callback) -> Result<()> {
    Proxied::set_proxy(op, proxy.required("proxy")?);
    Ok(())
}

pub fn mpii_errhandler_set_cxx(errhandler: &ErrorHandler, proxy: Callback) -> Result<()> {
    Proxied::set_proxy(errhandler, proxy.required("proxy")?);
    Ok(())
}

/// `value_type` is 0 for a pointer, and else one of Fortran's integers.
fn form_of(value_type: Int) -> Form {
    if value_type == 0 { Form::C } else { Form::Fortran }
}

fn get<T: Predefined>(
    object: &T,
    keyval: Int,
    value: Out<Pointer>,
    flag: Out<bool>,
    value_type: Int,
) -> Result<()> {
    flag.set(
        attribute::get(object, keyval, form_of(value_type))?.map(|word| value.set(Pointer(word))).is_some(),
    );
    Ok(())
}

fn create_handler<T: Object>(
    function: Callback,
    destructor: Callback,
    state: Pointer,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    let closure = Closure::new(function.required("errhandler_fn")?, destructor, state);
    errhandler.set(new_handler::<T>(move |handle, code| closure.call_handler(handle, code)));
    Ok(())
}

pub fn mpii_comm_set_attr(object: &Arc<Comm>, keyval: Int, value: Pointer, value_type: Int) -> Result<()> {
    attribute::set(object, keyval, value.0, form_of(value_type))
}

pub fn mpii_comm_get_attr(
    object: &Arc<Comm>,
    keyval: Int,
    value: Out<Pointer>,
    flag: Out<bool>,
    value_type: Int,
) -> Result<()> {
    get(object, keyval, value, flag, value_type)
}

pub fn mpix_comm_create_errhandler_x(
    function: Callback,
    destructor: Callback,
    state: Pointer,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    create_handler::<Arc<Comm>>(function, destructor, state, errhandler)
}

pub fn mpix_session_create_errhandler_x(
    function: Callback,
    destructor: Callback,
    state: Pointer,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    create_handler::<Arc<Session>>(function, destructor, state, errhandler)
}

pub fn mpii_type_set_attr(object: &Datatype, keyval: Int, value: Pointer, value_type: Int) -> Result<()> {
    attribute::set(object, keyval, value.0, form_of(value_type))
}

pub fn mpii_type_get_attr(
    object: &Datatype,
    keyval: Int,
    value: Out<Pointer>,
    flag: Out<bool>,
    value_type: Int,
) -> Result<()> {
    get(object, keyval, value, flag, value_type)
}

pub fn mpix_op_create_x(
    function: Callback,
    destructor: Callback,
    commute: bool,
    state: Pointer,
    op: Out<Op>,
) -> Result<()> {
    let closure = Closure::new(function.required("user_fn")?, destructor, state);
    op.set(Op::user(move |input, inout| closure.combine(input, inout), commute));
    Ok(())
}

// No buffer may be in a GPU's memory.

#[allow(non_snake_case, reason = "the symbol has these capitals")]
pub fn mpix_GPU_query_support(_gpu_type: Int, is_supported: Out<bool>) -> Result<()> {
    is_supported.set(false);
    Ok(())
}

pub fn mpix_query_cuda_support() -> Int {
    0
}

pub fn mpix_query_hip_support() -> Int {
    0
}

pub fn mpix_query_ze_support() -> Int {
    0
}

pub fn mpii_win_set_attr(object: &Arc<Window>, keyval: Int, value: Pointer, value_type: Int) -> Result<()> {
    attribute::set(object, keyval, value.0, form_of(value_type))
}

pub fn mpii_win_get_attr(
    object: &Arc<Window>,
    keyval: Int,
    value: Out<Pointer>,
    flag: Out<bool>,
    value_type: Int,
) -> Result<()> {
    get(object, keyval, value, flag, value_type)
}

pub fn mpix_win_create_errhandler_x(
    function: Callback,
    destructor: Callback,
    state: Pointer,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    create_handler::<Arc<Window>>(function, destructor, state, errhandler)
}

pub fn mpix_file_create_errhandler_x(
    function: Callback,
    destructor: Callback,
    state: Pointer,
    errhandler: Out<ErrorHandler>,
) -> Result<()> {
    create_handler::<Arc<File>>(function, destructor, state, errhandler)
}
