//! Leader election. Every write names the version that it read, and time is taken from our own clock alone.
//!
//! The crate `kube-lease-manager` does neither. It holds the `renewTime` of another machine against this one's clock,
//! which would leave gated pods without a leader for as long as the two clocks differ.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{self, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::PostParams};
use tailgate_api::keys;
use tailgate_cluster::describe_error;
use tokio::time::{sleep, timeout};

use crate::{Server, attempt::is_overtaken};

/// Short, because gated pods wait for the next leader, and two leaders at once break nothing.
const DURATION: Duration = Duration::from_secs(6);
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

pub struct Lease {
    api: Api<v1::Lease>,
    server: Arc<Server>,
    /// The Lease as it was last read, and since when it has been so.
    seen: Option<(Option<LeaseSpec>, Instant)>,
}

impl Lease {
    pub fn new(server: &Arc<Server>) -> Self {
        Self {
            api: Api::namespaced(server.client.clone(), &server.namespace),
            server: server.clone(),
            seen: None,
        }
    }

    pub async fn acquire(&mut self) {
        let mut pause = RETRY;
        loop {
            pause = match timeout(DURATION, self.take()).await {
                Ok(Ok(true)) => return,
                Ok(Err(error)) => {
                    self.report(&error);
                    // Only a refusal is likely to last. After an outage, somebody has to lead soon.
                    if crate::status_of(&error) == Some(403) { LONGEST_RETRY.min(pause * 2) } else { RETRY }
                }
                Ok(Ok(false)) | Err(_) => RETRY,
            };
            sleep(pause).await;
        }
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn keep(&mut self) {
        let mut renewed = Instant::now();
        while renewed.elapsed() < DURATION {
            sleep(RETRY).await;
            match timeout(DURATION / 2, self.take()).await {
                Ok(Ok(true)) => renewed = Instant::now(),
                Ok(Ok(false)) => return,
                Ok(Err(error)) => self.report(&error),
                Err(_) => tracing::warn!("the API server did not renew the lease in time"),
            }
        }
    }

    /// Lets the next leader start at once.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(keys::NAME).await.ok()?;
            lease.spec.as_mut()?.holder_identity.take_if(|holder| *holder == self.server.identity)?;
            self.api.replace(keys::NAME, &PostParams::default(), &lease).await.ok()
        };
        let _ = timeout(RETRY, release).await;
    }

    fn report(&self, error: &kube::Error) {
        if !is_overtaken(error) {
            self.server.count_failure("lease", &describe_error(error));
        }
    }

    /// Takes or renews the Lease, unless another holds it.
    async fn take(&mut self) -> kube::Result<bool> {
        let mut lease = self.api.get_opt(keys::NAME).await?.unwrap_or_default();
        self.seen.take_if(|(seen, _)| *seen != lease.spec);
        let (_, since) = self.seen.get_or_insert_with(|| (lease.spec.clone(), Instant::now()));
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        if holder.is_some_and(|holder| *holder != self.server.identity) && since.elapsed() < DURATION {
            return Ok(false);
        }
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.server.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        match lease.metadata.name.replace(keys::NAME.into()) {
            Some(_) => self.api.replace(keys::NAME, &PostParams::default(), &lease).await?,
            None => self.api.create(&PostParams::default(), &lease).await?,
        };
        Ok(true)
    }
}
