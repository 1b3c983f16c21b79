//! `tierlink matrix`.

use std::path::{Path, PathBuf};

use serde_json::json;
use tierlink::Comm;
use tierlink_matrix::{self as matrix, Field, Format, MatrixFile, OpenOptions, Random, Shape, Summary};

use crate::failure::{Failure, Result};
use crate::output::Output;

/// Inspect, convert, generate and multiply matrix files (a rank program)
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tierlink matrix generate --size 150000 --entries 13708072 big.mtx
  tierlink run -n 4 tierlink matrix info big.mtx
  tierlink matrix convert big.mtx big.idx")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Load a matrix and print its shape, counts and norms
    #[command(after_help = "Example:\n  tierlink run -n 4 tierlink matrix info a.mtx")]
    Info(Input),
    /// Write a matrix in another format
    #[command(after_help = "Example:\n  tierlink matrix convert a.mtx a.npy")]
    Convert {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        target: Target,
    },
    /// Write a matrix with random entries in +-0.5
    #[command(after_help = "Example:\n  tierlink matrix generate --size 1000 --entries 20000 a.mtx")]
    Generate {
        /// Its shape: N for a square matrix, or ROWSxCOLS
        #[arg(long, value_name = "N", value_parser = parse_size)]
        size: Shape,
        /// Make it sparse, with exactly this many entries
        #[arg(long, value_name = "COUNT")]
        entries: Option<u64>,
        /// Which of the random matrices
        #[arg(long, default_value_t = 1)]
        seed: u64,
        #[command(flatten)]
        target: Target,
    },
    /// Write the product of a matrix and each column of another
    #[command(after_help = "Example:\n  tierlink matrix multiply a.mtx x.mtx y.mtx")]
    Multiply {
        #[command(flatten)]
        input: Input,
        /// The vectors
        vectors: PathBuf,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
struct Input {
    /// A path or http(s) URL: Matrix Market, .npy, .npz, a table, or a pair's index file; also packed
    file: PathBuf,
    #[command(flatten)]
    pair: Pair,
}

/// What a pair of files may need besides the index file's name.
#[derive(clap::Args)]
pub(super) struct Pair {
    /// The values of a pair [default: the index file's name, ending in .val]
    #[arg(long, value_name = "FILE")]
    pub(super) values: Option<PathBuf>,
    /// The shape of a pair whose index file does not state it
    #[arg(long, value_name = "ROWSxCOLS")]
    pub(super) shape: Option<Shape>,
}

impl Pair {
    pub(super) fn open(&self, world: &Comm, file: &Path) -> matrix::Result<MatrixFile> {
        OpenOptions::new().values(self.values.clone()).shape(self.shape).open(world, file)
    }
}

#[derive(clap::Args)]
struct Target {
    /// The file to write; a name that ends in .gz or .xz gets it compressed
    output: PathBuf,
    /// coordinate, array, npy, csv, tsv, columns, pair or pair-text [default: by the name, else Matrix Market]
    #[arg(long)]
    format: Option<Format>,
}

impl Target {
    /// Lets `write` make the file and name the shape of what it wrote, and reports that.
    fn write(
        &self,
        output: Output,
        dense: bool,
        write: impl FnOnce(&Path, Format) -> Result<Shape>,
    ) -> Result {
        let format = Format::for_output(&self.output, self.format, dense)?;
        let (shape, path) = (write(&self.output, format)?, self.output.display().to_string());
        // The report would end up in the matrix.
        if !output.is_json() && self.output == Path::new("/dev/stdout") {
            return Ok(());
        }
        output.report(
            &json!({ "output": path, "format": format, "rows": shape.rows, "cols": shape.cols }),
            format_args!("wrote a {shape} matrix to {path} ({format})"),
        )
    }
}

/// Tells the user how the file is read.
pub(super) fn noted(file: MatrixFile, output: Output) -> MatrixFile {
    file.notes().iter().for_each(|note| output.note(note));
    file
}

fn parse_size(text: &str) -> matrix::Result<Shape> {
    format!("{text}x{text}").parse().or_else(|_| text.parse())
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    crate::ranks::run(output, |world| {
        let output = output.for_rank(world.rank());
        let open = |input: &Input| input.pair.open(world, &input.file).map(|file| noted(file, output));
        match &args.command {
            Command::Info(input) => {
                let summary = Summary::of(&open(input)?)?;
                output.report(&summary, describe(&summary))
            }
            Command::Convert { input, target } => {
                let file = open(input)?;
                let dense = file.format().is_dense() && file.field() != Field::Complex;
                target.write(output, dense, |path, format| {
                    matrix::convert(&file, path, format)?;
                    Ok(file.shape())
                })
            }
            Command::Generate { size, entries, seed, target } => {
                target.write(output, entries.is_none(), |path, format| {
                    matrix::generate(world, Random::new(*seed), *size, *entries, path, format)?;
                    Ok(*size)
                })
            }
            Command::Multiply { input, vectors, target } => target.write(output, true, |path, format| {
                let (file, vectors) = (open(input)?, noted(MatrixFile::open(world, vectors)?, output));
                matrix::multiply(&file, &vectors, path, format)?;
                Ok(Shape::new(file.shape().rows, vectors.shape().cols))
            }),
        }
    })
}

fn describe(summary: &Summary) -> String {
    let Summary { format, field, symmetry, rows, cols, stored, entries, nonzeros, .. } = summary;
    let Summary { sum_re, sum_im, frobenius, norm1, norm_inf, seconds, file_bytes, bytes_read, .. } = summary;
    let imaginary = if *field == Field::Complex { format!(" {sum_im:+.9e}i") } else { String::new() };
    format!(
        "shape      {rows} x {cols}\n\
         format     {format}, {field}, {symmetry}\n\
         entries    {entries} ({stored} stored, {nonzeros} not zero)\n\
         sum        {sum_re:.9e}{imaginary}\n\
         frobenius  {frobenius:.9e}\n\
         1-norm     {norm1:.9e}\n\
         inf-norm   {norm_inf:.9e}\n\
         loaded     in {seconds:.3} s, reading {bytes_read} of {file_bytes} bytes"
    )
}

impl From<matrix::Error> for Failure {
    fn from(error: matrix::Error) -> Self {
        match error {
            matrix::Error::Comm(error) => error.into(),
            matrix::Error::Storage { is_closed_pipe: true, .. } => Self::silent(0).on_every_rank(),
            matrix::Error::Storage { .. } => Self::failed(error).on_every_rank(),
            error => Self::input(error).on_every_rank(),
        }
    }
}
