//! Puts fitted profiles into a cluster, and loses none that was there.

use std::{
    fmt::Debug,
    fs,
    path::{Path, PathBuf},
};

use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use tailgate_api::{
    profile::{SHIPPED_LABEL, WorkloadProfile, WorkloadProfileSpec},
    units::rounded,
};
use tailgate_model::Workload;

use super::{JobsError, failed};
use crate::fit::Profiles;

/// The same image and command do not get this many times slower, unless their host was starved.
const SLOWER: f64 = 2.0;

/// One profile that was written.
pub struct Applied {
    /// As kubectl spells it.
    pub name: String,
    /// The file with the profile that it replaced.
    pub replaced: Option<PathBuf>,
}

/// Writes nothing if a profile would replace a better one. Each that is replaced is saved in `folder` first.
pub async fn apply(client: &Client, profiles: &Profiles, folder: &Path) -> Result<Vec<Applied>, JobsError> {
    let mut stored = Vec::new();
    for profile in &profiles.workloads {
        let old = read(client, profile).await?;
        if let Some(why) = old.as_ref().and_then(|old| objection(profiles, &profile.spec, old)) {
            return Err(JobsError::Worse { name: title(profile), why, file: folder.join("profiles.yaml") });
        }
        stored.push((profile, old));
    }
    let mut applied = Vec::new();
    if let Some(gpu) = profiles.gpu_to_write() {
        applied.push(put(client, gpu, read(client, gpu).await?, folder).await?);
    }
    for (profile, old) in stored {
        applied.push(put(client, profile, old, folder).await?);
    }
    Ok(applied)
}

/// Why the new profile should not replace the old one.
fn objection(profiles: &Profiles, new: &WorkloadProfileSpec, old: &DynamicObject) -> Option<String> {
    if let Some((_, doubt)) = profiles.doubts.iter().find(|(class, _)| *class == new.class) {
        return Some(doubt.clone());
    }
    let old = old
        .clone()
        .try_parse::<WorkloadProfile>()
        .ok()
        .filter(|old| !old.labels().contains_key(SHIPPED_LABEL))?;
    let old = old.whole_spec().ok().filter(|old| !old.batch)?;
    let program = |spec: &WorkloadProfileSpec| {
        (spec.source.image.clone(), spec.source.command.clone(), spec.source.command_digest)
    };
    let [old_ms, new_ms] =
        [Workload::new(&old).ok()?, Workload::new(new).ok()?].map(|workload| workload.service_ms());
    (program(&old) == program(new) && new_ms > SLOWER * old_ms).then(|| {
        format!(
            "a request took {} ms, and {} ms before, with the same image and command",
            rounded(new_ms),
            rounded(old_ms)
        )
    })
}

fn title<K: Resource<DynamicType = ()>>(profile: &K) -> String {
    format!("{}/{}", K::kind(&()).to_lowercase(), profile.name_any())
}

/// The stored profile of the same name, whole, even if it is newer than this program.
async fn read<K: Resource<DynamicType = ()>>(
    client: &Client,
    profile: &K,
) -> Result<Option<DynamicObject>, JobsError> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<K>(&()));
    api.get_opt(&profile.name_any())
        .await
        .map_err(failed(format!("read {} (is the chart installed?)", title(profile))))
}

/// Replaces, where a patch would merge: no field of an older measurement may survive in a newer one. If somebody has
/// changed the old profile since it was read, the API server refuses.
async fn put<K>(
    client: &Client,
    profile: &K,
    old: Option<DynamicObject>,
    folder: &Path,
) -> Result<Applied, JobsError>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let (api, name, mut profile) = (Api::<K>::all(client.clone()), title(profile), profile.clone());
    profile.meta_mut().resource_version = old.as_ref().and_then(ResourceExt::resource_version);
    let replaced = old.map(|old| save(old, folder)).transpose()?;
    let written = match replaced {
        Some(_) => api.replace(&profile.name_any(), &PostParams::default(), &profile).await,
        None => api.create(&PostParams::default(), &profile).await,
    };
    written.map_err(failed(format!("apply {name} (is the chart installed?)")))?;
    Ok(Applied { name, replaced })
}

/// The file's name has the profile's version in it, so that applying twice overwrites no earlier copy.
fn save(mut old: DynamicObject, folder: &Path) -> Result<PathBuf, JobsError> {
    let path = folder.join(format!(
        "replaced-{:.200}-{}.yaml",
        old.name_any(),
        old.resource_version().unwrap_or_default()
    ));
    let ObjectMeta { name, labels, annotations, .. } = old.metadata;
    old.metadata = ObjectMeta { name, labels, annotations, ..ObjectMeta::default() };
    let yaml = serde_saphyr::to_string(&old).map_err(std::io::Error::other);
    match yaml.and_then(|yaml| fs::write(&path, yaml)) {
        Ok(()) => Ok(path),
        Err(source) => Err(JobsError::Save { path, source }),
    }
}
