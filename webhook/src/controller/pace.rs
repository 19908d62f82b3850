//! When the controller's loops do their next pass.

use std::time::{Duration, Instant};

use tailgate_cluster::watch::Watched;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

/// Paces a loop by the changes of the index.
pub struct Pace {
    changes: watch::Receiver<()>,
    least: Duration,
    most: Duration,
}

impl Pace {
    pub fn new(watched: &Watched, least: Duration, most: Duration) -> Self {
        Self { changes: watched.changes(), least, most }
    }

    /// Waits the least time, and then until the index has changed or the most has passed.
    pub async fn wait(&mut self) {
        sleep(self.least).await;
        let _ = timeout(self.most.saturating_sub(self.least), self.changes.changed()).await;
    }
}

/// Tells a loop when a part of its work that needs no haste is due.
pub struct Every {
    period: Duration,
    last: Instant,
}

impl Every {
    pub fn new(period: Duration) -> Self {
        Self { period, last: Instant::now() }
    }

    pub fn is_due(&mut self) -> bool {
        let is_due = self.last.elapsed() >= self.period;
        if is_due {
            self.last = Instant::now();
        }
        is_due
    }
}
