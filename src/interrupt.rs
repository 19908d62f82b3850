//! Ending a command in good order.

use tokio::signal::unix::{SignalKind, signal};

/// Ctrl-C, a closed terminal, or a request to end. From this call on, none of them ends the process.
pub fn interrupt() -> anyhow::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (mut hangup, mut terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = hangup.recv() => {}, _ = terminate.recv() => {} }
    })
}
