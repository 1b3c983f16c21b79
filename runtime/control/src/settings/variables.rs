//! Reading environment variables, and the job's settings among them.

use std::path::PathBuf;
use std::time::Duration;

use tierlink_topology::units::parse_bytes;

use super::{Encrypt, Settings};

pub(crate) const SECONDS: &str = "a number of seconds from 0.1 to 1000000";

/// An environment variable that is missing, or has a value that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{name} {problem}")]
pub struct VariableError {
    pub(crate) name: &'static str,
    /// Continues a sentence about the variable.
    pub(crate) problem: String,
}

/// Looks up environment variables by name. An empty value counts as none.
#[derive(Clone, Copy)]
pub(crate) struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Variables<'static> {
    pub const OF_THIS_PROCESS: Self = Self(&|name| std::env::var(name).ok());
}

impl Variables<'_> {
    pub fn get(&self, name: &str) -> Option<String> {
        (self.0)(name).filter(|value| !value.is_empty())
    }

    pub fn require<T>(
        &self,
        name: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T, VariableError> {
        self.parse(name, expected, parse)?.ok_or_else(|| missing(name, expected))
    }

    pub fn parse<T>(
        &self,
        name: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, VariableError> {
        let invalid = |text| VariableError { name, problem: format!("is {text:?}; expected {expected}") };
        self.get(name).map(|text| parse(text.trim()).ok_or_else(|| invalid(text))).transpose()
    }

    pub fn encrypt(&self) -> Result<Option<Encrypt>, VariableError> {
        self.parse("TIERLINK_ENCRYPT", "auto, all, wan or none", |text| text.parse().ok())
    }

    /// The counterparts of the options of `tierlink run`.
    pub fn settings(&self) -> Result<Settings, VariableError> {
        let defaults = Settings::default();
        let ports = |text: &str| {
            let (low, high) = text.split_once('-')?;
            Some(low.parse::<u16>().ok()?..=high.parse().ok()?)
                .filter(|ports| *ports.start() > 0 && !ports.is_empty())
        };
        let bytes = |text: &str| text.parse().ok().or_else(|| usize::try_from(parse_bytes(text).ok()?).ok());
        let switch = |text: &str| ["0", "1"].contains(&text).then(|| text == "1");
        let transport = self.parse("TIERLINK_TRANSPORT", "auto, tcp or quic", |text| text.parse().ok())?;
        let limit = |text: &str| match text {
            "none" | "0" => Some(Settings::NO_FAILURE_TIMEOUT),
            _ => seconds(text),
        };
        let failure_timeout =
            self.parse("TIERLINK_FAILURE_TIMEOUT", &format!("{SECONDS}, or none"), limit)?;
        let budget = self.parse("TIERLINK_UNEXPECTED_BUDGET", "a size such as 128MiB", bytes)?;
        Ok(Settings {
            transport: transport.unwrap_or(defaults.transport),
            encrypt: self.encrypt()?.unwrap_or(defaults.encrypt),
            interface: self.get("TIERLINK_INTERFACE"),
            port_range: self.parse("TIERLINK_PORT_RANGE", "a range such as 50000-50100", ports)?,
            failure_timeout: failure_timeout.unwrap_or(defaults.failure_timeout),
            unexpected_budget: budget.unwrap_or(defaults.unexpected_budget),
            synchronous_sends: self.parse("TIERLINK_SYNCHRONOUS_SENDS", "0 or 1", switch)?.unwrap_or(false),
            trace_dir: self.get("TIERLINK_TRACE").map(PathBuf::from),
            ..defaults
        })
    }
}

/// Tightens a launcher's `settings` by `TIERLINK_INTERFACE` and `TIERLINK_ENCRYPT`, which never loosen them.
///
/// # Errors
/// If such a variable has no valid value.
pub fn restrict_by_environment(settings: &mut Settings) -> Result<(), VariableError> {
    let variables = Variables::OF_THIS_PROCESS;
    settings.interface = settings.interface.take().or(variables.get("TIERLINK_INTERFACE"));
    if let Some(least) = variables.encrypt()? {
        settings.encrypt = settings.encrypt.max(least);
    }
    Ok(())
}

pub(crate) fn seconds(text: &str) -> Option<Duration> {
    text.parse().ok().filter(|seconds| (0.1..=1e6).contains(seconds)).map(Duration::from_secs_f64)
}

pub(crate) fn missing(name: &'static str, expected: &str) -> VariableError {
    VariableError { name, problem: format!("is not set; expected {expected}") }
}
