//! Reading text files and wording errors about them. Shared with tierlink's other tools; not stable.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml_parser::lexer::TokenKind;

use crate::limits::{MAX_FILE_BYTES, MAX_TOML_TABLES, MAX_TOML_TOKENS};
use crate::{Error, ErrorKind, Result};

/// Reads a file of bounded size as UTF-8, or as UTF-16 if it has that byte-order mark.
///
/// # Errors
/// If the file cannot be read, is too large or is not text.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::new(ErrorKind::Io, format!("cannot read the file: {error}")))
        .and_then(|_| decode(bytes))
        .map_err(|error| error.in_file(path))
}

fn decode(bytes: Vec<u8>) -> Result<String> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::limit(format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let utf16 = |body: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = body.as_chunks::<2>();
        char::decode_utf16(pairs.iter().copied().map(unit))
            .collect::<Result<String, _>>()
            .ok()
            .filter(|_| rest.is_empty())
            .ok_or_else(|| Error::invalid("the file starts as UTF-16 text but is not"))
    };
    match bytes.as_slice() {
        [0xFF, 0xFE, body @ ..] => utf16(body, u16::from_le_bytes),
        [0xFE, 0xFF, body @ ..] => utf16(body, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
            Error::invalid("this is not UTF-8 text").at(line)
        }),
    }
}

/// Finds the line of a byte offset.
pub struct Lines {
    breaks: Vec<usize>,
}

impl Lines {
    /// Indexes `text`.
    pub fn new(text: &str) -> Self {
        Self { breaks: text.match_indices('\n').map(|(offset, _)| offset).collect() }
    }

    /// The line that holds `offset`, counted from 1.
    pub fn at(&self, offset: usize) -> usize {
        1 + self.breaks.partition_point(|&end| end < offset)
    }
}

/// Puts a user's text in backquotes for a message: shortened, and with whatever is invisible escaped.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let shown: String = text.chars().take(SHOWN).collect();
    let ellipsis = if shown.len() < text.len() { "..." } else { "" };
    let visible = |c: char| if c.is_ascii_graphic() { c.to_string() } else { c.escape_debug().to_string() };
    format!("`{}{ellipsis}`", shown.chars().map(visible).collect::<String>())
}

/// Escapes a name for a quoted Graphviz label, which also reads HTML entities.
pub fn dot_escaped(name: &str) -> String {
    name.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

/// Seconds, rounded in the unit that suits them: `1.5 ms`.
pub fn rounded_time(seconds: f64) -> String {
    match seconds {
        0.0 => "0".to_owned(),
        ..1e-3 => format!("{:.1} us", seconds * 1e6),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

/// Bytes, rounded in the unit that suits them: `1.5 KiB`.
pub fn rounded_size(bytes: u64) -> String {
    match bytes.max(1).ilog(1024) as usize {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

/// A number and its noun: `1 node`, `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Escapes control characters, so that the text cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out
}

/// A clause to end a message about an unknown word: the nearest known one, else the choices.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 20;
    let known: Vec<&str> = known.into_iter().collect();
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let nearest = known
        .iter()
        .map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, name)) if likeness > 0.75 => format!("; did you mean {}?", quoted(name)),
        Some(_) if known.len() <= LISTED => format!("; expected one of: {}", printable(&known.join(", "))),
        _ => String::new(),
    }
}

/// Parses a TOML document whose optional `version` may be at most `newest`.
///
/// # Errors
/// With the line and cause, and for an unknown key the nearest known one.
pub fn from_toml<T: DeserializeOwned>(text: &str, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<Spanned<u32>>,
    }

    check_toml_size(text)?;
    let locate = |error: toml::de::Error| {
        Error::invalid(reword(error.message())).at(error.span().map(|span| Lines::new(text).at(span.start)))
    };
    // The version comes first: the keys of a newer format are no spelling mistakes.
    if let Some(version) = toml::from_str::<Versioned>(text).map_err(locate)?.version {
        let cause = match *version.get_ref() {
            0 => Some("format versions start at 1".to_owned()),
            found if found > newest => Some(format!(
                "this is format version {found}, but this tierlink reads up to {newest}; upgrade tierlink"
            )),
            _ => None,
        };
        if let Some(cause) = cause {
            return Err(Error::invalid(cause).at(Lines::new(text).at(version.span().start)));
        }
    }
    toml::from_str(text).map_err(locate)
}

/// A parsed document takes up to 500 times the memory of its text, so the tokens are counted first.
fn check_toml_size(text: &str) -> Result<()> {
    let mut tables = 0;
    for (index, token) in toml_parser::Source::new(text).lex().enumerate() {
        let opens = [TokenKind::LeftSquareBracket, TokenKind::LeftCurlyBracket, TokenKind::Dot];
        tables += usize::from(opens.contains(&token.kind()));
        if index >= MAX_TOML_TOKENS || tables > MAX_TOML_TABLES {
            return Err(Error::limit(format!(
                "the file is over the limit of {MAX_TOML_TOKENS} TOML tokens, or of {MAX_TOML_TABLES} brackets, \
                 braces and dots"
            )));
        }
    }
    Ok(())
}

/// Turns serde's terms into a TOML user's.
pub fn reword(message: &str) -> String {
    for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((word, known)) = message.strip_prefix(prefix).and_then(|m| m.rsplit_once("`, expected")) {
            let known = known.split('`').skip(1).step_by(2);
            return format!("unknown {noun} {}{}", quoted(word), suggestion(word, known));
        }
    }
    let message = printable(&message.chars().take(400).collect::<String>())
        .replace("missing field", "missing key")
        .replace("type: map", "type: table")
        .replace("type: sequence", "type: array")
        .replace("expected a sequence", "expected an array (a repeated table is written [[name]])");
    ["usize", "u16", "u32", "u64"]
        .iter()
        .fold(message, |message, name| {
            message.replace(&format!("expected {name}"), "expected a whole number in range")
        })
        .replace("expected f64", "expected a number")
}
