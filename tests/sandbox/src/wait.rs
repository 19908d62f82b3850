//! A cluster settles in its own time, so tests state what must come true, or stay true.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// Long enough for a loaded machine: only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Repeats `check` until it passes. The error says what was awaited, and why it last failed.
pub async fn eventually<T, F>(what: &str, check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    eventually_within(PATIENCE, what, check).await
}

pub async fn eventually_within<T, F>(limit: Duration, what: &str, mut check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(20);
    let mut last = anyhow!("the check never returned");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    let error = last.context(format!("waited {limit:?} until {what}"));
    // A test's own error comes only after the sandbox's logs, where a shortened report would lose it.
    eprintln!("{error:#}");
    Err(error)
}

/// Fails as soon as `check` does, within `period`.
pub async fn consistently<F>(period: Duration, what: &str, mut check: impl FnMut() -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let end = Instant::now() + period;
    while Instant::now() < end {
        check().await.with_context(|| format!("expected for {period:?} that {what}"))?;
        sleep(LONGEST_PAUSE).await;
    }
    Ok(())
}
