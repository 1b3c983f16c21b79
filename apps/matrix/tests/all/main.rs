//! Matrices and their files, on ranks that are threads.

mod faults;
mod formats;
mod matrices;
mod packed;
mod sources;
mod tables;

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tierlink::Comm;
use tierlink::testing::World;
use tierlink_matrix::{Dense, Layout, MatrixFile, Result, Shape};

/// Each rank's result.
fn on_ranks<R: Send>(ranks: usize, work: impl Fn(&Comm) -> Result<R> + Sync) -> Vec<R> {
    World::flat(ranks).run(move |world| work(world).map_err(tierlink::Error::other))
}

/// The error that every rank must return alike.
fn refusal<R>(ranks: usize, work: impl Fn(&Comm) -> Result<R> + Sync) -> String {
    let mut messages = on_ranks(ranks, move |world| Ok(work(world).err().map(|error| error.to_string())));
    messages.dedup();
    assert_eq!(messages.len(), 1, "{messages:?}");
    messages.remove(0).expect("it should have been refused")
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

fn read_dense(world: &Comm, path: &Path) -> Result<Dense> {
    let file = MatrixFile::open(world, path)?;
    let rows = if world.size().is_multiple_of(2) { 2 } else { 1 };
    file.read_dense(Layout::cyclic(file.shape(), 2, Shape::new(rows, world.size() / rows))?)
}

/// Asserts that this rank's entries are those of `expected`.
fn assert_entries(matrix: &Dense, expected: impl Fn(usize, usize) -> f64) {
    let rows = matrix.global_rows();
    for (j, col) in matrix.global_cols().into_iter().enumerate() {
        for (&value, &row) in matrix.column(j).iter().zip(&rows) {
            assert_eq!(value, expected(row, col), "at ({row}, {col})");
        }
    }
}

fn npy(dictionary: &str, values: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(dictionary.len() as u16).to_le_bytes()[..], dictionary.as_bytes(), values]
        .concat()
}

fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
