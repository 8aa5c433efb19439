//! Waiting for a condition.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Long enough for a heavily loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_mins(2);

/// Repeats `attempt` until it succeeds. After two minutes, fails with `what` and the last error.
pub async fn eventually<T, F>(what: &str, attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    within(PATIENCE, what, attempt).await
}

/// [`eventually`] with a limit of the caller's choice.
pub async fn within<T, F>(limit: Duration, what: &str, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let start = Instant::now();
    let gave_up = || format!("waited {} s in vain until {what}", limit.as_secs());
    loop {
        match tokio::time::timeout(limit, attempt())
            .await
            .with_context(gave_up)?
        {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() >= limit => return Err(error.context(gave_up())),
            Err(_) => {}
        }
        // Quick at first, and cheap when the wait is long.
        let pause = start.elapsed() / 8;
        tokio::time::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(250)))
            .await;
    }
}
