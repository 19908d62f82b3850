//! Workers as Jobs, on a real control plane. The kubelet is a stand-in that runs the real worker as a process.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tailgate_profiler::{
    capture::Kind,
    experiment::{Event, Plan},
    jobs::{Jobs, JobsError, Options, release},
};
use tailgate_sandbox::{GpuNode, Kubelet, Sandbox, consistently, eventually};
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use crate::{Bench, WORKER, find};

const NODE: &str = "gpu-1";
const OTHER_POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: other}, spec: {containers: \
                         [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}";

struct Cluster {
    bench: Bench,
    /// Every worker's pod, as the kubelet got it.
    started: Arc<Mutex<Vec<Pod>>>,
    _mounts: AbortOnDropHandle<()>,
    _kubelet: Kubelet,
    sandbox: Sandbox,
}

impl Cluster {
    /// `gpu_of` says which GPU the kubelet gives to its nth worker.
    async fn start(node: GpuNode, gpu_of: fn(usize) -> &'static str) -> Result<Self> {
        let (sandbox, bench, started) =
            (Sandbox::start().await?, Bench::new(), Arc::<Mutex<Vec<Pod>>>::default());
        sandbox.add_node(&node).await?;
        fs::create_dir(bench.path("GPU-b"))?;
        let (folder, seen) = (bench.folder.path().to_owned(), started.clone());
        let kubelet = sandbox.kubelet_running(move |pod| {
            pod.labels().get("tailgate.dev/profiling")?;
            let mut seen = seen.lock().ok()?;
            let mut command = Command::new("sh");
            command.args([
                "-c",
                r#"until [ -e "$2/workload" ]; do sleep 0.02; done; exec "$0" "$@""#,
                WORKER,
            ]);
            command.arg(folder.join(gpu_of(seen.len()))).arg(folder.join("pods").join(pod.name_any()));
            command.env("ADDRESS", "127.0.0.1");
            seen.push(pod.clone());
            Some(command)
        });
        let kubelet = kubelet.await?;
        kubelet.set_termination(Duration::from_millis(300));
        let mounts =
            AbortOnDropHandle::new(tokio::spawn(keep_mounting(sandbox.client(), bench.path("pods"))));
        Ok(Self { bench, started, _mounts: mounts, _kubelet: kubelet, sandbox })
    }

    async fn open(&self, namespace: Option<&str>, plan: &mut Plan) -> Result<Jobs, JobsError> {
        let options = Options {
            node: NODE.into(),
            namespace: namespace.map(Into::into),
            image: "tailgate-profiler".into(),
            runtime_class: None,
            dcgm_exporter: None,
            // Too short on purpose: the experiment has to find that out.
            lead: Duration::ZERO,
        };
        Jobs::open(self.sandbox.client(), options, plan).await
    }

    async fn get(&self, what: &str, path: &str) -> Result<String> {
        self.sandbox.kubectl(&["get", what, "-A", "-o", &format!("jsonpath={{.items[*].{path}}}")]).await
    }

    async fn assert_clean(&self) -> Result<()> {
        assert_eq!(self.get("nodes", "spec.taints").await?, "");
        eventually("nothing of the experiment is left", || async {
            let left = self.get("jobs,pods,secrets,namespaces", "metadata.labels").await?;
            ensure!(!left.contains("tailgate.dev/profiling") && self.bench.on_the_gpu().is_empty(), "{left}");
            Ok(())
        })
        .await
    }
}

/// Does for projected volumes what a kubelet does. A deleted pod loses its folder, which ends its worker.
async fn keep_mounting(client: Client, folder: PathBuf) {
    loop {
        let pods = Api::<Pod>::all(client.clone()).list(&Default::default()).await;
        for pod in pods.map(|list| list.items).unwrap_or_default() {
            let _ = mount(&client, &pod, folder.join(pod.name_any())).await;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn mount(client: &Client, pod: &Pod, folder: PathBuf) -> Result<()> {
    if pod.metadata.deletion_timestamp.is_some() {
        return Ok(fs::remove_dir_all(folder)?);
    }
    fs::create_dir_all(&folder)?;
    let put = |name: &str, bytes: &[u8]| {
        fs::write(folder.join("new"), bytes).and_then(|()| fs::rename(folder.join("new"), folder.join(name)))
    };
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let sources: Vec<_> =
        volumes.filter_map(|volume| volume.projected.as_ref()?.sources.as_ref()).flatten().collect();
    for source in sources {
        if let Some(secret) = &source.secret {
            let secrets = Api::<Secret>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
            for (name, bytes) in secrets.get(&secret.name).await?.data.unwrap_or_default() {
                put(&name, &bytes.0)?;
            }
        }
        for item in source.downward_api.iter().flat_map(|api| api.items.iter().flatten()) {
            let key = item.field_ref.as_ref().and_then(|field| field.field_path.split('\'').nth(1));
            put(&item.path, key.and_then(|key| pod.annotations().get(key)).map_or(b"", String::as_bytes))?;
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_experiment_has_its_node_to_itself_and_leaves_nothing() -> Result<()> {
    // The kubelet puts the second worker on the node's other GPU.
    let node = GpuNode { gpus: 2, replicas: 3, ..GpuNode::new(NODE) };
    let cluster = Cluster::start(node, |nth| if nth == 1 { "GPU-b" } else { "GPU-a" }).await?;
    let mut plan = cluster.bench.plan("", "fft@50 gemm");
    let mut jobs = cluster.open(None, &mut plan).await?;
    let namespace = jobs.namespace().to_owned();
    cluster
        .sandbox
        .kubectl(&["label", "ns", &namespace, "pod-security.kubernetes.io/enforce=restricted"])
        .await?;

    let second = cluster.open(None, &mut cluster.bench.plan("", "fft")).await;
    assert!(matches!(second, Err(JobsError::Taken(_))));
    cluster.sandbox.apply(OTHER_POD).await?;
    cluster.bench.run_at(&mut jobs, plan, drop).await?;
    let other = || async {
        anyhow::Ok(cluster.sandbox.pods("default").get("other").await?.spec.and_then(|spec| spec.node_name))
    };
    let is_kept_off =
        || async { other().await?.map_or(Ok(()), |node: String| Err(anyhow::anyhow!("it is on {node}"))) };
    consistently(Duration::from_millis(200), "the other pod waits", is_kept_off).await?;

    let capture = cluster.bench.capture();
    assert!(capture.runs.iter().all(|run| run.warnings.is_empty() && run.tenants.len() <= 3));
    let mix = find(&capture, Kind::Mix, "fft@50 + gemm@max");
    assert!(mix.tenants.iter().all(|tenant| !tenant.requests.is_empty()));
    assert_eq!(find(&capture, Kind::Solo, "gemm@max").tenants[0].memory.context("no memory")?.mib(), 700);

    assert!(release(&cluster.sandbox.client(), NODE).await?);
    eventually("the other pod gets the node", || async { other().await?.context("it waits") }).await?;
    cluster.assert_clean().await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_template_runs_in_the_users_namespace_and_an_interrupt_spares_the_rest_of_it() -> Result<()> {
    let cluster = Cluster::start(GpuNode::new(NODE), |_| "GPU-a").await?;
    let yaml = r#"
        class: Web_1
        url: http://127.0.0.1:{port}/
        ready: /
        method: HEAD
        template:
          metadata: {labels: {app: web}, annotations: {tailgate.dev/gpu-memory: 90%, note: kept}}
          spec:
            nodeSelector: {pool: production}
            containers:
              - name: web
                image: web:1
                command: [python3, -m, http.server]
                args: ["{port}", --bind, $(ADDRESS)]
                livenessProbe: {tcpSocket: {port: 80}}
                resources: {limits: {nvidia.com/gpu.shared: 2, memory: 1Gi}}
    "#;
    let mut plan = cluster.bench.plan(yaml, "Web_1");
    let mut jobs = cluster.open(Some("default"), &mut plan).await?;
    cluster.sandbox.kubectl(&["create", "secret", "generic", "theirs"]).await?;
    let tell = |event| {
        if matches!(event, Event::Saved { title, .. } if title == "Web_1@max alone") {
            cluster.bench.interrupt.cancel();
        }
    };
    let error = cluster.bench.run_at(&mut jobs, plan, tell).await.err().context("it went on")?;
    assert_eq!(error.to_string(), "interrupted");
    let capture = cluster.bench.capture();
    let web = &find(&capture, Kind::Solo, "Web_1@max").tenants[0];
    assert!(!web.requests.is_empty() && web.image.as_deref() == Some("web:1"));

    let pod = serde_json::to_value(cluster.started.lock().ok().and_then(|pods| pods.last().cloned()))?;
    let (metadata, container) = (&pod["metadata"], &pod["spec"]["containers"][0]);
    assert_eq!(
        (&metadata["annotations"], &metadata["labels"]["app"]),
        (&json!({"note": "kept"}), &json!(null))
    );
    assert_eq!(container["resources"]["limits"], json!({"nvidia.com/gpu": "1", "memory": "1Gi"}));
    assert_eq!((&container["image"], &container["livenessProbe"]), (&json!("web:1"), &json!(null)));
    assert_eq!(container["command"][0], pod["spec"]["initContainers"][0]["command"][3]);

    release(&cluster.sandbox.client(), NODE).await?;
    cluster.assert_clean().await?;
    assert_eq!(cluster.get("secrets", "metadata.name").await?, "theirs");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_mps_node_is_measured_in_its_own_mode_and_no_other() -> Result<()> {
    let node = GpuNode { replicas: 2, ..GpuNode::new(NODE) };
    let cluster = Cluster::start(node.label("nvidia.com/gpu.sharing-strategy", "mps"), |_| "GPU-a").await?;
    let plan = |mode: &str| anyhow::Ok(cluster.bench.plan("", "fft").under(mode.parse()?)?);
    for other in ["time-slicing", "mps:4"] {
        assert!(matches!(cluster.open(None, &mut plan(other)?).await, Err(JobsError::NoGpu(_))), "{other}");
    }
    let mut plan = plan("mps:2")?;
    let mut jobs = cluster.open(None, &mut plan).await?;
    cluster.bench.run_at(&mut jobs, plan, drop).await?;
    let capture = cluster.bench.capture();
    assert_eq!(capture.setup()?.to_string(), "PRETEND-GPU-MPS-2");
    assert!(!find(&capture, Kind::Turns, "fft@max + memory-antagonist@max").tenants[1].requests.is_empty());
    release(&cluster.sandbox.client(), NODE).await?;
    cluster.assert_clean().await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_cannot_be_measured_is_refused_and_the_node_given_back() -> Result<()> {
    let cluster = Cluster::start(GpuNode::new(NODE), |nth| if nth == 2 { "GPU-b" } else { "GPU-a" }).await?;
    let (bench, client) = (&cluster.bench, cluster.sandbox.client());
    let refusal = async |yaml, tenants| -> Result<String> {
        let mut plan = bench.plan(yaml, tenants);
        Ok(match cluster.open(None, &mut plan).await {
            Err(error) => error.to_string(),
            Ok(mut jobs) => {
                let error = bench.run_at(&mut jobs, plan, drop).await.err().context("it ran")?;
                release(&client, NODE).await?;
                error.to_string()
            }
        })
    };
    let too_wide = refusal("", "fft fft fft fft fft").await?;
    assert_eq!(too_wide, "this experiment needs 5 replicas of one GPU, and the node offers 4");
    assert!(refusal("{class: a, command: b}", "a").await?.contains("give it a pod template"));

    // A process that asked Kubernetes for no GPU.
    let context = bench.path(&format!("GPU-a/{}", std::process::id()));
    fs::write(&context, "900")?;
    assert!(refusal("", "fft").await?.starts_with("GPU-a is busy: 900 MiB of its memory are in use"));
    fs::remove_file(context)?;
    assert!(refusal("", "fft").await?.starts_with("the worker for probe got GPU-b, and the others GPU-a"));

    cluster.sandbox.apply(&OTHER_POD.replace("spec: {", "spec: {nodeName: gpu-1, ")).await?;
    assert!(refusal("", "fft").await?.starts_with("node gpu-1 is busy: its GPU is in use by default/other."));
    cluster.assert_clean().await
}
