//! The sparse matrices of SciPy's `save_npz`, staged as Matrix Market coordinates.

use std::io::{Read, Write};

use super::archive::{Zip, zip_member};
use super::bounds::Spool;
use super::{Layer, Staged};
use crate::entry::Entry;
use crate::read::header::{Encoding, Header, quoted};
use crate::read::npy;
use crate::read::source::Source;
use crate::{Complex, Field, Format, Position, Result, Shape};

/// The values of an array that are decoded at a time.
const BATCH: u64 = 1 << 14;
/// Their offsets are held in memory. SciPy itself warns of more than 100.
const MAX_DIAGONALS: usize = 1 << 20;
/// Room for the banner and the size line, which are known last.
const HEADER_BYTES: usize = 128;

pub(super) fn stage(layer: &Layer, zip: &mut Zip) -> Result<Staged> {
    let format = format(layer, zip)?;
    if !["csr", "csc", "coo", "dia"].contains(&format.as_str()) {
        let format = quoted(format.as_bytes());
        return Err(layer
            .malformed(format!("the sparse format {format} is not read; save the matrix after .tocsr()")));
    }
    let mut array = |name: &str| Array::open(layer, zip, name);
    let mut sides = array("shape.npy")?;
    if sides.header.stored != 2 {
        return Err(layer.malformed(format!("the array has {} dimensions, not two", sides.header.stored)));
    }
    let shape = Shape::new(sides.index(Shape::MAX_SIDE + 1)?, sides.index(Shape::MAX_SIDE + 1)?);
    let mut data = array("data.npy")?;
    let mut out = Output::new(layer, data.header.field)?;
    let stored = data.header.stored as usize;

    match format.as_str() {
        "coo" => {
            let (mut rows, mut cols) = (array("row.npy")?, array("col.npy")?);
            rows.check_len(stored)?;
            cols.check_len(stored)?;
            for _ in 0..stored {
                out.add(rows.index(shape.rows)?, cols.index(shape.cols)?, data.next()?.value)?;
            }
        }
        // Row k of the data is the diagonal `offsets[k]`, by column. Its ends may lie outside the matrix.
        "dia" => {
            let mut offsets = array("offsets.npy")?;
            let diagonals = data.header.shape.rows;
            offsets.check_len(diagonals)?;
            if diagonals > MAX_DIAGONALS {
                return Err(layer
                    .malformed(format!("it has more than {MAX_DIAGONALS} diagonals, which is the limit")));
            }
            let offsets = (0..diagonals).map(|_| offsets.integer()).collect::<Result<Vec<_>>>()?;
            for _ in 0..stored {
                let Entry { row: diagonal, col, value } = data.next()?;
                let row = usize::try_from(i64::from(col).saturating_sub(offsets[diagonal as usize]));
                if let Ok(row) = row
                    && row < shape.rows
                    && (col as usize) < shape.cols
                    && value != Complex::default()
                {
                    out.add(row, col as usize, value)?;
                }
            }
        }
        _ => {
            let by_row = format == "csr";
            let (major, minor) = if by_row { (shape.rows, shape.cols) } else { (shape.cols, shape.rows) };
            let (mut starts, mut indices) = (array("indptr.npy")?, array("indices.npy")?);
            starts.check_len(major + 1)?;
            indices.check_len(stored)?;
            let mut start = starts.index(1)?;
            for line in 0..major {
                let end = starts.index(stored + 1)?;
                if end < start {
                    return Err(starts.fault("the offsets do not ascend".to_owned()));
                }
                for _ in start..end {
                    let index = indices.index(minor)?;
                    let (row, col) = if by_row { (line, index) } else { (index, line) };
                    out.add(row, col, data.next()?.value)?;
                }
                start = end;
            }
        }
    }
    out.finish(shape)
}

/// The name in `format.npy`, which follows the header as bytes or as UTF-32.
fn format(layer: &Layer, zip: &mut Zip) -> Result<String> {
    let mut bytes = Vec::new();
    let member = zip.by_name("format.npy").map_err(|error| layer.unreadable(error))?;
    member.take(1 << 10).read_to_end(&mut bytes).map_err(|error| layer.unreadable(error))?;
    let name = bytes.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    Ok(String::from_utf8_lossy(name).replace('\0', ""))
}

/// An array of the archive, whose values are taken in the order of its file.
struct Array {
    source: Source,
    header: Header,
    taken: u64,
    batch: std::vec::IntoIter<Entry<Complex>>,
}

impl Array {
    fn open(layer: &Layer, zip: &mut Zip, name: &str) -> Result<Self> {
        let staged = zip_member(layer, zip, name)?;
        let source = Source::local(staged.file, &staged.origin.name)?;
        let mut start = Vec::new();
        source.read(0, 16, &mut start)?;
        if !start.starts_with(npy::MAGIC) {
            return Err(source.malformed(Position::File, "it is not a NumPy array"));
        }
        let header = npy::header(&source, &start)?;
        header.check_size().map_err(|cause| source.malformed(Position::File, cause))?;
        source.check_records(header.body, header.record_bytes().unwrap_or(1), header.stored)?;
        Ok(Self { source, header, taken: 0, batch: Vec::new().into_iter() })
    }

    fn check_len(&self, expected: usize) -> Result<()> {
        let found = self.header.stored;
        if found == expected as u64 {
            return Ok(());
        }
        Err(self
            .source
            .malformed(Position::File, format!("it has {found} values, but {expected} are needed")))
    }

    fn next(&mut self) -> Result<Entry<Complex>> {
        if self.batch.len() == 0
            && let Encoding::Npy { dtype, by_column } = self.header.encoding
        {
            let (width, mut bytes, mut batch) = (dtype.bytes() as u64, Vec::new(), Vec::new());
            self.source.read(self.header.body + self.taken * width, BATCH * width, &mut bytes)?;
            npy::decode((dtype, by_column), self.header.shape, self.taken, &bytes, &mut batch)
                .map_err(|cause| self.source.malformed(Position::File, cause))?;
            self.batch = batch.into_iter();
        }
        self.taken += 1;
        self.batch.next().ok_or_else(|| self.fault("the array ends too soon".to_owned()))
    }

    fn integer(&mut self) -> Result<i64> {
        if self.header.field != Field::Integer {
            return Err(self.source.malformed(Position::File, "it does not hold integers"));
        }
        Ok({ self.next()?.value }.re as i64)
    }

    /// The next value, which must be under `len`.
    fn index(&mut self, len: usize) -> Result<usize> {
        let index = self.integer()?;
        let inside = usize::try_from(index).ok().filter(|&index| index < len);
        inside.ok_or_else(|| {
            self.fault(format!("{index} is out of range: it must be at least 0, and under {len}"))
        })
    }

    fn fault(&self, cause: String) -> crate::Error {
        self.source.malformed(Position::Entry(self.taken), cause)
    }
}

struct Output<'a> {
    layer: &'a Layer<'a>,
    spool: Spool,
    field: Field,
    entries: u64,
}

impl<'a> Output<'a> {
    fn new(layer: &'a Layer, field: Field) -> Result<Self> {
        let mut spool = Spool::new().map_err(|error| layer.unreadable(error))?;
        writeln!(spool, "{:HEADER_BYTES$}", "").map_err(|error| layer.unreadable(error))?;
        Ok(Self { layer, spool, field, entries: 0 })
    }

    fn add(&mut self, row: usize, col: usize, Complex { re, im }: Complex) -> Result<()> {
        self.entries += 1;
        let (row, col) = (row + 1, col + 1);
        match self.field {
            Field::Complex => writeln!(self.spool, "{row} {col} {re:e} {im:e}"),
            Field::Integer => writeln!(self.spool, "{row} {col} {re:.0}"),
            _ => writeln!(self.spool, "{row} {col} {re:e}"),
        }
        .map_err(|error| self.layer.unreadable(error))
    }

    fn finish(self, Shape { rows, cols }: Shape) -> Result<Staged> {
        let Self { layer, mut spool, field, entries } = self;
        let header = format!("%%MatrixMarket matrix coordinate {field} general\n{rows} {cols} {entries}");
        spool.overwrite_start(header.as_bytes()).map_err(|error| layer.unreadable(error))?;
        layer.staged(spool, Some(Format::Npz), Vec::new())
    }
}
