//! The certificate authorities that a download trusts.

use std::io;
use std::path::PathBuf;

use ureq::tls::{Certificate, RootCerts};

/// Those of `CURL_CA_BUNDLE`, else of `SSL_CERT_FILE` and `SSL_CERT_DIR`, else the system's. A system that has none, as
/// a bare container, gets Mozilla's.
pub(super) fn trusted() -> io::Result<RootCerts> {
    let set = |name| {
        std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| (name, PathBuf::from(value)))
    };
    let found = match set("CURL_CA_BUNDLE") {
        Some((_, file)) => rustls_native_certs::load_certs_from_paths(Some(&file), None),
        None => rustls_native_certs::load_native_certs(),
    };
    if !found.certs.is_empty() {
        return Ok(found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).into());
    }
    match ["CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().find_map(set) {
        Some((name, path)) => Err(io::Error::other(format!(
            "{name} names {}, where no certificate can be read",
            path.display()
        ))),
        None => Ok(RootCerts::WebPki),
    }
}
