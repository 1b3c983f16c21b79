//! The bytes of a file that a rank sees. Taken in order they are its *stream*, in which a *position* counts bytes.

use std::ops::Range;

use tierlink::untyped::Layout;

use super::Representation;
use super::runs::Runs;
use crate::datatype::Datatype;
use crate::error::{Class, Error, Result};

const MOST_BYTES: usize = i64::MAX as usize;

pub(crate) struct View {
    pub displacement: usize,
    pub etype: Datatype,
    pub filetype: Datatype,
    representation: Representation,
    etype_size: usize,
    /// The filetype as it lies in the file: its runs, which begin at `true_lb`, and the distance between its copies.
    tile: Layout,
    true_lb: usize,
    stride: usize,
    /// As many tiles as a file can hold.
    stream: Layout,
    is_ascending: bool,
    mean_run: usize,
}

impl View {
    /// The view of a file that has just been opened.
    pub fn of_bytes() -> Self {
        Self::new(&Datatype::BYTE, &Datatype::BYTE, Representation::Native).expect("bytes are a valid view")
    }

    /// With a displacement of zero.
    pub fn new(etype: &Datatype, filetype: &Datatype, representation: Representation) -> Result<Self> {
        etype.check_committed()?;
        filetype.check_committed()?;
        let (etype_size, stored) =
            (representation.stored_type(etype)?.size(), representation.stored_type(filetype)?);
        let (true_lb, tile) = stored.layout(1)?;
        if !tile.size().is_multiple_of(etype_size) {
            let cause = format_args!(
                "the filetype's {} bytes are no whole number of etypes of {etype_size}",
                tile.size()
            );
            return Err(Error::new(Class::Type, cause));
        }
        let (Ok(true_lb), Ok(stride)) = (usize::try_from(true_lb), usize::try_from(stored.extent())) else {
            return Err(Error::new(Class::Io, "a filetype must not have a negative displacement or extent"));
        };
        let tiles =
            ((MOST_BYTES - true_lb - tile.extent()) / stride.max(1) + 1).min(MOST_BYTES / tile.size().max(1));
        let stream = Layout::strided(tiles, stride, tile.clone()).expect("the tiles were counted to fit");
        Ok(Self {
            displacement: 0,
            etype: etype.clone(),
            filetype: filetype.clone(),
            representation,
            etype_size: etype_size.max(1),
            is_ascending: stream.is_ascending(),
            mean_run: stream.size() / stream.run_count(),
            tile,
            true_lb,
            stride,
            stream,
        })
    }

    /// The standard's rules for the order of displacements. The class is the one that MPICH's programs expect.
    pub(super) fn check_order(&self, is_written: bool) -> Result<()> {
        for (name, datatype) in [("etype", &self.etype), ("filetype", &self.filetype)] {
            let (true_lb, layout) = datatype.layout(1)?;
            if true_lb < 0 || !layout.is_sorted() {
                let cause = format_args!("the displacements of the {name} must not be negative or decrease");
                return Err(Error::new(Class::Io, cause));
            }
            if is_written && !layout.is_ascending() {
                let cause = format_args!("the {name} overlaps itself, which needs MPI_MODE_RDONLY");
                return Err(Error::new(Class::Io, cause));
            }
        }
        Ok(())
    }

    pub(super) fn at(self, displacement: usize) -> Self {
        Self { displacement, ..self }
    }

    pub fn representation(&self) -> &Representation {
        &self.representation
    }

    /// In the file.
    pub(super) fn etype_size(&self) -> usize {
        self.etype_size
    }

    /// Whether later positions lie further into the file. They need not if runs or tiles overlap.
    pub(super) fn is_ascending(&self) -> bool {
        self.is_ascending
    }

    /// The mean length of the stream's runs.
    pub(super) fn mean_run(&self) -> usize {
        self.mean_run
    }

    /// The positions of so many bytes from an offset.
    pub(super) fn positions(&self, offset: usize, bytes: usize) -> Result<Range<usize>> {
        if bytes == 0 {
            return Ok(0..0);
        }
        if self.stream.size() == 0 {
            return Err(Error::new(Class::Type, "the filetype of the view holds no data"));
        }
        let start = offset.saturating_mul(self.etype_size);
        let positions = start..start.saturating_add(bytes);
        if positions.end > self.stream.size() || self.span(&positions).end > MOST_BYTES {
            return Err(Error::new(
                Class::Arg,
                format_args!("the offset {offset} reaches past the greatest size of a file"),
            ));
        }
        Ok(positions)
    }

    /// Where an offset lies in the file.
    pub fn byte_offset(&self, offset: usize) -> Result<usize> {
        if self.stream.size() == 0 {
            return Ok(self.displacement);
        }
        Ok(self.place_of(self.positions(offset, 1)?.start))
    }

    /// The offset of the first etype that begins at or after the end of a file of this size.
    pub(super) fn offset_of_end(&self, size: usize) -> usize {
        self.first_from(size, 0..self.stream.size()).div_ceil(self.etype_size)
    }

    fn origin(&self) -> usize {
        self.displacement + self.true_lb
    }

    fn place_of(&self, position: usize) -> usize {
        let mut place = 0;
        self.stream.runs(position..position + 1, |run| place = run.start);
        self.origin() + place
    }

    /// The first of these positions that lies at or after a place in the file, or else their end.
    pub(super) fn first_from(&self, place: usize, Range { mut start, mut end }: Range<usize>) -> usize {
        while start < end {
            let middle = start.midpoint(end);
            if self.place_of(middle) < place {
                start = middle + 1;
            } else {
                end = middle;
            }
        }
        start
    }

    /// A range of the file that holds all these positions.
    pub(super) fn span(&self, positions: &Range<usize>) -> Range<usize> {
        if positions.is_empty() {
            0..0
        } else if self.is_ascending {
            self.place_of(positions.start)..self.place_of(positions.end - 1) + 1
        } else {
            let tile_of = |position| self.origin() + position / self.tile.size() * self.stride;
            tile_of(positions.start)..tile_of(positions.end - 1) + self.tile.extent()
        }
    }

    pub(super) fn runs(&self, positions: Range<usize>) -> Runs {
        let (origin, mut runs) = (self.origin(), Runs::default());
        self.stream.runs(positions, |run| runs.push(origin + run.start, run.len()));
        runs
    }
}
