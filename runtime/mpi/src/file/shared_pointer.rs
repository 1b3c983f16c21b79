//! The shared file pointer, which is one word in a window of the first rank. It needs no lock and no second file.

use parking_lot::Mutex;
use tierlink::untyped;
use tierlink::untyped::window::{Backing, Blocks, Operators, Update, Window};

use crate::comm::Comm;
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::{call, request};

const WORD: usize = size_of::<usize>();

const ADDITION: Operators = Operators {
    element_bytes: |_| Some(WORD),
    apply: |_, target, operand| {
        for (target, operand) in target.as_chunks_mut().0.iter_mut().zip(operand.as_chunks().0) {
            *target =
                usize::from_le_bytes(*target).saturating_add(usize::from_le_bytes(*operand)).to_le_bytes();
        }
    },
};

pub(super) struct SharedPointer {
    window: Window,
    /// Where the old value is fetched to. It outlives the window, which may write it even after a failure.
    fetched: Mutex<Buffer>,
}

impl SharedPointer {
    /// A collective. The pointer starts at zero.
    pub fn new(comm: &Comm) -> Result<Self> {
        let own = comm.duplicate()?;
        let backing = Backing::Allocated(if comm.rank() == 0 { WORD } else { 0 });
        let allgather = |words| {
            request::block_on(request::completed(untyped::allgather(comm.local(), call::current(), words)))
        };
        let window = Window::create(own.local().clone(), backing, 0, ADDITION, allgather)?;
        Ok(Self { window, fetched: Mutex::new(Buffer::scratch(WORD, &Datatype::BYTE)?) })
    }

    /// Returns the old value.
    pub fn advance(&self, by: usize) -> Result<usize> {
        self.update(Update::Combine(0), by)
    }

    /// Returns the old value.
    pub fn replace(&self, value: usize) -> Result<usize> {
        self.update(Update::Replace, value)
    }

    fn update(&self, update: Update, operand: usize) -> Result<usize> {
        let (fetched, operand) = (self.fetched.lock(), Buffer::from_vec(vec![operand], Datatype::BYTE));
        let target = (0, &[Blocks::contiguous(0, WORD)][..]);
        self.window.update(
            call::current(),
            target,
            (update, WORD),
            operand.memory(),
            Some(fetched.memory()),
        )?;
        self.window.start_flush(call::current(), Some(0))?.map(request::wait).transpose()?;
        Ok(fetched.to_vec()[0])
    }
}
