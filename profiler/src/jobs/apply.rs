//! Puts fitted profiles into a cluster.

use std::fmt::Debug;

use kube::{Api, Client, Resource, ResourceExt, api::PostParams};
use serde::{Serialize, de::DeserializeOwned};

use super::{JobsError, failed};
use crate::fit::Profiles;

/// Returns the names of what it wrote, as kubectl spells them.
pub async fn apply(client: &Client, profiles: &Profiles) -> Result<Vec<String>, JobsError> {
    let mut names = Vec::new();
    if let Some(gpu) = profiles.gpu_to_write() {
        names.push(put(client, gpu).await?);
    }
    for workload in &profiles.workloads {
        names.push(put(client, workload).await?);
    }
    Ok(names)
}

/// Replaces, where a patch would merge: no field of an older measurement may survive in a newer one.
async fn put<K>(client: &Client, profile: &K) -> Result<String, JobsError>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let (api, name, mut profile) = (Api::<K>::all(client.clone()), profile.name_any(), profile.clone());
    let title = format!("{}/{name}", K::kind(&()).to_lowercase());
    let write = async {
        profile.meta_mut().resource_version =
            api.get_metadata_opt(&name).await?.and_then(|old| old.resource_version());
        match profile.meta().resource_version {
            Some(_) => api.replace(&name, &PostParams::default(), &profile).await,
            None => api.create(&PostParams::default(), &profile).await,
        }
    };
    write.await.map_err(failed(format!("apply {title} (is the chart installed?)")))?;
    Ok(title)
}
