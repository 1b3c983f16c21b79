//! Opening files, their views and pointers, and data representations.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::constants::*;
use crate::abi::*;
use crate::comm::Comm;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::errhandler::ErrorHandler;
use crate::file::{self, Converter, Direction, File, Mode, Representation, View, Whence};
use crate::group::Group;
use crate::info::Info;

object!(Arc<File>, FILE, {
    fn error_handler(&self) -> Option<&Mutex<ErrorHandler>> {
        Some(&self.error_handler)
    }
});

enumeration!(Whence, Class::Arg, { Start = MPI_SEEK_SET, Current = MPI_SEEK_CUR, End = MPI_SEEK_END });

fn encode_mode(mode: Mode) -> Int {
    let bits = [
        (mode.reads && !mode.writes, MPI_MODE_RDONLY),
        (!mode.reads && mode.writes, MPI_MODE_WRONLY),
        (mode.reads && mode.writes, MPI_MODE_RDWR),
        (mode.creates, MPI_MODE_CREATE),
        (mode.is_exclusive, MPI_MODE_EXCL),
        (mode.deletes_on_close, MPI_MODE_DELETE_ON_CLOSE),
        (mode.is_unique, MPI_MODE_UNIQUE_OPEN),
        (mode.is_sequential, MPI_MODE_SEQUENTIAL),
        (mode.appends, MPI_MODE_APPEND),
    ];
    bits.into_iter().filter(|&(is_set, _)| is_set).map(|(_, bit)| bit.get()).sum()
}

fn decode_mode(amode: Int) -> Result<Mode> {
    let has = |bit: Constant| amode & bit.get() != 0;
    let mode = Mode {
        reads: has(MPI_MODE_RDONLY) || has(MPI_MODE_RDWR),
        writes: has(MPI_MODE_WRONLY) || has(MPI_MODE_RDWR),
        creates: has(MPI_MODE_CREATE),
        is_exclusive: has(MPI_MODE_EXCL),
        deletes_on_close: has(MPI_MODE_DELETE_ON_CLOSE),
        is_unique: has(MPI_MODE_UNIQUE_OPEN),
        is_sequential: has(MPI_MODE_SEQUENTIAL),
        appends: has(MPI_MODE_APPEND),
    };
    if encode_mode(mode) != amode || !(mode.reads || mode.writes) {
        let cause = format_args!(
            "the access mode {amode} must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR, and no \
             unknown bit"
        );
        return Err(Error::new(Class::Amode, cause));
    }
    Ok(mode)
}

pub fn file_open(
    comm: &Comm,
    filename: PathBuf,
    amode: Int,
    info: Info,
    fh: Out<Option<Arc<File>>>,
) -> Result<()> {
    fh.set(None);
    fh.set(Some(Arc::new(File::open(comm, &filename, decode_mode(amode), &info)?)));
    Ok(())
}

pub fn file_close(fh: HandleMut<Arc<File>>) -> Result<()> {
    let file = fh.object()?;
    let closed = file.close().inspect_err(|_| raise_on(file));
    fh.free().and(closed)
}

pub fn file_delete(filename: PathBuf, _info: Info) -> Result<()> {
    file::delete(&filename)
}

pub fn file_set_size(fh: &File, size: Offset) -> Result<()> {
    fh.set_size(size)
}

pub fn file_preallocate(fh: &File, size: Offset) -> Result<()> {
    fh.preallocate(size)
}

pub fn file_get_size(fh: &File, size: Out<Offset>) -> Result<()> {
    fh.size().map(|bytes| size.set(bytes as Offset))
}

pub fn file_get_group(fh: &File, group: Out<Group>) -> Result<()> {
    group.set(fh.group().clone());
    Ok(())
}

pub fn file_get_amode(fh: &File, amode: Out<Int>) -> Result<()> {
    amode.set(encode_mode(fh.mode()));
    Ok(())
}

pub fn file_set_info(fh: &File, info: Info) -> Result<()> {
    fh.set_info(&info)
}

pub fn file_get_info(fh: &File, info_used: Out<Info>) -> Result<()> {
    info_used.set(fh.info());
    Ok(())
}

pub fn file_set_view(
    fh: &File,
    disp: Offset,
    etype: Lazy<&Datatype>,
    filetype: Lazy<&Datatype>,
    datarep: String,
    info: Info,
) -> Result<()> {
    let view = Representation::named(&datarep)
        .and_then(|representation| View::new(etype.get()?, filetype.get()?, representation));
    fh.set_view(Some(disp).filter(|&disp| disp != MPI_DISPLACEMENT_CURRENT.get().into()), view, &info)
}

pub fn file_get_view(
    fh: &File,
    disp: Out<Offset>,
    etype: Out<Datatype>,
    filetype: Out<Datatype>,
    datarep: TextOut,
) -> Result<()> {
    let view = fh.view();
    datarep.set(view.representation().name(), MPI_MAX_DATAREP_STRING.get() as usize)?;
    disp.set(view.displacement as Offset);
    etype.set(view.etype.clone());
    filetype.set(view.filetype.clone());
    Ok(())
}

pub fn file_seek(fh: &File, offset: Offset, whence: Whence) -> Result<()> {
    fh.seek(offset, whence)
}

pub fn file_get_position(fh: &File, offset: Out<Offset>) -> Result<()> {
    fh.position().map(|position| offset.set(position as Offset))
}

pub fn file_get_byte_offset(fh: &File, offset: Offset, disp: Out<Offset>) -> Result<()> {
    fh.view().byte_offset(file::natural("offset", offset)?).map(|bytes| disp.set(bytes as Offset))
}

pub fn file_seek_shared(fh: &File, offset: Offset, whence: Whence) -> Result<()> {
    fh.seek_shared(offset, whence)
}

pub fn file_get_position_shared(fh: &File, offset: Out<Offset>) -> Result<()> {
    fh.shared_position().map(|position| offset.set(position as Offset))
}

pub fn file_get_type_extent(fh: &File, datatype: &Datatype, extent: Out<WideAint>) -> Result<()> {
    fh.view().representation().stored_type(datatype).map(|stored| extent.set(WideAint(stored.extent())))
}

pub fn file_set_atomicity(fh: &File, flag: bool) -> Result<()> {
    fh.set_atomic(flag)
}

pub fn file_get_atomicity(fh: &File, flag: Out<bool>) -> Result<()> {
    flag.set(fh.is_atomic());
    Ok(())
}

pub fn file_sync(fh: &File) -> Result<()> {
    fh.sync()
}

pub fn register_datarep(
    datarep: String,
    read_conversion_fn: DatarepConversionFunction,
    write_conversion_fn: DatarepConversionFunction,
    dtype_file_extent_fn: DatarepExtentFunction,
    extra_state: Pointer,
) -> Result<()> {
    let room = MPI_MAX_DATAREP_STRING.get() as usize;
    if !(1..room).contains(&datarep.len()) {
        return Err(Error::new(
            Class::Arg,
            format_args!("a representation's name has from 1 to {} bytes", room - 1),
        ));
    }
    let extent = dtype_file_extent_fn.required("dtype_file_extent_fn")?;
    Representation::register(
        datarep,
        Callbacks { read: read_conversion_fn, write: write_conversion_fn, extent, extra_state },
    )
}

struct Callbacks {
    read: Callback,
    write: Callback,
    extent: Callback,
    extra_state: Pointer,
}

/// An argument of a callback, before the extra state.
enum Passed {
    Address(usize),
    Number(usize),
}

impl Callbacks {
    fn conversion(&self, direction: Direction) -> &Callback {
        if direction == Direction::Read { &self.read } else { &self.write }
    }

    /// The arguments are those that the standard gives the callback.
    #[allow(unsafe_code, reason = "it calls the program")]
    fn call(&self, callback: &Callback, arguments: &[Passed]) -> Result<()> {
        let (is_fortran, state, mut ierror) =
            (callback.form.is_fortran(), Passed::Number(self.extra_state.0), 0);
        let words = arguments.iter().chain([&state]).map(|argument| match argument {
            Passed::Number(number) if is_fortran => std::ptr::from_ref(number) as usize,
            Passed::Number(word) | Passed::Address(word) => *word,
        });
        let words: Vec<usize> = words.chain([&raw mut ierror as usize]).collect();
        // SAFETY: It is not null, and these are its arguments. C ignores the last.
        let returned = unsafe { callback.call(&words) };
        match if is_fortran { ierror } else { returned } {
            0 => Ok(()),
            code => Err(Error::new(
                Class::Conversion,
                format_args!("a callback of the representation returned {code}"),
            )),
        }
    }
}

impl Converter for Callbacks {
    fn size_of(&self, basic: Predefined) -> Result<usize> {
        let mut extent: Aint = 0;
        lend(&Datatype::from(basic), |handle| {
            self.call(
                &self.extent,
                &[Passed::Number(handle as usize), Passed::Address(&raw mut extent as usize)],
            )
        })?;
        let invalid = |_| {
            Error::new(
                Class::Conversion,
                format_args!("the representation has no extent for {}", basic.name()),
            )
        };
        extent.try_into().map_err(invalid)
    }

    fn converts(&self, direction: Direction) -> bool {
        !self.conversion(direction).is_null()
    }

    fn convert(&self, direction: Direction, buffer: &Buffer, elements: usize, stored: &Buffer) -> Result<()> {
        let callback = self.conversion(direction);
        if !callback.form.is_large() && Int::try_from(elements).is_err() {
            let cause = format_args!("{elements} elements need a representation from MPI_Register_datarep_c");
            return Err(Error::new(Class::ValueTooLarge, cause));
        }
        let (program, file) =
            (Passed::Address(buffer.address() as usize), Passed::Address(stored.start() as usize));
        lend(buffer.datatype(), |handle| {
            self.call(
                callback,
                &[
                    program,
                    Passed::Number(handle as usize),
                    Passed::Number(elements),
                    file,
                    Passed::Number(0),
                ],
            )
        })
    }
}
