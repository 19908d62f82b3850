//! Reads a live cluster once, for the commands. It needs no tailgate installed there.

use std::fmt::Debug;

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
    core::DeserializeGuard,
};
use serde::de::DeserializeOwned;
use tailgate_api::{Name, ledger::GpuLedger, report::GpuReport};

use crate::{
    Cluster, Demand, Install,
    index::{Rulebook, key_of},
    object::PodObject,
    report_age,
    stacks::dra::{ClaimObject, Dra, GROUP, TaintRule},
};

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

    pub(crate) fn malformed(what: &str, cause: String) -> Self {
        Self { what: what.into(), cause, is_forbidden: false }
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

impl Cluster {
    pub async fn live(client: &Client) -> Result<Self, LiveError> {
        let mut cluster = Self::with_settings(client).await;
        cluster.read_rules(client).await?;
        let ledgers = each_if_served(client, |ledger| cluster.add_ledger(ledger)).await;
        match ledgers {
            Err(error) if error.is_forbidden() => cluster
                .warnings
                .push(format!("{error}; bindings under way, kept places and chosen GPUs are left out")),
            listed => listed?,
        }
        if let Err(error) = read_dra(client, cluster.index.dra_mut()).await {
            cluster.warnings.push(format!("{error}; GPUs that DRA hands out are left out"));
        }
        let nodes = each(Api::all(client.clone()), |node| cluster.index.apply_node(&node)).await;
        nodes.map_err(|error| LiveError::new("nodes", error))?;
        if let Err(error) = cluster.read_reports(client).await {
            cluster.warnings.push(format!("{error}; what node agents have seen is left out"));
        }
        let pods = each(Api::all(client.clone()), |pod| cluster.add_live_pod(pod)).await;
        pods.map_err(|error| LiveError::new("pods", error))?;
        if let Err(error) = cluster.read_disruption_budgets(client).await {
            cluster.warnings.push(format!("{error}; a pod under one may be taken to yield"));
        }
        if let Err(error) = cluster.read_volumes(client).await {
            cluster.warnings.push(format!("{error}; the nodes that volumes rule out are left in"));
        }
        // The check before an eviction reads the Job again, so a user who may not list Jobs loses only the forecast.
        if cluster.pods().any(|pod| pod.template.owner.as_ref().is_some_and(|owner| &*owner.kind == "Job")) {
            let _ = each(Api::all(client.clone()), |job| cluster.note_job(&job)).await;
        }
        cluster.index.renew_ties();
        cluster.index.recall_former_models();
        cluster.index.drop_ended_reservations(Timestamp::now());
        cluster.index.renew_rules();
        Ok(cluster)
    }

    /// Lists the objects that stand for pods which do not exist yet. The next [`Cluster::overlay`] expands them, together
    /// with its files.
    pub async fn list_workloads(&mut self, client: &Client, demand: Demand) {
        for (group, version, kind, is_wanted) in [
            ("batch", "v1", "Job", demand.suspended),
            ("autoscaling", "v2", "HorizontalPodAutoscaler", demand.at_peak),
            ("apps", "v1", "Deployment", demand.at_peak),
            ("apps", "v1", "StatefulSet", demand.at_peak),
        ] {
            if !is_wanted {
                continue;
            }
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            let keep = |DynamicObject { mut metadata, data, .. }| {
                // A Job that runs has its pods.
                if kind != "Job" || data["spec"]["suspend"] == true {
                    metadata.managed_fields = None;
                    self.live_workloads.push(serde_json::json!({
                        "apiVersion": resource.api_version, "kind": kind, "metadata": metadata,
                        "spec": data["spec"], "status": data["status"],
                    }));
                }
            };
            if let Err(error) = each(Api::all_with(client.clone(), &resource), keep).await {
                let error = LiveError::new(&resource.plural, error);
                self.warnings.push(format!("{error}; the pods that they would add are left out"));
            }
        }
    }

    async fn with_settings(client: &Client) -> Self {
        let mut cluster = Self::default();
        let read = async {
            let Some(install) = Install::find(client).await? else { return Ok(()) };
            cluster = Self::new(&install.namespace);
            cluster.paused = install.paused;
            cluster.index.rulebook_mut().put_settings(install.settings(client).await?);
            Ok::<_, LiveError>(())
        };
        if let Err(error) = read.await {
            cluster.warnings.push(format!("{error}; the default settings are assumed"));
        }
        cluster
    }

    async fn read_rules(&mut self, client: &Client) -> Result<(), LiveError> {
        let rulebook = self.index.rulebook_mut();
        for (kind, set) in Rulebook::kinds() {
            let api = Api::all_with(client.clone(), &kind);
            let listed =
                each(api, |object: DynamicObject| set(rulebook, key_of(&object), Some(object))).await;
            unless_unserved(client, &kind, listed).await?;
        }
        self.warnings.extend(rulebook.problems());
        self.index.publish_rules();
        Ok(())
    }

    /// They matter only to the pods that ask to yield.
    async fn read_disruption_budgets(&mut self, client: &Client) -> Result<(), LiveError> {
        let api = Api::all_with(client.clone(), &ApiResource::erase::<PodDisruptionBudget>(&()));
        let rulebook = self.index.rulebook_mut();
        let listed =
            each(api, |object: DynamicObject| rulebook.set_disruption_budget(key_of(&object), Some(object)));
        match listed.await {
            Err(error) if self.pods().any(|pod| pod.template.asks_to_yield()) => {
                Err(LiveError::new("poddisruptionbudgets", error))
            }
            _ => Ok(()),
        }
    }

    async fn read_volumes(&mut self, client: &Client) -> Result<(), LiveError> {
        if self.pods().filter_map(|pod| pod.dependencies.as_ref()).all(|needs| needs.volume_claims.is_empty())
        {
            return Ok(());
        }
        let (index, failed) = (&mut self.index, |error| LiveError::new("persistent volumes", error));
        each(Api::all(client.clone()), |claim| index.set_volume_claim(&key_of(&claim), Some(claim)))
            .await
            .map_err(failed)?;
        each(Api::all(client.clone()), |volume| index.set_volume(&key_of(&volume), Some(volume)))
            .await
            .map_err(failed)
    }

    fn add_ledger(&mut self, ledger: DeserializeGuard<GpuLedger>) {
        if let Err(bad) = &ledger.0 {
            self.warnings.push(format!(
                "GpuLedger {} cannot be read, so its node takes no pod for now: {}",
                ledger.name_any(),
                bad.error
            ));
        }
        self.index.apply_ledger(ledger);
    }

    async fn read_reports(&mut self, client: &Client) -> Result<(), LiveError> {
        let mut reports = Vec::new();
        each_if_served(client, |report: DeserializeGuard<GpuReport>| match report.0 {
            Ok(report) => reports.push(report),
            Err(bad) => self.warnings.push(format!(
                "GpuReport {} is ignored: {}",
                bad.metadata.name.unwrap_or_default(),
                bad.error
            )),
        })
        .await?;
        let now = if reports.is_empty() { Ok(None) } else { report_age::api_server_time(client).await };
        let now = now.map_err(|error| LiveError::new("time", error))?;
        for report in reports {
            let (node, is_fresh) = (report.name_any(), report_age::time_left(&report, now).is_some());
            self.warnings.extend(
                report.spec.problems.iter().map(|text| format!("node {node}: its agent says: {text}")),
            );
            self.warnings.extend((!is_fresh).then(|| format!("node {node}: its agent's report is stale")));
            self.index.set_report(&node, report.spec, is_fresh);
        }
        Ok(())
    }

    fn add_live_pod(&mut self, mut object: PodObject) {
        if object.is_finished() || object.is_no_tenant(self.rules().settings()) {
            return;
        }
        self.index.look_up(&mut object);
        self.warnings.extend(object.stack_doubts(self.index.rules()));
        self.note_pod(&object);
        self.index.apply_pod(&object);
    }

    /// Keeps what any pod tells, with a GPU or without: its class's priority, and what it takes of its node.
    pub(crate) fn note_pod(&mut self, object: &PodObject) {
        let class = object.spec.priority_class_name.as_deref().map(Name::from);
        self.priorities.extend(class.zip(object.spec.priority));
        self.index.count_pod(object);
    }
}

/// Visits every object of one of our kinds. There are none where its CRD is not installed.
pub(crate) async fn each_if_served<K>(client: &Client, visit: impl FnMut(K)) -> Result<(), LiveError>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    unless_unserved(client, &ApiResource::erase::<K>(&()), each(Api::all(client.clone()), visit).await).await
}

async fn unless_unserved(
    client: &Client,
    kind: &ApiResource,
    listed: kube::Result<()>,
) -> Result<(), LiveError> {
    match listed {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        // RBAC answers first, also for a kind that does not exist.
        Err(kube::Error::Api(status))
            if status.code == 403 && is_unserved(client, &kind.api_version).await =>
        {
            Ok(())
        }
        listed => listed.map_err(|error| LiveError::new(&kind.plural, error)),
    }
}

/// A cluster serves few of the versions, or none.
async fn read_taint_rules<const VERSION: usize>(client: &Client, dra: &mut Dra) -> kube::Result<()> {
    let note = |rule: TaintRule<VERSION>| dra.set_taint_rule(&rule.metadata.name().into(), Some(rule.spec));
    match each(Api::all(client.clone()), note).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome,
    }
}

/// Reads nothing more where the driver has no slice.
async fn read_dra(client: &Client, dra: &mut Dra) -> Result<(), LiveError> {
    let failed = |error| LiveError::new(format!("objects of {GROUP}"), error);
    match each(Api::all(client.clone()), |slice| drop(dra.add_slice(slice))).await {
        Err(_) if is_unserved(client, &ClaimObject::api_version(&())).await => return Ok(()),
        listed => listed.map_err(failed)?,
    }
    if dra.nodes().next().is_some() {
        each(Api::all(client.clone()), |class| dra.add_class(class)).await.map_err(failed)?;
        each(Api::all(client.clone()), |template| dra.add_template(template)).await.map_err(failed)?;
        each(Api::all(client.clone()), |claim| dra.add_claim(claim)).await.map_err(failed)?;
        read_taint_rules::<0>(client, dra).await.map_err(failed)?;
        read_taint_rules::<1>(client, dra).await.map_err(failed)?;
        read_taint_rules::<2>(client, dra).await.map_err(failed)?;
    }
    Ok(())
}

async fn is_unserved(client: &Client, api_version: &str) -> bool {
    let resources = client.list_api_group_resources(api_version).await;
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
