//! Reading a TOML case file.

use std::collections::BTreeMap;
use std::path::Path;

use tierlink::topology::text::{self, Lines, quoted, suggestion};
use toml::{Spanned, Table, Value};

use super::temperature::without_unit;
use super::{CaseError, Settings, parse_length, parse_pressure, parse_temperature, parse_viscosity};

const VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 16;

impl Settings {
    /// Reads a case file.
    ///
    /// # Errors
    /// If the file cannot be read, is over 64 KiB, or [`Settings::parse`] refuses it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, CaseError> {
        let path = path.as_ref();
        let named = |cause: &dyn std::fmt::Display| CaseError::File(format!("{}: {cause}", path.display()));
        let text = text::read(path).map_err(|error| CaseError::File(error.to_string()))?;
        if text.len() > MAX_BYTES {
            return Err(named(&"a case file has at most 64 KiB"));
        }
        let settings = Self::parse(&text).map_err(|error| named(&error))?;
        Ok(Self { output: settings.output.map(|folder| path.with_file_name("").join(folder)), ..settings })
    }

    /// Parses the text of a case file, whose keys are this type's fields, with `_` or `-` between words.
    ///
    /// # Errors
    /// With the line, if the text is empty or not TOML, or has an unknown key, a value of the wrong type or
    /// a newer version.
    pub fn parse(text: &str) -> Result<Self, CaseError> {
        let at = |line: usize, cause: &str| CaseError::File(format!("line {line}: {cause}"));
        let mistyped = |line, error: &toml::de::Error| {
            let expected = "expected a number with no quotes or unit";
            at(line, &text::reword(&error.message().replace("expected f64", expected)))
        };
        let entries: BTreeMap<Spanned<String>, Value> =
            text::from_toml(text, VERSION).map_err(|error| at(error.line().unwrap_or(1), error.cause()))?;
        if entries.is_empty() {
            return Err(CaseError::File("no settings; a case file has lines such as `width = 1`".to_owned()));
        }
        let lines = Lines::new(text);
        let mut table = Table::new();
        for (key, value) in entries {
            let (name, line) = (key.get_ref().replace('-', "_"), lines.at(key.span().start));
            if !Self::KEYS.contains(&name.as_str()) {
                let hint = suggestion(&name, Self::KEYS.iter().copied());
                return Err(at(line, &format!("unknown key {}{hint}", quoted(key.get_ref()))));
            }
            let value = simplified(&name, value).map_err(|error| at(line, &error.to_string()))?;
            // By itself, so that an error has this line.
            let alone = Table::from_iter([(name.clone(), value.clone())]);
            alone.try_into::<Self>().map_err(|error| mistyped(line, &error))?;
            if table.insert(name.clone(), value).is_some() {
                return Err(at(line, &format!("{name} is given twice")));
            }
        }
        table.try_into().map_err(|error| mistyped(1, &error))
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
