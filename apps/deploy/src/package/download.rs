//! Fetching the files that a manifest names by URL.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Sha256, create};
use crate::limits::MAX_PACKAGE_BYTES;
use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_TRANSFER: Duration = Duration::from_secs(3600);

/// Puts the file at `path`, from the cache if it is there.
pub(crate) fn download(url: &str, sha256: Sha256, path: &Path, executable: bool) -> Result<()> {
    let fill = |from: &mut dyn Read| {
        let (hash, length) = Sha256::of_copy(from.take(MAX_PACKAGE_BYTES + 1), create(path, executable)?)?;
        if length > MAX_PACKAGE_BYTES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            io::Result::Ok(hash)
        }
    };
    let cached = cache_folder().map(|folder| folder.join(sha256.to_string()).join("download"));
    if cached.as_ref().is_some_and(|file| {
        File::open(file).and_then(|mut file| fill(&mut file)).is_ok_and(|hash| hash == sha256)
    }) {
        return Ok(());
    }
    let failed = |cause: String| Error::Download { url: url.to_owned(), cause };
    // Ring, which QUIC needs anyway, unless the program has chosen; ureq's own choice is a second C library.
    #[cfg(feature = "https")]
    #[allow(deprecated, reason = "ring has no post-quantum key exchange; see docs/security.md")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let request = (ureq::get(url).config())
        .timeout_connect(Some(PATIENCE))
        .timeout_recv_response(Some(PATIENCE))
        .timeout_recv_body(Some(LONGEST_TRANSFER));
    let response = request.build().call().map_err(|error| failed(error.to_string()))?;
    let hash = fill(&mut response.into_body().into_reader()).map_err(|error| failed(error.to_string()))?;
    hash.check(sha256, url).map_err(Error::Invalid)?;
    if let Some(cached) = cached {
        // A cache that cannot be written, or is left half written, costs only another download.
        let _ = create(&cached, false).and_then(|_| fs::copy(path, &cached));
    }
    Ok(())
}

/// The launcher's own cache, so that its limit on size covers downloads too.
fn cache_folder() -> Option<PathBuf> {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    folder("TIERLINK_CACHE").or_else(|| Some(user_cache()?.join("tierlink")))
}
