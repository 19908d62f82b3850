//! What each namespace takes, so that it can be charged for.

use std::collections::BTreeMap;

use serde::Serialize;
use tailgate_api::Name;
use tailgate_verdict::tenancy::Usage;

use crate::{Advisor, in_parallel};

#[derive(Debug, Serialize)]
pub struct NamespaceUsage {
    pub namespace: Name,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Advisor {
    /// By name.
    pub fn namespaces(&self) -> Vec<NamespaceUsage> {
        let sites = self.world.sites().filter(|site| site.residents.iter().any(|pod| self.shows(pod)));
        let mut totals = BTreeMap::<Name, Usage>::new();
        for (namespace, usage) in in_parallel(sites, |site| self.judge().usage(site)).into_iter().flatten() {
            *totals.entry(namespace).or_default() += usage;
        }
        totals.retain(|namespace, _| self.shows_namespace(namespace));
        totals.into_iter().map(|(namespace, usage)| NamespaceUsage { namespace, usage }).collect()
    }
}
