//! The agent between the kubelet and the device plugin. Tailgate is paused, so the tests choose the GPUs.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tailgate_api::{
    keys,
    report::{Choosing, ChoosingState, GpuReport, ReportSpec},
};
use tailgate_sandbox::{
    DevicePlugin, GpuNode, NAMESPACE, Options, RealCluster, RealNode, TestPod, assert_says, eventually, find,
    gpu_uuid, output,
};

use super::oldest;
use crate::TAILGATE;

const GPU: &str = DevicePlugin::RESOURCE;
const AGENTS_SOCKET: &str = DevicePlugin::AGENTS_SOCKET;
const AGENT: [&str; 3] = ["--namespace", "tailgate-agent", "daemonset/tailgate-agent"];

#[tokio::test]
async fn on_the_newest_kubernetes() -> Result<()> {
    choosing(Options::default()).await
}

#[tokio::test]
#[ignore = "it takes two more minutes; run it after a change to the agent"]
async fn on_the_oldest_kubernetes() -> Result<()> {
    choosing(oldest()).await
}

async fn choosing(options: Options) -> Result<()> {
    let Some(cluster) = RealCluster::start(options).await? else { return Ok(()) };
    let node = cluster.start_node(&GpuNode { gpus: 4, replicas: 25, ..GpuNode::new("gpu-1") }).await?;
    let test = Test { cluster, node };
    test.turning_it_on_keeps_the_pods_that_run().await?;
    test.every_kind_of_container_gets_its_gpus().await?;
    test.a_choice_that_cannot_be_kept_is_left_to_the_plugin_and_reported().await?;
    test.it_survives_restarts().await?;
    test.an_upgrade_fails_no_pod().await?;
    test.it_cannot_be_removed_while_the_plugin_points_at_it().await
}

struct Test {
    cluster: RealCluster,
    node: Arc<RealNode>,
}

impl Test {
    async fn turning_it_on_keeps_the_pods_that_run(&self) -> Result<()> {
        let early = self.cluster.run(&TestPod::gpu("early")).await?;
        self.cluster.deploy(TAILGATE, values()).await?;
        output(self.cluster.command(TAILGATE).arg("pause"), "").await?;
        self.until("the agent reports", |_| true).await?;
        assert_says(self.doctor().await?, &["failed", "gpu-1: ", "device plugin"]);

        self.node.plugin().start_with_kubelet_socket(AGENTS_SOCKET)?;
        let report = self.until_it_works().await?;
        let gpus = &report.choosing.as_ref().context("it does not choose")?.gpus;
        assert!(gpus.iter().map(|gpu| gpu.uuid.to_string()).eq((0..4).map(gpu_uuid)));
        assert_eq!(reported(&report, "early", "main"), self.node.gpus_of(&early, "main")?);
        assert_eq!(self.doctor().await?["status"], "ok");
        Ok(())
    }

    /// They come in one burst, so the agent must tell them apart.
    async fn every_kind_of_container_gets_its_gpus(&self) -> Result<()> {
        // Each container with its replicas, and the GPUs that it must get.
        type Containers = &'static [(&'static str, u32, &'static [u32])];
        let cases: [(&str, &str, Containers); 8] = [
            ("one", "2", &[("main", 1, &[2])]),
            ("pair", "3", &[("main", 2, &[3])]),
            ("spread", "0,2", &[("main", 2, &[0, 2])]),
            ("several", "3,1,2", &[("main", 1, &[3]), ("none", 0, &[]), ("other", 2, &[1, 2])]),
            ("init-only", "1", &[("init", 1, &[1]), ("main", 0, &[])]),
            ("reused", "2", &[("init", 1, &[2]), ("main", 1, &[2])]),
            ("grown", "3,0", &[("init", 1, &[3]), ("main", 2, &[0, 3])]),
            ("with-sidecar", "1,3", &[("sidecar", 1, &[1]), ("init", 1, &[3]), ("main", 1, &[3])]),
        ];
        let run = async |&(name, chosen, containers): &(&str, &str, Containers)| {
            let pod = pod(name, chosen, containers.iter().map(|&(name, replicas, _)| (name, replicas)));
            let pod = self.cluster.run(&pod).await?;
            for (container, _, gpus) in containers {
                let expected = Vec::from_iter(gpus.iter().copied().map(gpu_uuid));
                assert_eq!(self.node.gpus_of(&pod, container)?, expected, "{container} of {name}");
            }
            anyhow::Ok(())
        };
        try_join_all(cases.iter().map(run)).await?;
        Ok(())
    }

    async fn a_choice_that_cannot_be_kept_is_left_to_the_plugin_and_reported(&self) -> Result<()> {
        self.node.plugin().set_healthy(1, false);
        self.until("GPU 1 cannot be chosen", |choosing| choosing.gpus[1].resource.is_none()).await?;
        self.node.until_it_offers(GPU, 100, 75).await?;
        let pods = [
            (pod("unhealthy", "1", [("main", 1)]), "main"),
            (pod("unhealthy-init", "1", [("init", 1), ("main", 0)]), "init"),
            (pod("no-such-gpu", "9", [("main", 1)]), "main"),
            (TestPod::gpu("no-choice"), "main"),
        ];
        let run = async |(pod, container): &(TestPod, &str)| {
            let pod = self.cluster.run(pod).await?;
            let got = self.node.gpus_of(&pod, container)?;
            assert!(got.len() == 1 && got[0] != gpu_uuid(1), "{got:?}");
            eventually("the report has the true GPU", || async {
                let report = self.report().await?;
                ensure!(reported(&report, &pod.name_any(), container) == got, "{report:?}");
                Ok(())
            })
            .await
        };
        try_join_all(pods.iter().map(run)).await?;
        self.node.plugin().set_healthy(1, true);
        self.node.until_it_offers(GPU, 100, 100).await
    }

    async fn it_survives_restarts(&self) -> Result<()> {
        let is_restarting = |choosing: &Choosing| choosing.state == ChoosingState::Restarting;
        self.node.plugin().stop();
        self.until("the plugin is missed", is_restarting).await?;
        self.node.plugin().start_with_kubelet_socket(AGENTS_SOCKET)?;
        self.until_it_works().await?;
        self.gets_its_gpu("after-plugin").await?;

        self.node.stop_kubelet().await?;
        let report = self.until("the kubelet is missed", is_restarting).await?;
        assert_eq!(reported(&report, "one", "main"), [gpu_uuid(2)]);
        self.node.start_kubelet().await?;
        self.until_it_works().await?;
        self.gets_its_gpu("after-kubelet").await?;

        // A crash leaves its last report standing, so only the new socket shows that the agent is back.
        let made = || anyhow::Ok(std::fs::metadata(self.node.path(AGENTS_SOCKET))?.modified()?);
        let before = made()?;
        let agent = self.cluster.pods("tailgate-agent").list(&Default::default()).await?.items.remove(0);
        self.node.shell(&format!("kill -KILL {}", self.node.pid_of(&agent, "agent")?)).await?;
        eventually("a new agent chooses", || async {
            let (back, renewed) = (made()?, SystemTime::from(self.until_it_works().await?.renewed));
            ensure!(before < back && back < renewed, "the report is the old agent's");
            Ok(())
        })
        .await?;
        self.gets_its_gpu("after-crash").await
    }

    /// Pods are bound whenever the report allows it, as the server binds them.
    async fn an_upgrade_fails_no_pod(&self) -> Result<()> {
        let upgrade = async {
            self.cluster.kubectl(&[&["rollout", "restart"][..], &AGENT].concat()).await?;
            self.cluster.kubectl(&[&["rollout", "status", "--timeout=90s"][..], &AGENT].concat()).await?;
            self.until_it_works().await
        };
        let mut names = Vec::new();
        let bind = async {
            for number in 0..12 {
                self.until_it_works().await?;
                let name = format!("during-upgrade-{number}");
                self.cluster.create(&pod(&name, "0", [("main", 1)]).spec("nodeName", "gpu-1")).await?;
                names.push(name);
                tokio::time::sleep(Duration::from_millis(300)).await;
            }
            Ok(())
        };
        tokio::try_join!(upgrade, bind)?;
        for name in names {
            assert_eq!(self.node.gpus_of(&self.cluster.running(&name).await?, "main")?, [gpu_uuid(0)]);
        }
        Ok(())
    }

    async fn it_cannot_be_removed_while_the_plugin_points_at_it(&self) -> Result<()> {
        const WHY: &str = "The device plugin still points at the agent on gpu-1";
        let uninstall =
            async || self.cluster.helm(&["uninstall", "tailgate", "--namespace", NAMESPACE]).await;
        let turned_off = self.cluster.deploy(TAILGATE, json!({"replicas": 1})).await;
        assert_says(format!("{:#}", turned_off.expect_err("the upgrade went through")), &[WHY]);
        self.cluster.deploy(TAILGATE, values()).await?;
        assert_says(format!("{:#}", uninstall().await.expect_err("the uninstall went through")), &[WHY]);
        self.cluster.helm(&["rollback", "tailgate", "3", "--namespace", NAMESPACE]).await?;
        self.gets_its_gpu("after-refusal").await?;

        self.node.plugin().start()?;
        self.until("the plugin has left", |choosing| choosing.state == ChoosingState::Unavailable).await?;
        uninstall().await?;
        let last = self.cluster.run(&TestPod::gpu("last")).await?;
        assert_eq!(self.node.gpus_of(&last, "main")?.len(), 1);
        Ok(())
    }

    /// GPU 3 is never the least loaded, so the plugin would not pick it.
    async fn gets_its_gpu(&self, name: &str) -> Result<()> {
        let pod = self.cluster.run(&pod(name, "3", [("main", 1)])).await?;
        assert_eq!(self.node.gpus_of(&pod, "main")?, [gpu_uuid(3)], "{name}");
        Ok(())
    }

    async fn report(&self) -> Result<ReportSpec> {
        Ok(Api::<GpuReport>::all(self.cluster.client()).get("gpu-1").await?.spec)
    }

    async fn until(&self, what: &str, test: impl Fn(&Choosing) -> bool) -> Result<ReportSpec> {
        eventually(what, || async {
            let report = self.report().await?;
            ensure!(report.choosing.as_ref().is_some_and(&test), "{:?}", report.choosing);
            Ok(report)
        })
        .await
    }

    async fn until_it_works(&self) -> Result<ReportSpec> {
        self.until("choosing works", |choosing| choosing.state == ChoosingState::Working).await
    }

    async fn doctor(&self) -> Result<Value> {
        let printed = self.cluster.command(TAILGATE).args(["doctor", "-o", "json"]).output().await?.stdout;
        Ok(find(&serde_json::from_slice::<Value>(&printed)?["checks"], "name", "choosing").clone())
    }
}

fn values() -> Value {
    json!({"replicas": 1, "agent": {"chooseGpu": true}})
}

fn pod<'a>(name: &str, chosen: &str, containers: impl IntoIterator<Item = (&'a str, u32)>) -> TestPod {
    TestPod::with_containers(name, containers).annotate(keys::CHOSEN_GPUS, chosen)
}

fn reported(report: &ReportSpec, pod: &str, container: &str) -> Vec<String> {
    let facts = report.pods.values().find(|facts| *facts.name == format!("default/{pod}"));
    facts
        .and_then(|facts| facts.devices.get(container))
        .into_iter()
        .flatten()
        .map(|gpu| gpu.to_string())
        .collect()
}
