//! Lending, from the chart to the library in real containers, on a stand-in driver.

use std::{fs, io::Write, sync::Arc};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use tailgate_api::keys;
use tailgate_sandbox::{
    DevicePlugin, GpuNode, Options, RealCluster, RealNode, TestPod, assert_says, eventually,
};

use super::deploy;
use crate::shows;

const OUT_OF_MEMORY: i64 = 2;

#[tokio::test]
async fn a_job_takes_a_servers_idle_time_for_as_long_as_it_plays_its_role() -> Result<()> {
    let Some(cluster) = RealCluster::start(Options::default()).await? else { return Ok(()) };
    let node = cluster.start_node(&GpuNode::new("gpu-1")).await?;
    cluster.add_cuda_image().await?;
    deploy(&cluster, json!({"replicas": 1, "agent": {"yield": true}})).await?;
    cluster
        .kubectl(&["label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"])
        .await?;
    // Beside a job that does not yield, the server takes 11 ms.
    cluster.budget("agent", json!({"maxLatency": "7ms"})).await?;
    node.plugin().start_with_kubelet_socket(DevicePlugin::AGENTS_SOCKET)?;
    shows(&cluster, "get gpureports", "Working").await?;

    let test = Test { cluster, node };
    let server = test.start(TestPod::agent("server")).await?;
    let own_preload = json!([{"name": "LD_PRELOAD", "value": "/cuda/other.so"}, {"name": "TAILGATE_ROLE", "value": "server"}]);
    let mut pod = job("job", "2Gi");
    pod.0["spec"]["containers"][0]["env"] = own_preload;
    let job = test.start(pod).await?;

    test.it_yields_within_its_memory(&server, &job).await?;
    test.it_yields_with_no_agent_and_no_server(&server, &job).await?;
    test.one_that_is_slow_is_evicted_and_not_placed_so_again(&job).await?;
    test.one_that_evades_the_library_or_its_limit_is_evicted().await?;
    test.it_goes_on_when_the_server_is_killed(&server).await
}

fn job(name: &str, memory: &str) -> TestPod {
    TestPod::gpu(name).label(keys::YIELD, "true").annotate(keys::GPU_MEMORY, memory)
}

/// With the stand-in program, as the restricted Pod Security level demands it.
fn restricted(pod: TestPod) -> TestPod {
    let user = json!({"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}});
    let mut pod =
        pod.running("cuda:1", &[]).spec("securityContext", user).spec("terminationGracePeriodSeconds", 1);
    pod.0["spec"]["containers"][0]["securityContext"] = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    pod
}

struct Test {
    cluster: RealCluster,
    node: Arc<RealNode>,
}

impl Test {
    async fn it_yields_within_its_memory(&self, server: &Pod, job: &Pod) -> Result<()> {
        assert_says(self.cluster.marked("job", "admitted").await?, &["yields"]);
        assert_eq!(self.ask(job, "total-mib").await?, 2048);
        assert_eq!(self.ask(job, "allocate 2048").await?, OUT_OF_MEMORY);
        self.yields(server, job).await?;
        // A job reads the times of its kernels at later launches.
        assert_eq!(self.ask(job, "launch 300 200").await?, 0);
        let maps = self.node.shell(&format!("cat /proc/{}/maps", self.node.pid_of(job, "main")?)).await?;
        assert_says(maps, &["/cuda/other.so", "/run/tailgate/libtailgate-yield.so"]);

        // Not even the node's root can write a server's page through the job's mounts.
        let forge = format!("touch {}/run/tailgate/others/holds/forged", self.root_of(job)?);
        assert_says(self.node.shell(&forge).await.expect_err("it was written"), &["Read-only"]);
        assert_eq!(self.node.shell(&format!("ls {}/run/tailgate/others", self.root_of(server)?)).await?, "");
        shows(&self.cluster, "get gpureport gpu-1 -o yaml", "timeToYield: 0.5ms").await
    }

    async fn it_yields_with_no_agent_and_no_server(&self, server: &Pod, job: &Pod) -> Result<()> {
        self.node.stop_kubelet().await?;
        for (namespace, container) in [("tailgate-agent", "agent"), ("tailgate", "tailgate")] {
            let selector =
                kube::api::ListParams::default().labels("app.kubernetes.io/component in (agent,server)");
            for pod in self.cluster.pods(namespace).list(&selector).await? {
                self.node.shell(&format!("kill -KILL {}", self.node.pid_of(&pod, container)?)).await?;
            }
        }
        self.yields(server, job).await?;
        self.node.start_kubelet().await?;
        eventually("both are back", || async {
            self.cluster.create(&restricted(TestPod::agent("probe"))).await.map(drop)
        })
        .await?;
        self.cluster.running("probe").await?;
        self.cluster.kubectl(&["delete", "pod", "probe"]).await?;
        self.yields(server, job).await
    }

    async fn one_that_is_slow_is_evicted_and_not_placed_so_again(&self, slow: &Pod) -> Result<()> {
        for _ in 0..4 {
            self.ask(slow, "launch 1 30000").await?;
            self.ask(slow, "sync").await?;
        }
        self.is_evicted(slow, "to yield").await?;
        self.cluster.create(&restricted(job("again", "2Gi"))).await?;
        assert_says(self.cluster.marked("again", "held").await?, &["default/server"]);
        self.cluster.kubectl(&["delete", "pod", "again"]).await.map(drop)
    }

    async fn one_that_evades_the_library_or_its_limit_is_evicted(&self) -> Result<()> {
        // It never starts CUDA through the library, and yet NVML lists it.
        let evading = self.cluster.run(&restricted(job("evading", "3Gi"))).await?;
        self.node.use_gpus(&evading, "main", 1000, 90)?;
        self.is_evicted(&evading, "without tailgate's library").await?;
        let greedy = self.start(job("greedy", "4Gi")).await?;
        self.node.use_gpus(&greedy, "main", 9000, 90)?;
        self.is_evicted(&greedy, "more GPU memory").await
    }

    async fn it_goes_on_when_the_server_is_killed(&self, server: &Pod) -> Result<()> {
        let job = self.start(job("last", "5Gi")).await?;
        self.comes_to_wait(server, &job).await?;
        self.node.shell(&format!("kill -KILL {}", self.node.pid_of(server, "main")?)).await?;
        assert_eq!(self.ask(&job, "sync").await?, 0);
        self.cluster.kubectl(&["delete", "pods", "--all"]).await?;
        eventually("the node is cleared up", || async {
            let left = self.node.shell("find /var/lib/tailgate /dev/shm/tailgate -type f").await?;
            ensure!(left.is_empty(), "{left}");
            Ok(())
        })
        .await
    }

    async fn start(&self, pod: TestPod) -> Result<Pod> {
        let pod = self.cluster.run(&restricted(pod)).await?;
        assert_eq!(self.ask(&pod, "init").await?, 0);
        Ok(pod)
    }

    async fn comes_to_wait(&self, server: &Pod, job: &Pod) -> Result<()> {
        // This kernel runs until it is told to finish.
        assert_eq!(self.ask(server, "launch 1 0").await?, 0);
        eventually("the job waits", || async {
            ensure!(self.ask(job, "launch 1 200").await? == 0 && self.ask(job, "is_waiting").await? == 1);
            Ok(())
        })
        .await
    }

    async fn yields(&self, server: &Pod, job: &Pod) -> Result<()> {
        self.comes_to_wait(server, job).await?;
        for (pod, order) in [(server, "finish"), (job, "sync"), (job, "launch 300 200"), (job, "sync")] {
            assert_eq!(self.ask(pod, order).await?, 0, "{order}");
        }
        Ok(())
    }

    async fn is_evicted(&self, pod: &Pod, why: &str) -> Result<()> {
        let name = pod.name_any();
        shows(&self.cluster, &format!("get events --field-selector=involvedObject.name={name}"), why).await?;
        self.cluster.kubectl(&["wait", "--for=delete", "--timeout=60s", "pod", &name]).await.map(drop)
    }

    fn root_of(&self, pod: &Pod) -> Result<String> {
        Ok(format!("/proc/{}/root", self.node.pid_of(pod, "main")?))
    }

    /// Gives the container's program an order, and waits for its answer.
    async fn ask(&self, pod: &Pod, order: &str) -> Result<i64> {
        let folder = self.node.path(&self.root_of(pod)?).join("dev/shm");
        let answers = || anyhow::Ok(fs::read_to_string(folder.join("out"))?);
        let before = eventually("the program runs", || async { answers() }).await?;
        writeln!(fs::File::options().write(true).open(folder.join("in"))?, "{order}")?;
        eventually(&format!("{} answers {order}", pod.name_any()), || async {
            Ok(answers()?[before.len()..].strip_suffix('\n').context("it has not")?.parse()?)
        })
        .await
    }
}
