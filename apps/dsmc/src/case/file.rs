//! Reading a TOML case file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use toml::{Spanned, Table, Value};

use super::temperature::without_unit;
use super::{CaseError, Settings, parse_length, parse_pressure, parse_temperature, parse_viscosity};

const VERSION: i64 = 1;
const MAX_BYTES: u64 = 1 << 16;

impl Settings {
    /// Reads a case file.
    ///
    /// # Errors
    /// If the file cannot be read, is over 64 KiB, or [`Settings::parse`] refuses it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, CaseError> {
        let path = path.as_ref();
        let named = |cause: &dyn std::fmt::Display| CaseError::File(format!("{}: {cause}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| DecodeReaderBytes::new(file).take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|e| named(&e))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(named(&"a case file has at most 64 KiB"));
        }
        // A comment in another encoding does no harm, and a unit in one is refused.
        let settings = Self::parse(&String::from_utf8_lossy(&bytes)).map_err(|error| named(&error))?;
        Ok(Self { output: settings.output.map(|folder| path.with_file_name("").join(folder)), ..settings })
    }

    /// Parses the text of a case file, whose keys are this type's fields, with `_` or `-` between words.
    ///
    /// # Errors
    /// With the line, if the text is empty or not TOML, or has an unknown key, a value of the wrong type or
    /// a newer version.
    pub fn parse(text: &str) -> Result<Self, CaseError> {
        let at = |span: Option<Range<usize>>, message: &str| {
            let before = text.bytes().take(span.map_or(0, |span| span.start));
            CaseError::File(format!("line {}: {message}", before.filter(|&byte| byte == b'\n').count() + 1))
        };
        let mistyped = |span, error: &toml::de::Error| {
            let mut message =
                error.message().replace("expected f64", "expected a number with no quotes or unit");
            for whole in ["expected u32", "expected u64", "expected usize"] {
                message = message.replace(whole, "expected a whole number in range");
            }
            at(span, &message)
        };
        let entries: BTreeMap<Spanned<String>, Spanned<Value>> =
            toml::from_str(text).map_err(|error| at(error.span(), error.message()))?;
        if entries.is_empty() {
            return Err(CaseError::File("no settings; a case file has lines such as `width = 1`".to_owned()));
        }
        if let Some(value) = entries.get("version")
            && let Some(version) = value.get_ref().as_integer().filter(|&version| version != VERSION)
        {
            let message = format!("this is a version {version} case file, and this tierlink reads {VERSION}");
            return Err(at(Some(value.span()), &message));
        }
        let mut table = Table::new();
        for (key, value) in entries {
            let (name, span) = (key.get_ref().replace('-', "_"), Some(key.span()));
            if !Self::KEYS.contains(&name.as_str()) {
                let likeness = |known: &str| strsim::jaro_winkler(known, &name.to_lowercase());
                let nearest = Self::KEYS.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
                let hint = nearest.map(|known| format!("; the nearest is {known:?}")).unwrap_or_default();
                return Err(at(span, &format!("unknown key {:?}{hint}", key.get_ref())));
            }
            let value = simplified(&name, value.into_inner())
                .map_err(|error| at(span.clone(), &error.to_string()))?;
            // By itself, so that an error has this line.
            let alone = Table::from_iter([(name.clone(), value.clone())]);
            alone.try_into::<Self>().map_err(|error| mistyped(span.clone(), &error))?;
            if table.insert(name.clone(), value).is_some() {
                return Err(at(span, &format!("{name} is given twice")));
            }
        }
        table.try_into().map_err(|error| mistyped(None, &error))
    }
}

/// Turns a text with a unit, or a whole number written as in `1e2`, into the plain number that the field takes.
fn simplified(key: &str, value: Value) -> Result<Value, CaseError> {
    Ok(match (key, value) {
        (_, Value::Array(items)) => {
            Value::Array(items.into_iter().map(|item| simplified(key, item)).collect::<Result<_, _>>()?)
        }
        ("temperature" | "viscosity_temperature", value) => match value {
            Value::String(text) => parse_temperature(&text)?.into(),
            Value::Float(number) => without_unit(number)?.into(),
            Value::Integer(number) => without_unit(number as f64)?.into(),
            other => other,
        },
        ("pressure" | "pressures" | "outlet_pressure", Value::String(text)) => parse_pressure(&text)?.into(),
        ("gap" | "channel_length", Value::String(text)) => parse_length(&text)?.into(),
        ("viscosity", Value::String(text)) => parse_viscosity(&text)?.into(),
        ("per_cell" | "warmup" | "steps" | "parts" | "realizations", Value::Float(number))
            if number.fract() == 0.0 =>
        {
            Value::Integer(number as i64)
        }
        (_, other) => other,
    })
}
