//! Encryption for what the launcher and its agents send where ssh does not carry it.
//!
//! A node with no agent yet decrypts with `openssl` 1.1.1 or later. If it has none, only a file named
//! `tierlink` is sent as it is. A program that is its own agent is refused there, unless `--encrypt` is `wan`
//! or `none`.

pub(crate) mod file;
pub(crate) mod stream;
