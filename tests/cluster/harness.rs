//! A cluster with tailgate in it, and the steps that the tests share.

use std::{ops::Deref, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};
use tailgate_sandbox::{
    GpuNode, Kubelet, Replica, Sandbox, TestPod, consistently, eventually, node_of, output,
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_tailgate");

pub struct Cluster {
    pub server: Option<Replica>,
    pub kubelet: Kubelet,
    sandbox: Sandbox,
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Cluster {
    /// With nodes `gpu-1`, `gpu-2` and so on, each one H200 of 4 replicas.
    pub async fn start(nodes: usize, values: Value) -> Result<Self> {
        let mut cluster = Self::without_tailgate(nodes).await?;
        cluster.install_and_serve(values).await?;
        Ok(cluster)
    }

    pub async fn without_tailgate(nodes: usize) -> Result<Self> {
        Self::on(Sandbox::start().await?, nodes).await
    }

    pub async fn on(sandbox: Sandbox, nodes: usize) -> Result<Self> {
        for number in 1..=nodes {
            sandbox.add_node(&GpuNode::new(format!("gpu-{number}"))).await?;
        }
        Ok(Self { server: None, kubelet: sandbox.kubelet(), sandbox })
    }

    pub async fn install_and_serve(&mut self, values: Value) -> Result<()> {
        self.install(values).await?;
        self.server = Some(self.serve(BINARY).await?);
        Ok(())
    }

    pub async fn tailgate(&self, arguments: &[&str]) -> Result<String> {
        output(self.command(BINARY).args(arguments), "").await
    }

    /// Sets a budget, and waits until the server has taken it in.
    pub async fn set_budget(&self, app: &str, spec: Value) -> Result<()> {
        self.budget(app, spec).await?;
        eventually("the budget has a status", || async {
            let budget = self.budgets().get(app).await?;
            ensure!(
                budget.data["status"]["conditions"][0]["observedGeneration"]
                    == json!(budget.metadata.generation)
            );
            Ok(())
        })
        .await
    }

    /// Waits until the budget's condition has this reason, and returns its status.
    pub async fn budget_status(&self, app: &str, reason: &str) -> Result<Value> {
        eventually(&format!("budget {app} is {reason}"), || async {
            let status = self.budgets().get(app).await?.data["status"].take();
            ensure!(status["conditions"][0]["reason"] == reason, "{status}");
            Ok(status)
        })
        .await
    }

    /// The API server's words when it refuses the pod.
    pub async fn refusal(&self, pod: &TestPod) -> Result<String> {
        Ok(self.create(pod).await.err().context("the pod was created")?.to_string())
    }

    /// Waits until the pod is held, checks that it stays unbound, and returns its explanation.
    pub async fn held(&self, name: &str) -> Result<String> {
        self.marked(name, "held").await?;
        self.event(name, "Held").await?;
        consistently(Duration::from_millis(1200), &format!("{name} waits"), || async {
            let pod = self.pods("default").get(name).await?;
            ensure!(node_of(&pod).is_none(), "it is on {:?}", node_of(&pod));
            Ok(())
        })
        .await?;
        self.marked(name, "held").await
    }

    /// Waits for an event about an object, and returns its message.
    pub async fn event(&self, name: &str, reason: &str) -> Result<String> {
        let events = kube::Api::<k8s_openapi::api::core::v1::Event>::all(self.client());
        let about = ListParams::default().fields(&format!("involvedObject.name={name},reason={reason}"));
        eventually(&format!("{name} has the event {reason}"), || async {
            events.list(&about).await?.items.pop().and_then(|event| event.message).context("there is none")
        })
        .await
    }

    /// Waits until the pod's explanation has these words, and returns it.
    pub async fn explained(&self, name: &str, words: &str) -> Result<String> {
        eventually(&format!("{name} says {words:?}"), || async {
            let annotations = self.pods("default").get(name).await?.metadata.annotations.unwrap_or_default();
            let explanation = annotations.get("tailgate.dev/explanation").cloned().unwrap_or_default();
            ensure!(explanation.contains(words), "it says {explanation:?}");
            Ok(explanation)
        })
        .await
    }

    pub async fn labelled(&self, app: &str) -> Result<Vec<Pod>> {
        Ok(self.pods("default").list(&ListParams::default().labels(&format!("app={app}"))).await?.items)
    }

    /// Waits until exactly one pod has the label, and returns its name.
    pub async fn only_pod(&self, app: &str) -> Result<String> {
        eventually(&format!("one pod is labelled {app}"), || async {
            let mut pods = self.labelled(app).await?;
            ensure!(pods.len() == 1, "there are {}", pods.len());
            pods.remove(0).metadata.name.context("it has no name")
        })
        .await
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        self.pods("default").delete(name, &DeleteParams::default().grace_period(0)).await?;
        Ok(())
    }

    /// Deletes every workload and pod, and waits until no reservation, claim or marker is left.
    pub async fn clear(&self) -> Result<()> {
        self.kubectl(&["delete", "deployments,statefulsets,jobs,replicasets", "--all", "--wait=false"])
            .await?;
        eventually("nothing is left", || async {
            self.pods("default")
                .delete_collection(&DeleteParams::default().grace_period(0), &ListParams::default())
                .await?;
            let ledgers = self.ledgers().list(&ListParams::default()).await?;
            ensure!(ledgers.iter().all(|ledger| ledger.data["spec"] == json!({})), "{ledgers:?}");
            ensure!(self.markers().await?.is_empty(), "a marker is left");
            Ok(())
        })
        .await
    }

    /// Applies a workload that is named as the pod is, with the pod as its template.
    pub async fn workload(&self, kind: &str, pod: &TestPod, mut spec: Value) -> Result<()> {
        let (metadata, is_job) = (&pod.0["metadata"], kind == "Job");
        let labels = json!({ "labels": metadata["labels"], "annotations": metadata["annotations"] });
        spec["template"] = json!({ "metadata": labels, "spec": pod.0["spec"] });
        if is_job {
            spec["template"]["spec"]["restartPolicy"] = "Never".into();
        } else {
            spec["selector"] = json!({ "matchLabels": { "app": metadata["labels"]["app"] } });
        }
        let version = if is_job { "batch/v1" } else { "apps/v1" };
        let manifest = json!({ "apiVersion": version, "kind": kind, "metadata": { "name": metadata["name"] }, "spec": spec });
        self.apply(&manifest.to_string()).await.map(drop)
    }
}
