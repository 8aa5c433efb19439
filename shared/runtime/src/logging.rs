//! JSON logs on standard error, and the one line with which a program gives up.

use std::process::ExitCode;

use stanch_redact::Redacted;
use tracing_subscriber::EnvFilter;

/// Starts logging. `RUST_LOG` chooses the levels.
pub fn init() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "error,stanch=info".into());
    let logs = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false);
    logs.with_env_filter(filter)
        .with_writer(std::io::stderr)
        .init();
}

/// Prints a fatal error as one redacted line.
pub fn give_up(error: &anyhow::Error) -> ExitCode {
    eprintln!(
        "error: {}",
        Redacted::new(format!("{error:#}").replace('\n', " "))
    );
    ExitCode::FAILURE
}
