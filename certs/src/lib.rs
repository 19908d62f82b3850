//! Issues, shares, rotates and reloads the serving certificate.
//!
//! One Secret holds the certificate for every replica, whoever wrote it. A replica adds that
//! certificate's authority to the webhook configurations first. It serves the certificate 5 s later,
//! when the API servers have had time to trust it, and drops the old authority once the bundles have
//! been unchanged for a minute. So a change of authority fails no call, whether it comes from our own
//! renewal, cert-manager or an administrator.

mod identity;
mod issue;
mod keeper;
mod registration;
mod trust;
mod versions;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use kube::Client;
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::identity::Identity;
pub use crate::identity::Unusable;
use crate::keeper::Keeper;
use crate::registration::Registration;

/// Where the certificate comes from.
#[derive(Clone, Debug)]
pub enum Source {
    /// We write the Secret, and renew it when a third of a lifetime is left.
    SelfManaged { namespace: String, secret: String, hosts: Vec<String>, lifetimes: Lifetimes },
    /// cert-manager or an administrator writes it, and we follow.
    Secret { namespace: String, secret: String },
}

/// How long what we issue is valid. A change takes effect at the next renewal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetimes {
    pub certificate: Duration,
    pub authority: Duration,
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self { certificate: Duration::from_hours(90 * 24), authority: Duration::from_hours(3650 * 24) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("reading the Secret {0}")]
    ReadSecret(String, #[source] kube::Error),
    #[error("using the Secret {0}")]
    UseSecret(String, #[source] Unusable),
    #[error("issuing a certificate")]
    Issue(#[from] rcgen::Error),
    #[error("writing the Secret {0}")]
    WriteSecret(String, #[source] kube::Error),
}

/// The current certificate. It is kept current until this is dropped.
pub struct Serving {
    served: Arc<Served>,
    registered: watch::Receiver<bool>,
    _task: AbortOnDropHandle<()>,
}

impl Serving {
    /// Returns once there is a certificate. It waits for a Secret that another has yet to write.
    pub async fn start(client: Client, source: Source) -> Result<Self, Error> {
        let keeper = Keeper::new(client.clone(), source);
        let served = Arc::new(Served(ArcSwap::new(keeper.first().await?)));
        let (newest, stored) = watch::channel(served.0.load_full());
        let (report, registered) = watch::channel(false);
        let registration = Registration::new(client, served.clone(), stored, report);
        let task = tokio::spawn(async move {
            tokio::join!(keeper.follow(newest), registration.run());
        });
        Ok(Self { served, registered, _task: AbortOnDropHandle::new(task) })
    }

    pub fn resolver(&self) -> Arc<dyn ResolvesServerCert> {
        self.served.clone()
    }

    /// When the certificate being served expires.
    pub fn not_after(&self) -> SystemTime {
        self.served.0.load().leaf.not_after.into()
    }

    /// Waits until every webhook of ours that exists trusts the certificate.
    pub async fn registered(&self) {
        // The sender lives as long as `self`.
        self.registered.clone().wait_for(|registered| *registered).await.ok();
    }
}

/// The cryptography that the served keys are loaded with.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without cmake")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

#[derive(Debug)]
struct Served(ArcSwap<Identity>);

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load().key.clone())
    }
}
