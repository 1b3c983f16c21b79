//! Finding the files that an output's name or pattern stands for.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use glob::Pattern;

/// The paths below `root` that match `pattern`, relative to `root`.
///
/// `glob`'s own search is not used, because it skips names that are not UTF-8, and its `**` follows links in circles.
pub(crate) fn find(root: &Path, pattern: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let parts: Vec<&OsStr> =
        pattern.components().filter(|part| *part != Component::CurDir).map(Component::as_os_str).collect();
    let (mut found, mut visited) = (BTreeSet::new(), HashSet::new());
    // A path, and how many parts it has matched.
    let mut unvisited = vec![(PathBuf::new(), 0)];
    while let Some((path, matched)) = unvisited.pop() {
        let Some(&part) = parts.get(matched) else {
            found.insert(path);
            continue;
        };
        if !root.join(&path).is_dir() || !visited.insert((path.clone(), matched)) {
            continue;
        }
        if part == "**" {
            unvisited.push((path.clone(), matched + 1));
        }
        let wildcards = part.to_str().and_then(|part| Pattern::new(part).ok());
        for entry in fs::read_dir(root.join(&path))? {
            let entry = entry?;
            let name = entry.file_name();
            if part == "**" {
                unvisited.extend(entry.file_type()?.is_dir().then(|| (path.join(name), matched)));
            // A name such as `u[1].csv` also stands for itself.
            } else if name == part || wildcards.as_ref().is_some_and(|it| it.matches(&name.to_string_lossy()))
            {
                unvisited.push((path.join(name), matched + 1));
            }
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn patterns_match_as_in_a_shell_and_also_as_plain_names() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        fs::create_dir_all(root.join("d/e")).unwrap();
        for name in ["a.vtk", ".b.vtk", "u[1]", "u1", "v[", "d/c.vtk", "d/e/f.vtk"] {
            fs::write(root.join(name), "").unwrap();
        }
        fs::write(root.join(OsStr::from_bytes(b"caf\xe9.csv")), "").unwrap();
        std::os::unix::fs::symlink("..", root.join("d/up")).unwrap();
        for (pattern, expected) in [
            ("*.vtk", ".b.vtk a.vtk"),
            ("./d/?.vtk", "d/c.vtk"),
            ("**/*.vtk", ".b.vtk a.vtk d/c.vtk d/e/f.vtk"),
            ("d/up/a.*", "d/up/a.vtk"),
            ("u[1]", "u1 u[1]"),
            ("v[", "v["),
            ("*.csv", "caf\u{fffd}.csv"),
            ("a.vtk/*", ""),
            ("*.VTK", ""),
        ] {
            let found = find(root, pattern.as_ref()).unwrap();
            let found: Vec<_> = found.iter().map(|path| path.to_string_lossy()).collect();
            assert_eq!(found.join(" "), expected, "{pattern}");
        }
    }
}
