//! The pods and budgets that tests are made of, and the questions that tests ask about them.
//! Whatever takes a pod's name looks in the namespace `default`.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::{NAMESPACE, Sandbox, eventually};

/// A pod's manifest.
#[derive(Clone, Debug)]
pub struct TestPod(pub Value);

impl TestPod {
    pub fn cpu(name: &str) -> Self {
        Self(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"containers": [{"name": "main", "image": "none", "imagePullPolicy": "IfNotPresent"}]},
        }))
    }

    /// It asks for one replica of a GPU, and has no class.
    pub fn gpu(name: &str) -> Self {
        let mut pod = Self::cpu(name);
        pod.0["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": "1"}});
        pod
    }

    /// Each container with its replicas of a GPU. Those that are named `init` and `sidecar` are that.
    pub fn with_containers<'a>(name: &str, containers: impl IntoIterator<Item = (&'a str, u32)>) -> Self {
        let pod = Self::cpu(name);
        let (mut inits, mut others) = (Vec::new(), Vec::new());
        for (name, replicas) in containers {
            let mut container = pod.0["spec"]["containers"][0].clone();
            container["name"] = name.into();
            container["resources"] = json!({"limits": {"nvidia.com/gpu": replicas.to_string()}});
            match name {
                "init" => container["command"] = json!(["true"]),
                "sidecar" => container["restartPolicy"] = "Always".into(),
                _ => {}
            }
            if matches!(name, "init" | "sidecar") { inits.push(container) } else { others.push(container) }
        }
        pod.spec("initContainers", inits).spec("containers", others)
    }

    /// `fft` at 200 requests a second, labelled `app=agent`.
    pub fn agent(name: &str) -> Self {
        Self::gpu(name).label("app", "agent").class("fft", "200")
    }

    /// `gemm8k` back to back, labelled `app=batch`.
    pub fn batch(name: &str) -> Self {
        Self::gpu(name).label("app", "batch").class("gemm8k", "max")
    }

    pub fn class(self, class: &str, rate: &str) -> Self {
        self.label("tailgate.dev/class", class).annotate("tailgate.dev/rate", rate)
    }

    pub fn running(mut self, image: &str, args: &[&str]) -> Self {
        self.0["spec"]["containers"][0]["image"] = image.into();
        self.0["spec"]["containers"][0]["args"] = args.into();
        self
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.0["metadata"]["namespace"] = namespace.into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn spec(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"][field] = value.into();
        self
    }

    pub fn only_on(self, node: &str) -> Self {
        self.spec("nodeSelector", json!({"kubernetes.io/hostname": node}))
    }

    pub fn prefer(self, nodes: &[impl AsRef<str>]) -> Self {
        let nodes: Vec<_> = nodes.iter().map(AsRef::as_ref).collect();
        let wanted = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": nodes});
        let terms = json!([{"weight": 100, "preference": {"matchExpressions": [wanted]}}]);
        self.spec(
            "affinity",
            json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}),
        )
    }
}

/// The budget `app`, for the pods with that `app` label.
pub fn budget(app: &str, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": {"app": app}});
    json!({"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": app}, "spec": spec})
}

/// The class `server` on an H200, which is light. It was measured with this image and the argument `--small`.
pub fn server_profile(image: &str) -> Value {
    let details = json!({"commandDigest": "49fc3fc9e2e888af"}).to_string();
    json!({
        "apiVersion": "tailgate.dev/v1alpha1",
        "kind": "WorkloadProfile",
        "metadata": {"name": "server", "annotations": {"tailgate.dev/details": details}},
        "spec": {
            "class": "server",
            "gpuModel": "NVIDIA-H200",
            "source": {"image": image},
            "request": {"serviceMs": "1:10", "workMs": {"base": 0.2}, "segments": {"base": 1}},
        },
    })
}

/// A Deployment that is named as the pod is.
pub fn deployment(pod: TestPod, replicas: usize) -> Value {
    let metadata = &pod.0["metadata"];
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": metadata["labels"]["app"]}},
            "template": {"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": pod.0["spec"]},
        },
    })
}

impl Sandbox {
    pub async fn create(&self, pod: &TestPod) -> Result<Pod> {
        let pod: Pod = serde_json::from_value(pod.0.clone())?;
        Ok(self.pods(&pod.namespace().unwrap_or_default()).create(&Default::default(), &pod).await?)
    }

    /// Creates a pod, waits until it is bound, and returns its node.
    pub async fn place(&self, pod: &TestPod) -> Result<String> {
        let pod = self.create(pod).await?;
        self.bound_in(&pod.namespace().unwrap_or_default(), &pod.name_any()).await
    }

    /// Waits until the pod is bound, and returns its node.
    pub async fn bound(&self, name: &str) -> Result<String> {
        self.bound_in("default", name).await
    }

    async fn bound_in(&self, namespace: &str, name: &str) -> Result<String> {
        eventually(&format!("{name} is bound"), || async {
            let pod = self.pods(namespace).get(name).await?;
            node_of(&pod).map(str::to_owned).with_context(|| format!("it waits: {:?}", pod.annotations()))
        })
        .await
    }

    /// Waits until the pod is annotated with `verdict`, and returns the explanation.
    pub async fn marked(&self, name: &str, verdict: &str) -> Result<String> {
        eventually(&format!("{name} is marked {verdict}"), || async {
            let annotations = self.pods("default").get(name).await?.annotations().clone();
            ensure!(
                annotations.get("tailgate.dev/verdict").is_some_and(|is| is == verdict),
                "{annotations:?}"
            );
            Ok(annotations.get("tailgate.dev/explanation").cloned().unwrap_or_default())
        })
        .await
    }

    /// Creates or replaces a [`budget`].
    pub async fn budget(&self, app: &str, spec: Value) -> Result<()> {
        self.budgets()
            .patch(app, &PatchParams::apply("test").force(), &Patch::Apply(budget(app, spec)))
            .await?;
        Ok(())
    }

    pub fn budgets(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client(), "default", &ours("DegradationBudget"))
    }

    pub fn ledgers(&self) -> Api<DynamicObject> {
        Api::all_with(self.client(), &ours("GpuLedger"))
    }

    pub async fn markers(&self) -> Result<Vec<Pod>> {
        let markers = ListParams::default().labels("app.kubernetes.io/component=marker");
        Ok(self.pods(NAMESPACE).list(&markers).await?.items)
    }
}

pub fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

fn ours(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("tailgate.dev", "v1alpha1", kind))
}
