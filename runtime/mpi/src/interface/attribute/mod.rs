//! Attributes and their keys.
//!
//! C keeps a pointer and Fortran an integer. Fortran reads C's pointer as an integer, and C gets the address of
//! Fortran's integer. The predefined attributes are read as if Fortran had set them.

mod predefined;

use std::sync::Arc;

pub(super) use self::predefined::Predefined;
use crate::abi::constants::{ATTRIBUTE_KEYS, MPI_KEYVAL_INVALID};
use crate::abi::*;
use crate::attribute::{Attributes, Key, Value};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::window::Window;

/// Gives a duplicate the attributes that their keys' callbacks choose.
pub(super) fn copy_attributes<T: Object + Clone>(old: &T, new: &T) -> Result<()> {
    // The program never gets the duplicate, so it could not delete those that were copied before.
    lend(old, |handle| attributes(old).copy(handle, attributes(new)))
        .inspect_err(|_| drop(delete_attributes(new)))
}

pub(super) fn delete_attributes<T: Object + Clone>(object: &T) -> Result<()> {
    lend(object, |handle| attributes(object).clear(handle))
}

fn attributes<T: Object>(object: &T) -> &Attributes {
    object.attributes().expect("objects of this kind have attributes")
}

/// The name of a predefined key, in C or in Fortran.
fn predefined_name(keyval: Int) -> Option<&'static str> {
    let is_it =
        |key: &&constants::Constant| key.get() == keyval || (!is_standard() && key.mpich + 1 == keyval);
    ATTRIBUTE_KEYS.iter().find(is_it).map(|key| key.name)
}

fn own_key<T: Object>(keyval: Int) -> Result<Arc<Key>> {
    match predefined_name(keyval) {
        Some(name) => {
            Err(Error::new(Class::Keyval, format_args!("the predefined key {name} cannot be used here")))
        }
        None => Key::find(T::KIND.noun, keyval),
    }
}

fn create_key<T: Object>(
    copy: Callback,
    delete: Callback,
    keyval: Out<Int>,
    extra_state: usize,
    width: Width,
) -> Result<()> {
    keyval.set(Key::create(T::KIND.noun, KeyFunctions::new(copy, delete, extra_state, width))?);
    Ok(())
}

fn free_key<T: Object>(keyval: InOut<Int>) -> Result<()> {
    own_key::<T>(keyval.get()?)?.free();
    keyval.set(MPI_KEYVAL_INVALID.get());
    Ok(())
}

pub(super) fn set<T: Object + Clone>(object: &T, keyval: Int, value: usize, form: Form) -> Result<()> {
    let key = own_key::<T>(keyval)?;
    lend(object, |handle| attributes(object).set(handle, key, Value::new(value, form)))
}

pub(super) fn get<T: Predefined>(object: &T, keyval: Int, form: Form) -> Result<Option<usize>> {
    let value = match predefined_name(keyval) {
        Some(name) => object.predefined(name)?,
        None => attributes(object).get(&*own_key::<T>(keyval)?),
    };
    Ok(value.map(|value| value.word(form)))
}

fn delete<T: Object + Clone>(object: &T, keyval: Int) -> Result<()> {
    let key = own_key::<T>(keyval)?;
    lend(object, |handle| attributes(object).delete(handle, &key))
}

pub fn comm_create_keyval(
    comm_copy_attr_fn: CommCopyAttrFunction,
    comm_delete_attr_fn: CommDeleteAttrFunction,
    comm_keyval: Out<Int>,
    extra_state: Pointer,
) -> Result<()> {
    create_key::<Arc<Comm>>(
        comm_copy_attr_fn,
        comm_delete_attr_fn,
        comm_keyval,
        extra_state.0,
        Width::Address,
    )
}

pub fn comm_free_keyval(comm_keyval: InOut<Int>) -> Result<()> {
    free_key::<Arc<Comm>>(comm_keyval)
}

pub fn comm_set_attr(comm: &Arc<Comm>, comm_keyval: Int, attribute_val: Pointer, form: Form) -> Result<()> {
    set(comm, comm_keyval, attribute_val.0, form)
}

pub fn comm_get_attr(
    comm: &Arc<Comm>,
    comm_keyval: Int,
    attribute_val: Out<Pointer>,
    flag: Out<bool>,
    form: Form,
) -> Result<()> {
    flag.set(get(comm, comm_keyval, form)?.map(|value| attribute_val.set(Pointer(value))).is_some());
    Ok(())
}

pub fn comm_delete_attr(comm: &Arc<Comm>, comm_keyval: Int) -> Result<()> {
    delete(comm, comm_keyval)
}

pub fn type_create_keyval(
    type_copy_attr_fn: TypeCopyAttrFunction,
    type_delete_attr_fn: TypeDeleteAttrFunction,
    type_keyval: Out<Int>,
    extra_state: Pointer,
) -> Result<()> {
    create_key::<Datatype>(type_copy_attr_fn, type_delete_attr_fn, type_keyval, extra_state.0, Width::Address)
}

pub fn type_free_keyval(type_keyval: InOut<Int>) -> Result<()> {
    free_key::<Datatype>(type_keyval)
}

pub fn type_set_attr(
    datatype: &Datatype,
    type_keyval: Int,
    attribute_val: Pointer,
    form: Form,
) -> Result<()> {
    set(datatype, type_keyval, attribute_val.0, form)
}

pub fn type_get_attr(
    datatype: &Datatype,
    type_keyval: Int,
    attribute_val: Out<Pointer>,
    flag: Out<bool>,
    form: Form,
) -> Result<()> {
    flag.set(get(datatype, type_keyval, form)?.map(|value| attribute_val.set(Pointer(value))).is_some());
    Ok(())
}

pub fn type_delete_attr(datatype: &Datatype, type_keyval: Int) -> Result<()> {
    delete(datatype, type_keyval)
}

pub fn win_create_keyval(
    win_copy_attr_fn: WinCopyAttrFunction,
    win_delete_attr_fn: WinDeleteAttrFunction,
    win_keyval: Out<Int>,
    extra_state: Pointer,
) -> Result<()> {
    create_key::<Arc<Window>>(win_copy_attr_fn, win_delete_attr_fn, win_keyval, extra_state.0, Width::Address)
}

pub fn win_free_keyval(win_keyval: InOut<Int>) -> Result<()> {
    free_key::<Arc<Window>>(win_keyval)
}

pub fn win_set_attr(win: &Arc<Window>, win_keyval: Int, attribute_val: Pointer, form: Form) -> Result<()> {
    set(win, win_keyval, attribute_val.0, form)
}

pub fn win_get_attr(
    win: &Arc<Window>,
    win_keyval: Int,
    attribute_val: Out<Pointer>,
    flag: Out<bool>,
    form: Form,
) -> Result<()> {
    flag.set(get(win, win_keyval, form)?.map(|value| attribute_val.set(Pointer(value))).is_some());
    Ok(())
}

pub fn win_delete_attr(win: &Arc<Window>, win_keyval: Int) -> Result<()> {
    delete(win, win_keyval)
}

// The deprecated forms, whose values are default integers in Fortran.

pub fn keyval_create(
    copy_fn: CommCopyAttrFunction,
    delete_fn: CommDeleteAttrFunction,
    keyval: Out<Int>,
    extra_state: OldPointer,
) -> Result<()> {
    create_key::<Arc<Comm>>(copy_fn, delete_fn, keyval, extra_state.0, Width::Integer)
}

pub fn keyval_free(keyval: InOut<Int>) -> Result<()> {
    free_key::<Arc<Comm>>(keyval)
}

pub fn attr_put(comm: &Arc<Comm>, keyval: Int, attribute_val: OldPointer, form: Form) -> Result<()> {
    set(comm, keyval, attribute_val.0, form)
}

pub fn attr_get(
    comm: &Arc<Comm>,
    keyval: Int,
    attribute_val: Out<OldPointer>,
    flag: Out<bool>,
    form: Form,
) -> Result<()> {
    flag.set(get(comm, keyval, form)?.map(|value| attribute_val.set(OldPointer(value))).is_some());
    Ok(())
}

pub fn attr_delete(comm: &Arc<Comm>, keyval: Int) -> Result<()> {
    delete(comm, keyval)
}
