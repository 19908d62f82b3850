//! Reads a live cluster once, for the commands. It needs no tailgate installed there.

use std::{collections::HashMap, fmt::Debug};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams, core::DeserializeGuard};
use serde::de::DeserializeOwned;
use tailgate_api::{
    budget::{Budget, DegradationBudget},
    keys,
    ledger::GpuLedger,
    profile::{GpuProfile, WorkloadProfile},
    settings::Settings,
};

use crate::{
    Cluster, Install, Inventory,
    details::placed_as,
    object::{NodeObject, PodObject, last_edit},
    stacks::dra::{ClaimObject, Dra, GROUP},
};

/// The key of the settings in their ConfigMap.
pub(crate) const SETTINGS: &str = "settings.yaml";

#[derive(Debug, thiserror::Error)]
#[error("cannot read the cluster's {what}: {cause}")]
pub struct LiveError {
    what: String,
    cause: String,
    is_forbidden: bool,
}

impl LiveError {
    /// The user lacks a right.
    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden
    }

    pub(crate) fn new(what: impl Into<String>, error: kube::Error) -> Self {
        let is_forbidden = matches!(&error, kube::Error::Api(status) if status.code == 403);
        let cause = match error {
            kube::Error::Api(status) if status.code == 403 => {
                format!("{}. The ClusterRole tailgate-advisor has the rights", status.message)
            }
            kube::Error::Api(status) => status.message,
            other => format!("the API server cannot be reached ({})", crate::describe_error(&other)),
        };
        Self { what: what.into(), cause, is_forbidden }
    }
}

pub(crate) fn settings(map: &ConfigMap) -> Result<Settings, String> {
    parse_settings(map.data.as_ref().and_then(|data| data.get(SETTINGS)).map_or("{}", String::as_str))
}

pub(crate) fn parse_settings(text: &str) -> Result<Settings, String> {
    serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())
}

impl Cluster {
    pub async fn live(client: &Client) -> Result<Self, LiveError> {
        let mut cluster = Self::default();
        let Self { inventory, details } = &mut cluster;
        if let Err(error) = inventory.read_install(client).await {
            inventory.warnings.push(format!("{error}; the default settings are assumed"));
        }

        for profile in inventory.custom::<GpuProfile>(client).await? {
            let refused = inventory.catalog.insert_gpu(&profile).err();
            inventory.warnings.extend(
                refused.map(|error| format!("GpuProfile {} is ignored: {error}", profile.name_any())),
            );
        }
        for profile in inventory.custom::<WorkloadProfile>(client).await? {
            let refused = inventory.catalog.insert_workload(&profile).err();
            inventory.warnings.extend(
                refused.map(|error| format!("WorkloadProfile {} is ignored: {error}", profile.name_any())),
            );
        }
        for budget in inventory.custom::<DegradationBudget>(client).await? {
            match Budget::try_from(&budget) {
                Ok(read) => {
                    details
                        .budget_edits
                        .extend(last_edit(&budget.metadata).map(|when| (read.to_string().into(), when)));
                    inventory.budgets.push(read);
                }
                Err(error) => {
                    inventory.warnings.push(format!("budget {} is ignored: {error}", budget.name_any()))
                }
            }
        }
        // The ledgers add only the claims, the chosen GPUs and the reasons for exceptions, so a user who may not read
        // them loses little.
        let mut chosen = HashMap::new();
        for ledger in inventory.custom::<GpuLedger>(client).await.unwrap_or_default() {
            let entries = ledger.spec.tenants.iter();
            chosen.extend(
                entries.map(|entry| ((ledger.name_any(), entry.uid.clone()), entry.template.clone())),
            );
            let excused = ledger
                .spec
                .tenants
                .iter()
                .filter_map(|entry| Some((entry.uid.clone(), entry.exception.clone()?)));
            inventory.exceptions.insert(ledger.name_any().into(), excused.collect());
            details.claims.insert(ledger.name_any().into(), ledger.spec.claims);
        }
        if let Err(error) = read_dra(client, &mut details.stacks.dra).await {
            inventory.warnings.push(format!("{error}; GPUs that DRA hands out are left out"));
        }
        each(Api::all(client.clone()), |node: NodeObject| {
            details.add_node(&node);
            let found = details.stacks.gpu_node(&node, None, &inventory.settings);
            inventory.nodes.extend(found.map(|(node, _)| node));
        })
        .await
        .map_err(|error| LiveError::new("nodes", error))?;
        inventory.read_reports(client).await;
        let add_pod = |mut object: PodObject| {
            if object.is_finished() || object.is_no_tenant(&inventory.settings) {
                return;
            }
            details.stacks.read(&mut object);
            inventory.warnings.extend(object.stack_doubts(inventory.budgets.iter()));
            details.add_pod(&object);
            details.attempts.extend(object.attempt().map(|attempt| (object.metadata.uid(), attempt)));
            let entry = object.node().and_then(|node| chosen.get(&(node.to_owned(), object.metadata.uid())));
            let placed = |(pod, _)| entry.and_then(|entry| placed_as(&pod, entry)).unwrap_or(pod);
            inventory.pods.extend(object.gpu_pod().map(placed));
        };
        each(Api::all(client.clone()), add_pod).await.map_err(|error| LiveError::new("pods", error))?;
        inventory.nodes.iter_mut().for_each(|node| details.stacks.divide(node));
        inventory.pods.sort_by_key(|pod| (std::cmp::Reverse(pod.template.priority), pod.created));
        Ok(cluster)
    }
}

impl Inventory {
    pub async fn live(client: &Client) -> Result<Self, LiveError> {
        Ok(Cluster::live(client).await?.inventory)
    }

    async fn read_install(&mut self, client: &Client) -> Result<(), LiveError> {
        let Some(install) = Install::find(client).await? else { return Ok(()) };
        self.paused = install.paused;
        let map = Api::<ConfigMap>::namespaced(client.clone(), &install.namespace).get(keys::NAME).await;
        let map = map.map_err(|error| LiveError::new("tailgate settings", error))?;
        self.settings = settings(&map).map_err(|cause| LiveError {
            what: "tailgate settings".into(),
            cause,
            is_forbidden: false,
        })?;
        Ok(())
    }

    /// The readable objects of one of our kinds, oldest first. None, where its CRD is not installed.
    pub(crate) async fn custom<K>(&mut self, client: &Client) -> Result<Vec<K>, LiveError>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let mut objects = Vec::new();
        let listed = each(Api::all(client.clone()), |object: DeserializeGuard<K>| match object.0 {
            Ok(object) => objects.push(object),
            Err(bad) => {
                let name = bad.metadata.name.as_deref().unwrap_or_default();
                self.warnings.push(format!("{} {name} is ignored: {}", K::kind(&()), bad.error));
            }
        });
        match listed.await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            // RBAC answers first, also for a kind that does not exist.
            Err(kube::Error::Api(status)) if status.code == 403 && is_unserved::<K>(client).await => {}
            other => other.map_err(|error| LiveError::new(K::plural(&()), error))?,
        }
        objects.sort_by_key(|object| object.meta().creation_timestamp.clone());
        Ok(objects)
    }
}

/// Reads nothing more where the driver has no slice.
async fn read_dra(client: &Client, dra: &mut Dra) -> Result<(), LiveError> {
    let failed = |error| LiveError::new(format!("objects of {GROUP}"), error);
    match each(Api::all(client.clone()), |slice| drop(dra.add_slice(slice))).await {
        Err(_) if is_unserved::<ClaimObject>(client).await => return Ok(()),
        listed => listed.map_err(failed)?,
    }
    if dra.nodes().next().is_some() {
        each(Api::all(client.clone()), |class| dra.add_class(class)).await.map_err(failed)?;
        each(Api::all(client.clone()), |template| dra.add_template(template)).await.map_err(failed)?;
        each(Api::all(client.clone()), |claim| dra.add_claim(claim)).await.map_err(failed)?;
    }
    Ok(())
}

async fn is_unserved<K: Resource<DynamicType = ()>>(client: &Client) -> bool {
    let resources = client.list_api_group_resources(&K::api_version(&())).await;
    matches!(resources, Err(kube::Error::Api(status)) if status.code == 404)
}

/// Visits every object of a kind, a page at a time.
pub async fn each<K>(api: Api<K>, mut visit: impl FnMut(K)) -> kube::Result<()>
where
    K: Clone + Debug + DeserializeOwned,
{
    let mut params = ListParams::default().limit(500);
    loop {
        let page = api.list(&params).await?;
        page.items.into_iter().for_each(&mut visit);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
