//! Packing, and refusing faulty packages.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;
use tierlink_deploy::Package;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

const MANIFEST: &str = "name = 'app'\ninputs = ['data']\n[[build]]\npath = './bin/app'\n";
const FILES: [(&str, &str); 4] =
    [("tierlink.toml", MANIFEST), ("bin/app", "program"), ("data/a", "first"), ("data/deep/é b", "")];

/// A scratch folder with these files in `app`.
fn folder_with(files: impl IntoIterator<Item = (&'static str, &'static str)>) -> (TempDir, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let app = scratch.path().join("app");
    for (name, text) in files {
        fs::create_dir_all(app.join(name).parent().unwrap()).unwrap();
        fs::write(app.join(name), text).unwrap();
    }
    (scratch, app)
}

fn pack(app: &Path) -> PathBuf {
    let zip = app.with_extension("zip");
    Package::open(app).unwrap().write(&zip).unwrap();
    zip
}

#[track_caller]
fn refused(path: &Path, cause: &str) {
    let error = Package::open(path).unwrap_err();
    assert!(error.to_string().contains(cause) && error.status() == 2, "{error}");
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let ((_first, one), (_second, other)) = (folder_with(FILES), folder_with(FILES.into_iter().rev()));
    File::open(other.join("data/a")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let zip = pack(&one);
    assert_eq!(fs::read(&zip).unwrap(), fs::read(pack(&other)).unwrap());

    let package = Package::open(&zip).unwrap();
    let listed: Vec<_> = package.entries().iter().map(|entry| (entry.path(), entry.size())).collect();
    assert_eq!(listed, [("bin/app", 7), ("data/a", 5), ("data/deep/é b", 0)]);
    assert!(package.entries()[2].sha256().starts_with("e3b0c44298fc1c14"));
    package.write(other.join("again")).unwrap();
    assert_eq!(fs::read(&zip).unwrap(), fs::read(other.join("again")).unwrap());
}

#[test]
fn a_link_may_not_leave_the_folder_or_loop() {
    let (scratch, app) = folder_with(FILES);
    symlink("a", app.join("data/inner")).unwrap();
    assert_eq!(Package::open(&app).unwrap().entries().len(), 4);
    fs::write(scratch.path().join("outside"), "").unwrap();
    for (target, cause) in [
        ("../../outside", "a link that leaves the folder"),
        (".", "data/link/link"),
        ("nowhere", "cannot read data/link"),
    ] {
        symlink(target, app.join("data/link")).unwrap();
        refused(&app, cause);
        fs::remove_file(app.join("data/link")).unwrap();
    }
}

#[test]
fn a_folder_must_match_its_manifest() {
    let (_scratch, app) = folder_with(FILES);
    for (manifest, cause) in [
        (format!("{MANIFEST}sha256 = '{}'", "0".repeat(64)), "bin/app has the wrong hash"),
        (MANIFEST.replace("bin/app", "bin/gone"), "cannot read bin/gone"),
        (MANIFEST.replace("bin/app", "bin"), "the executable bin is not a file"),
    ] {
        fs::write(app.join("tierlink.toml"), manifest).unwrap();
        refused(&app, cause);
    }
}

#[test]
fn packing_overwrites_no_input_and_leaves_no_partial_file() {
    let (scratch, app) = folder_with(FILES);
    let package = Package::open(&app).unwrap();
    for own in ["tierlink.toml", "bin/app", "data/new.zip"] {
        let error = package.write(app.join(own)).unwrap_err().to_string();
        assert!(error.contains("own files") || error.contains("is the input"), "{error}");
    }
    fs::write(app.join("data/a"), "other").unwrap();
    assert!(package.write(scratch.path().join("x.zip")).unwrap_err().to_string().contains("wrong hash"));
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
}

/// Writes a good package again with `edit` applied to each member's text, and `add`s to it.
fn refused_after(
    edit: impl Fn(&str, String) -> Option<String>,
    add: impl FnOnce(&mut ZipWriter<File>),
    cause: &str,
) {
    let (scratch, app) = folder_with(FILES);
    let mut good = ZipArchive::new(File::open(pack(&app)).unwrap()).unwrap();
    let path = scratch.path().join("bad.zip");
    let mut bad = ZipWriter::new(File::create(&path).unwrap());
    for index in 0..good.len() {
        let (mut member, mut text) = (good.by_index(index).unwrap(), String::new());
        member.read_to_string(&mut text).unwrap();
        if let Some(text) = edit(member.name(), text) {
            bad.start_file(member.name(), SimpleFileOptions::default()).unwrap();
            bad.write_all(text.as_bytes()).unwrap();
        }
    }
    add(&mut bad);
    bad.finish().unwrap();
    refused(&path, cause);
}

#[test]
fn altered_members_are_refused() {
    let large = "0".repeat(1 << 20);
    for (member, old, new, cause) in [
        ("files/data/a", "first", "other", "data/a has the wrong hash"),
        ("files/data/a", "first", &large, "data/a inflates past its declared size of 5 bytes"),
        ("files/data/a", "first", "", "data/a has the wrong hash"),
        ("tierlink.toml", "app'", "ppa'", "tierlink.toml has the wrong hash"),
        ("contents.toml", "version = 1", "version = 2", "format version 2"),
        ("contents.toml", "data/a", "../a", "leaves its folder"),
        ("contents.toml", "size = 5", "size = 999999999999999", "over the limit"),
    ] {
        refused_after(
            |name, text| Some(if name == member { text.replace(old, new) } else { text }),
            |_| {},
            cause,
        );
    }
}

#[test]
fn missing_and_stray_members_are_refused() {
    let options = SimpleFileOptions::default();
    refused_after(|name, text| (name != "files/bin/app").then_some(text), |_| {}, "cannot read bin/app");
    refused_after(|name, text| (name != "contents.toml").then_some(text), |_| {}, "made by `tierlink pack`");
    for (name, cause) in
        [("files/../../x", "leaves its folder"), ("/x", "leaves its folder"), ("x", "not listed")]
    {
        refused_after(|_, text| Some(text), |zip| zip.start_file(name, options).unwrap(), cause);
    }
    refused_after(
        |_, text| Some(text),
        |zip| zip.add_symlink("files/up", "..", options).unwrap(),
        "is a link",
    );
}

#[test]
fn a_damaged_zip_is_refused_or_reads_the_same() {
    let (_scratch, app) = folder_with(FILES);
    let zip = pack(&app);
    let (good, bytes) = (Package::open(&zip).unwrap(), fs::read(&zip).unwrap());
    for position in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[position] ^= 0x81;
        for damaged in [&flipped, &bytes[..position]] {
            fs::write(&zip, damaged).unwrap();
            assert!(
                Package::open(&zip).ok().is_none_or(|package| package.entries() == good.entries()),
                "byte {position}"
            );
        }
    }
}
