//! Finding the matrix in a tar or zip archive. Nothing is unpacked under a member's name.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use tierlink::topology::text::printable;
use zip::ZipArchive;

use super::bounds::{Spool, Watched};
use super::{Layer, Staged, scipy};
use crate::Result;
use crate::write::Compression;

const MAX_MEMBERS: usize = 100_000;
/// A member's header, with its long name and attributes, which the tar crate holds in memory.
const MAX_TAR_HEADER_BYTES: u64 = 64 << 10;
/// The members that a message lists.
const LISTED: usize = 8;

pub(super) type Zip = ZipArchive<BufReader<File>>;

/// How well a member answers the user's request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It may be a table, or a README.
    Text,
    Matrix,
    /// It is named after its folder, as the matrix is in SuiteSparse's archives.
    Principal,
    /// The user has given its name without folders or `.npy`.
    Named,
    Exact,
}

/// The members that may be a matrix.
#[derive(Default)]
struct Candidates(Vec<(String, Fit)>);

impl Candidates {
    /// Notes `member`, and returns whether it fits better than all before it.
    fn offer(&mut self, member: &str, wanted: Option<&str>) -> bool {
        let Some(fit) = fit(member.trim_start_matches("./"), wanted) else { return false };
        // From the end, an equal is found at once in a long list of them.
        let is_best = self.0.iter().rev().all(|(_, other)| *other < fit);
        self.0.push((member.to_owned(), fit));
        is_best
    }

    /// The one member that fits best, and a note of the other matrices.
    fn choose(&self, layer: &Layer) -> Result<(&str, Option<String>)> {
        let least = if layer.member.is_some() { Fit::Named } else { Fit::Text };
        let best = self.0.iter().map(|&(_, fit)| fit).max().filter(|&best| best >= least);
        let those = |test: &dyn Fn(Fit) -> bool| -> Vec<&str> {
            self.0.iter().filter(|(_, fit)| test(*fit)).map(|(name, _)| name.as_str()).collect()
        };
        let advice = |name: &str| format!("a member is named as in {}", layer.enter(name).name);
        match (&those(&|fit| Some(fit) == best)[..], layer.member) {
            ([only], wanted) => {
                let others = those(&|fit| fit >= Fit::Matrix && Some(fit) != best);
                let note = others.first().filter(|_| wanted.is_none()).map(|first| {
                    let (read, others) = (layer.enter(only).name, listed(&others));
                    format!("reading {read}; the archive also holds {others}; {}", advice(first))
                });
                Ok((only, note))
            }
            ([], Some(wanted)) => Err(layer.malformed(format!(
                "the archive has no member {}; its matrices are: {}",
                printable(wanted),
                listed(&those(&|_| true))
            ))),
            ([], None) => {
                Err(layer.malformed("the archive holds no .mtx, .npy, .npz, .csv, .tsv, .txt or .dat file"))
            }
            (several, _) => Err(layer.malformed(format!(
                "the archive holds several matrices: {}; {}",
                listed(several),
                advice(several[0])
            ))),
        }
    }
}

fn fit(member: &str, wanted: Option<&str>) -> Option<Fit> {
    let (folder, name) = member.rsplit_once('/').unwrap_or(("", member));
    let plain = Compression::split(Path::new(name)).1;
    let extension = plain.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match extension.as_str() {
        _ if wanted == Some(member) => Some(Fit::Exact),
        _ if wanted.is_some_and(|wanted| [name, name.trim_end_matches(".npy")].contains(&wanted)) => {
            Some(Fit::Named)
        }
        // macOS keeps a file's attributes in such a member.
        _ if name.starts_with("._") => None,
        "mtx" if plain.file_stem() == Path::new(folder).file_name() => Some(Fit::Principal),
        "mtx" | "mm" | "npy" | "npz" | "csv" | "tsv" => Some(Fit::Matrix),
        "txt" | "dat" => Some(Fit::Text),
        _ => None,
    }
}

fn listed(names: &[&str]) -> String {
    match names.len() {
        0 => "none".to_owned(),
        1..=LISTED => printable(&names.join(", ")),
        len => format!("{} and {} more", printable(&names[..LISTED].join(", ")), len - LISTED),
    }
}

fn check_count(layer: &Layer, members: usize) -> Result<()> {
    if members > MAX_MEMBERS {
        return Err(
            layer.malformed(format!("the archive has more than {MAX_MEMBERS} members, which is the limit"))
        );
    }
    Ok(())
}

fn with_note(mut staged: Staged, note: Option<String>) -> Staged {
    staged.origin.notes.extend(note);
    staged
}

/// A tar archive has no table of contents, so each member is staged that is the best so far.
pub(super) fn tar(layer: &Layer, input: &mut dyn Read) -> Result<Staged> {
    let unreadable = |error| layer.unreadable(error);
    let allowance = Cell::new(MAX_TAR_HEADER_BYTES);
    let mut archive = tar::Archive::new(Watched::new(&mut *input, |read| {
        let left = allowance.get().checked_sub(read? as u64);
        allowance.set(left.ok_or_else(|| io::Error::other("a member's header is over the limit of 64 KiB"))?);
        Ok(())
    }));
    let (mut candidates, mut best) = (Candidates::default(), None);
    for (index, entry) in archive.entries().map_err(unreadable)?.enumerate() {
        check_count(layer, index + 1)?;
        let mut entry = entry.map_err(unreadable)?;
        allowance.set(u64::MAX);
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if entry.header().entry_type().is_file() {
            let size = entry.size();
            let mut content = (&mut entry).take(size);
            if candidates.offer(&name, layer.member) {
                drop(best.take());
                best = Some(layer.enter(&name).stage(&mut content));
            }
            io::copy(&mut content, &mut io::sink()).map_err(unreadable)?;
            if content.limit() > 0 {
                return Err(layer.enter(&name).malformed("the archive ends within this member"));
            }
            allowance.set(MAX_TAR_HEADER_BYTES);
        } else {
            // The crate skips its content along with the next header.
            allowance
                .set(MAX_TAR_HEADER_BYTES.saturating_add(entry.header().entry_size().map_err(unreadable)?));
        }
    }
    // The checksum of a compressed archive comes at its very end.
    io::copy(input, &mut io::sink()).map_err(unreadable)?;
    let (_, note) = candidates.choose(layer)?;
    Ok(with_note(best.expect("the chosen member was the best when it was met")?, note))
}

pub(super) fn zip(layer: &Layer, input: &mut dyn Read) -> Result<Staged> {
    let copy = Spool::of(input).map_err(|error| layer.unreadable(error))?;
    let mut zip = Zip::new(BufReader::new(copy)).map_err(|error| layer.unreadable(error))?;
    check_count(layer, zip.len())?;
    let has = |name| zip.index_for_name(name).is_some();
    if has("[Content_Types].xml") || has("mimetype") {
        return Err(
            layer.malformed("this is a spreadsheet or another Office document; save the sheet as CSV")
        );
    }
    if layer.member.is_none() && has("format.npy") && has("shape.npy") {
        return scipy::stage(layer, &mut zip);
    }
    let mut candidates = Candidates::default();
    for name in zip.file_names() {
        candidates.offer(name, layer.member);
    }
    let (name, note) = candidates.choose(layer)?;
    Ok(with_note(zip_member(layer, &mut zip, name)?, note))
}

pub(super) fn zip_member(layer: &Layer, zip: &mut Zip, name: &str) -> Result<Staged> {
    let layer = layer.enter(name);
    let member = zip.by_name(name).map_err(|error| layer.unreadable(error))?;
    layer.stage(&mut layer.budget.unpacked("zip", member))
}
