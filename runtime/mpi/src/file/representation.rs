//! How numbers are stored in a file.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Direction;
use crate::datatype::{Buffer, Datatype, Predefined, external32};
use crate::error::{Class, Error, Result};

/// The callbacks of a representation that the program has registered.
pub(crate) trait Converter: Send + Sync {
    /// Of a basic type in the file.
    fn size_of(&self, basic: Predefined) -> Result<usize>;

    /// Whether the data needs converting at all in this direction.
    fn converts(&self, direction: Direction) -> bool;

    /// Converts the first basic elements of the program's buffer to or from the bytes of the file.
    fn convert(&self, direction: Direction, buffer: &Buffer, elements: usize, stored: &Buffer) -> Result<()>;
}

#[derive(Clone)]
pub(crate) enum Representation {
    Native,
    /// The same as the native one, since all ranks of a job store numbers alike.
    Internal,
    External32,
    Registered(String, Arc<dyn Converter>),
}

static REGISTERED: Mutex<Vec<Representation>> = Mutex::new(Vec::new());

impl Representation {
    fn find(name: &str, registered: &[Self]) -> Option<Self> {
        [Self::Native, Self::Internal, Self::External32]
            .iter()
            .chain(registered)
            .find(|known| known.name() == name)
            .cloned()
    }

    /// MPICH also takes the predefined names in capitals.
    pub fn named(name: &str) -> Result<Self> {
        Self::find(name, &REGISTERED.lock()).or_else(|| Self::find(&name.to_lowercase(), &[])).ok_or_else(
            || {
                let cause = format_args!(
                    "{name:?} is not \"native\", \"internal\", \"external32\" or a registered representation"
                );
                Error::new(Class::UnsupportedDatarep, cause)
            },
        )
    }

    pub fn register(name: String, converter: impl Converter + 'static) -> Result<()> {
        let mut registered = REGISTERED.lock();
        if Self::find(&name, &registered).is_some() {
            return Err(Error::new(
                Class::DupDatarep,
                format_args!("the representation {name:?} exists already"),
            ));
        }
        registered.push(Self::Registered(name, Arc::new(converter)));
        Ok(())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => external32::NAME,
            Self::Registered(name, _) => name,
        }
    }

    /// A type as it lies in the file.
    pub fn stored_type(&self, datatype: &Datatype) -> Result<Datatype> {
        match self {
            Self::Native | Self::Internal => Ok(datatype.clone()),
            Self::External32 => datatype.with_sizes(&|basic| Ok(external32::basic_size(basic))),
            Self::Registered(_, converter) => datatype.with_sizes(&|basic| converter.size_of(basic)),
        }
    }

    /// The bytes that are transferred for the program's buffer: its data if it is written, and else room for it.
    pub(super) fn prepare(&self, direction: Direction, buffer: &Buffer) -> Result<Buffer> {
        let (datatype, count) = (buffer.datatype(), buffer.count());
        match self {
            Self::External32 if direction == Direction::Write => {
                Ok(Buffer::from_vec(external32::encode(buffer)?, Datatype::BYTE))
            }
            Self::External32 => Buffer::scratch(external32::size(datatype, count)?, &Datatype::BYTE),
            Self::Registered(_, converter) if converter.converts(direction) => {
                let stored = Buffer::scratch(
                    datatype.size_with(count, &|basic| converter.size_of(basic))?,
                    &Datatype::BYTE,
                )?;
                if direction == Direction::Write {
                    converter.convert(
                        direction,
                        buffer,
                        datatype.elements_in(buffer.bytes()).unwrap_or(0),
                        &stored,
                    )?;
                }
                Ok(stored)
            }
            _ => Ok(buffer.clone()),
        }
    }

    /// Ends a transfer that has moved so many of the prepared bytes, and returns how many of the program's that is.
    pub(super) fn finish(
        &self,
        direction: Direction,
        buffer: &Buffer,
        stored: &Buffer,
        moved: usize,
    ) -> Result<usize> {
        match self {
            _ if direction == Direction::Write => Ok(buffer.bytes()),
            Self::External32 => Ok(external32::decode(stored.view(0..moved, &mut Vec::new()), buffer)),
            Self::Registered(_, converter) if converter.converts(direction) => {
                let (mut rest, mut elements, mut bytes) = (moved, 0, 0);
                let walked: Result<(), Option<Error>> =
                    buffer.datatype().try_for_each_run(buffer.count(), &mut |basic, count| {
                        let size = converter.size_of(basic).map_err(Some)?;
                        let present = rest.checked_div(size).map_or(count, |fitting| fitting.min(count));
                        (rest, elements, bytes) =
                            (rest - present * size, elements + present, bytes + present * basic.size());
                        // The end of the data stops the walk, but is no error.
                        if present == count { Ok(()) } else { Err(None) }
                    });
                walked.err().flatten().map_or(Ok(()), Err)?;
                converter.convert(direction, buffer, elements, stored).map(|()| bytes)
            }
            _ => Ok(moved),
        }
    }
}
