//! Windows: how they are made, what they hold, and their epochs.

#![allow(unsafe_code)]

use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::*;
use crate::attribute::Attributes;
use crate::comm::Comm;
use crate::datatype::{Buffer, Datatype};
use crate::errhandler::ErrorHandler;
use crate::group::Group;
use crate::info::Info;
use crate::status::Peer;
use crate::window::{LockMode, Window};

object!(Arc<Window>, WINDOW, {
    fn attributes(&self) -> Option<&Attributes> {
        Some(&self.attributes)
    }

    fn error_handler(&self) -> Option<&Mutex<ErrorHandler>> {
        Some(&self.error_handler)
    }
});

enumeration!(LockMode, Class::Locktype, { Exclusive = MPI_LOCK_EXCLUSIVE, Shared = MPI_LOCK_SHARED });

fn size_of(size: Aint) -> Result<usize> {
    size.try_into().map_err(|_| Error::new(Class::Size, format_args!("the size is {size}")))
}

fn unit_of(Displacement(unit): Displacement) -> Result<usize> {
    let positive = usize::try_from(unit).ok().filter(|&unit| unit > 0);
    positive.ok_or_else(|| {
        Error::new(Class::Disp, format_args!("the displacement unit is {unit}, but must be positive"))
    })
}

fn memory_of(base: BufMut, size: Aint) -> Result<Buffer> {
    let (base, size) = (base.address()?, size_of(size)?);
    if base.is_null() && size > 0 {
        return Err(Error::new(Class::Arg, format_args!("the base of {size} bytes is null")));
    }
    // SAFETY: MPI's rule that a window's memory stays valid until it is detached or the window is freed.
    unsafe { Buffer::new(base, size, Datatype::BYTE) }
}

/// Checks that `assert` has only modes that the standard defines, and returns whether it has this one.
#[inline(always)]
fn asserts(assert: Int, mode: i32) -> Result<bool> {
    use constants::{
        MPI_MODE_NOCHECK, MPI_MODE_NOPRECEDE, MPI_MODE_NOPUT, MPI_MODE_NOSTORE, MPI_MODE_NOSUCCEED,
    };
    let modes =
        [&MPI_MODE_NOCHECK, &MPI_MODE_NOSTORE, &MPI_MODE_NOPUT, &MPI_MODE_NOPRECEDE, &MPI_MODE_NOSUCCEED];
    if modes.iter().fold(assert, |unknown, mode| unknown & !mode.get()) != 0 {
        return Err(Error::new(
            Class::Assert,
            format_args!("assert is {assert}, which is no sum of MPI_MODE constants"),
        ));
    }
    Ok(assert & mode != 0)
}

pub fn win_create(
    base: BufMut,
    size: Aint,
    disp_unit: Displacement,
    info: Info,
    comm: &Comm,
    win: Out<Arc<Window>>,
) -> Result<()> {
    win.set(Arc::new(Window::create(comm, &memory_of(base, size)?, unit_of(disp_unit)?, &info)?));
    Ok(())
}

pub fn win_allocate(
    size: Aint,
    disp_unit: Displacement,
    info: Info,
    comm: &Comm,
    baseptr: Out<Pointer>,
    win: Out<Arc<Window>>,
) -> Result<()> {
    let window = Window::allocate(comm, size_of(size)?, unit_of(disp_unit)?, &info)?;
    baseptr.set(Pointer(window.base()));
    win.set(Arc::new(window));
    Ok(())
}

pub fn win_allocate_shared(
    size: Aint,
    disp_unit: Displacement,
    info: Info,
    comm: &Comm,
    baseptr: Out<Pointer>,
    win: Out<Arc<Window>>,
) -> Result<()> {
    let window = Window::allocate_shared(comm, size_of(size)?, unit_of(disp_unit)?, &info)?;
    baseptr.set(Pointer(window.base()));
    win.set(Arc::new(window));
    Ok(())
}

pub fn win_shared_query(
    win: &Window,
    rank: Peer,
    size: Out<Aint>,
    disp_unit: Out<Displacement>,
    baseptr: Out<Pointer>,
) -> Result<()> {
    let segment = win.shared_segment(rank)?;
    size.set(segment.size.cast_signed());
    disp_unit.set(Displacement(segment.displacement_unit.cast_signed()));
    baseptr.set(Pointer(segment.base));
    Ok(())
}

pub fn win_create_dynamic(info: Info, comm: &Comm, win: Out<Arc<Window>>) -> Result<()> {
    win.set(Arc::new(Window::create_dynamic(comm, &info)?));
    Ok(())
}

pub fn win_attach(win: &Window, base: BufMut, size: Aint) -> Result<()> {
    win.attach(&memory_of(base, size)?)
}

pub fn win_detach(win: &Window, base: Buf) -> Result<()> {
    win.detach(base.address()?.addr())
}

pub fn win_free(win: HandleMut<Arc<Window>>) -> Result<()> {
    let window = win.object()?;
    window.check_closed()?;
    // After a loss the window is freed all the same, since the program has no other way to get its memory back.
    let finished = window.finish().inspect_err(|_| raise_on(window));
    finished.and(win.free())
}

pub fn win_get_group(win: &Window, group: Out<Group>) -> Result<()> {
    group.set(win.comm().group().clone());
    Ok(())
}

pub fn win_set_name(win: &Window, win_name: String) -> Result<()> {
    *win.name.lock() = win_name;
    Ok(())
}

pub fn win_get_name(win: Option<&Window>, win_name: TextOut, resultlen: Out<usize>) -> Result<()> {
    let name = win.map_or_else(|| "MPI_WIN_NULL".to_owned(), |win| win.name.lock().clone());
    resultlen.set(win_name.set(&name, constants::MPI_MAX_OBJECT_NAME.get() as usize)?);
    Ok(())
}

pub fn win_set_info(win: &Window, info: Info) -> Result<()> {
    win.set_info(&info);
    Ok(())
}

pub fn win_get_info(win: &Window, info_used: Out<Info>) -> Result<()> {
    info_used.set(win.info());
    Ok(())
}

pub fn win_fence(assert: Int, win: &Window) -> Result<()> {
    win.fence(!asserts(assert, constants::MPI_MODE_NOSUCCEED.get())?)
}

pub fn win_post(group: &Group, assert: Int, win: &Window) -> Result<()> {
    asserts(assert, 0)?;
    win.post(group)
}

pub fn win_start(group: &Group, assert: Int, win: &Window) -> Result<()> {
    asserts(assert, 0)?;
    win.start(group)
}

pub fn win_complete(win: &Window) -> Result<()> {
    win.complete()
}

pub fn win_wait(win: &Window) -> Result<()> {
    win.wait()
}

pub fn win_test(win: &Window, flag: Out<bool>) -> Result<()> {
    flag.set(win.test()?);
    Ok(())
}

pub fn win_lock(lock_type: LockMode, rank: Peer, assert: Int, win: &Window) -> Result<()> {
    win.lock(rank, lock_type, asserts(assert, constants::MPI_MODE_NOCHECK.get())?)
}

pub fn win_unlock(rank: Peer, win: &Window) -> Result<()> {
    win.unlock(rank)
}

pub fn win_lock_all(assert: Int, win: &Window) -> Result<()> {
    win.lock_all(asserts(assert, constants::MPI_MODE_NOCHECK.get())?)
}

pub fn win_unlock_all(win: &Window) -> Result<()> {
    win.unlock_all()
}

pub fn win_flush(rank: Peer, win: &Window) -> Result<()> {
    win.flush(Some(rank))
}

pub fn win_flush_all(win: &Window) -> Result<()> {
    win.flush(None)
}

pub fn win_flush_local(rank: Peer, win: &Window) -> Result<()> {
    win.flush_local(Some(rank))
}

pub fn win_flush_local_all(win: &Window) -> Result<()> {
    win.flush_local(None)
}

pub fn win_sync(win: &Window) -> Result<()> {
    win.sync()
}
