//! Printing the runtime's `tracing` events, where `TIERLINK_LOG` asks for that.

use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::settings::variables::{VariableError, Variables};

/// Names the events to print: a level, or a list such as `info,tierlink::quic=trace`.
pub const LOG_VARIABLE: &str = "TIERLINK_LOG";

/// Prints events on standard error if the variable is set. A program that has a subscriber of its own keeps that.
///
/// # Errors
/// If the variable has no valid value.
pub fn start_logging() -> Result<(), VariableError> {
    if let Some(targets) = wanted(Variables::OF_THIS_PROCESS)? {
        let printer = tracing_subscriber::fmt::layer()
            .with_ansi(false)
            .with_writer(std::io::stderr)
            .with_filter(targets);
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(printer));
    }
    Ok(())
}

fn wanted(variables: Variables<'_>) -> Result<Option<Targets>, VariableError> {
    // Any other word would pass for the name of a module, and print nothing.
    let is_ours = |targets: &Targets| {
        targets.iter().all(|(name, _)| name.starts_with("tierlink") || name.starts_with("quinn"))
    };
    let expected = "warn, info, debug, trace, or a list such as info,tierlink::quic=trace";
    variables.parse(LOG_VARIABLE, expected, |text| text.parse().ok().filter(is_ours))
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn nothing_is_logged_unasked_and_a_mistyped_level_is_refused() {
        let read = |value: &str| wanted(Variables(&|_| Some(value.to_owned())));
        assert!(read("").unwrap().is_none());
        let targets = read("INFO,tierlink::quic=trace").unwrap().unwrap();
        assert!(targets.would_enable("tierlink::quic::path", &Level::TRACE));
        assert!(!targets.would_enable("tierlink::connect", &Level::DEBUG));
        assert!(read("verbose").unwrap_err().to_string().contains("TIERLINK_LOG is \"verbose\""));
    }
}
