//! `tailgate profile KIND/NAME`, with the real workers on a pretend driver. The workload's image has one file.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};
use tailgate_sandbox::{
    DevicePlugin, GpuNode, Options, Ran, RealCluster, RealNode, TestPod, assert_says, deployment, eventually,
    gpu_uuid, output,
};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{TAILGATE, shows};

const QUICKLY: &str = "--yes --max-time 1s";

#[tokio::test]
async fn from_a_workload_to_its_profile() -> Result<()> {
    let Some(cluster) = RealCluster::start(Options::default()).await? else { return Ok(()) };
    let l4 = |name, gpus, replicas| GpuNode {
        model: "NVIDIA-L4".into(),
        memory_mib: 23_034,
        gpus,
        replicas,
        ..GpuNode::new(name)
    };
    let several = cluster.start_node(&l4("several", 2, 4)).await?;
    let single = cluster.start_node(&l4("single", 1, 3)).await?;
    cluster.add_service_image().await?;
    super::deploy(&cluster, json!({"replicas": 1, "agent": {"chooseGpu": true}})).await?;
    several.plugin().start_with_kubelet_socket(DevicePlugin::AGENTS_SOCKET)?;
    shows(&cluster, "get gpureport several", "Working").await?;
    // The server believes a report once it has seen it renewed.
    eventually("GPUs are chosen", || async {
        let pod = cluster.run(&TestPod::gpu("first").only_on("several")).await?;
        cluster.kubectl(&["delete", "pod", "first"]).await?;
        pod.annotations().get("tailgate.dev/gpu").map(drop).context("none was")
    })
    .await?;
    cluster.apply(include_str!("profiling.yaml")).await?;
    cluster.kubectl(&["-n", "agents", "rollout", "status", "deployment/router", "--timeout=90s"]).await?;

    shows(&cluster, "get gpureport single", "Unavailable").await?;
    let borrower = cluster.kubeconfig_of("agents", "borrower").await?;
    let test = Test { cluster, several, single, borrower, folder: TempDir::new()? };
    test.it_takes_the_right_and_a_yes().await?;
    let on_several = async {
        test.a_deployment_is_profiled_beside_its_own_pods().await?;
        test.a_killed_command_leaves_nothing().await
    };
    let on_single = async {
        test.a_workload_that_fails_has_the_last_word().await?;
        test.a_job_is_profiled_until_an_exempt_pod_comes().await
    };
    tokio::try_join!(on_several, on_single).map(drop)
}

struct Test {
    cluster: RealCluster,
    several: Arc<RealNode>,
    single: Arc<RealNode>,
    borrower: PathBuf,
    folder: TempDir,
}

impl Test {
    async fn it_takes_the_right_and_a_yes(&self) -> Result<()> {
        let mut as_tenant = self.command("deployment/router@50 --yes");
        as_tenant.env("KUBECONFIG", self.cluster.kubeconfig_of("agents", "tenant").await?);
        Ran::from(as_tenant.output().await?).assert_refused("takes the ClusterRole tailgate-profiler");

        self.profile("deployment/routr@50").await?.assert_refused("deployments.apps \"routr\" not found\n");
        self.profile("deployment/router@50 --node singel").await?.assert_refused("no GPU node named");

        let unasked = self.profile("deployment/router@50").await?;
        unasked.assert_refused("nothing was started");
        let reach = [
            "GPU 1 of several",
            "account: router",
            "Secrets: token",
            "claim data (read-only)",
            "copy: router-egress",
        ];
        assert_says(unasked.stderr, &reach);
        self.is_clean("agents.router").await
    }

    async fn a_deployment_is_profiled_beside_its_own_pods(&self) -> Result<()> {
        let meanwhile = async {
            let copy = self.copy("agents.router").await?;
            for container in ["main", "tailgate-workers"] {
                assert_eq!(self.several.gpus_of(&copy, container)?, [gpu_uuid(1)]);
            }
            let log = format!("-n agents logs {} -c main", copy.name_any());
            shows(&self.cluster, &log, "its token has 12 characters\n/data is not writable").await?;
            let endpoints = self.kubectl("get endpointslices -o jsonpath={..targetRef.name}").await?;
            assert!(endpoints.split(' ').count() == 4 && !endpoints.contains("profile"), "{endpoints}");
            // The routers have every replica of the other GPU.
            self.cluster.create(&TestPod::gpu("late").only_on("several")).await?;
            assert_says(
                self.cluster.marked("late", "held").await?,
                &["its GPU is lent to a pod of another namespace"],
            );
            anyhow::Ok(())
        };
        let arguments = format!("deployment/router@50 --apply --out router {QUICKLY}");
        let (ran, ()) = tokio::try_join!(async { Ok(self.profile(&arguments).await?.ok()) }, meanwhile)?;
        assert_says(
            ran,
            &["class: agents.router", "saves 2 GPUs: packed anew, 4 pods on NVIDIA-L4 would take 4"],
        );
        self.is_clean("agents.router").await?;

        self.cluster.running("late").await?;
        let busy = self.profile("deployment/router@50 --yes").await?;
        busy.assert_refused("The cheapest to free is GPU 1 of several (NVIDIA-L4), which has default/late");
        self.cluster.kubectl(&["delete", "pod", "late"]).await?;

        let out = self.folder.path().join("router");
        for file in fs::read_dir(&out)? {
            assert!(!fs::read_to_string(file?.path())?.contains("from-the-"));
        }
        let profile = self.profile_in(&out)?;
        assert_eq!((&profile["source"]["image"], &profile["memoryMiB"]), (&json!("service:1"), &json!(1500)));
        assert_says(fs::read_to_string(out.join("profiles.yaml"))?, &["commandDigest"]);
        self.kubectl(&format!("apply -f {}", out.join("budget.yaml").display())).await?;
        shows(&self.cluster, "-n agents get pods -l app=router -o yaml", "tailgate.dev/predicted-df").await?;
        let routers = self.kubectl("get pods,degradationbudgets -o yaml").await?;
        assert!(!routers.to_lowercase().replace("type: stale", "").contains("stale"), "{routers}");
        Ok(())
    }

    async fn a_killed_command_leaves_nothing(&self) -> Result<()> {
        let pod = self.kubectl("get pods -l app=router -o jsonpath={.items[0].metadata.name}").await?;
        for (signal, code) in [("-INT", Some(2)), ("-KILL", None)] {
            let mut command = self.command(&format!("pod/{pod}@50 --yes --out killed{signal}"));
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            shows(&self.cluster, "get gpuledger several -o yaml", "isLoan").await?;
            output(Command::new("kill").args([signal, &child.id().context("it has ended")?.to_string()]), "")
                .await?;
            assert_eq!(child.wait().await?.code(), code);
            assert_eq!(self.is_clean("agents.router").await.is_ok(), code.is_some());
            eventually("nothing is left", || async {
                ensure!(!self.kubectl("get gpuledger several -o yaml").await?.contains("isLoan"));
                self.is_clean("agents.router").await
            })
            .await?;
        }
        Ok(())
    }

    async fn a_workload_that_fails_has_the_last_word(&self) -> Result<()> {
        for (kind, name, wait, cause, last) in [
            ("Deployment", "greedy", "1m", "container main exited with 3", "\n  | CUDA out of memory\n"),
            ("Deployment", "stuck", "12s", "not ready after 12s", "\n  | /data is not writable\n"),
            ("Deployment", "unpulled", "1m", "ErrImageNeverPull", "\n"),
            ("Deployment", "unmounted", "1m", "secret \"absent\" not found", "\n"),
            ("StatefulSet", "predict", "1m", "it does not answer OpenAI's API", "--body or --bodies\n"),
        ] {
            let mut workload = deployment(service(name), 0);
            workload["kind"] = kind.into();
            self.cluster.apply(&workload.to_string()).await?;
            let flags = format!("--out {name} --ready-timeout {wait} {QUICKLY}");
            let Ran { code, stderr, .. } = self.profile(&format!("{kind}/{name}@50 {flags}")).await?;
            assert!(code == 2 && stderr.contains(cause) && stderr.ends_with(last), "{stderr}");
            self.is_clean(&format!("agents.{name}")).await?;
        }
        Ok(())
    }

    async fn a_job_is_profiled_until_an_exempt_pod_comes(&self) -> Result<()> {
        let template = json!({"spec": service("batch").spec("restartPolicy", "Never").0["spec"]});
        let (metadata, spec) =
            (json!({"name": "train", "namespace": "agents"}), json!({"suspend": true, "template": template}));
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
        self.cluster.apply(&job.to_string()).await?;
        let printed = self.profile(&format!("job/train --out train {QUICKLY}")).await?.ok();
        assert_says(printed, &["the label tailgate.dev/class=agents.train_job"]);
        assert_eq!(self.profile_in(&self.folder.path().join("train"))?["batch"], true);

        let intrude = async {
            let copy = self.copy("agents.train_job").await?;
            assert_eq!(self.single.gpus_of(&copy, "main")?, [gpu_uuid(0)]);
            self.cluster.create(&TestPod::gpu("exempt").namespace("kube-system").only_on("single")).await
        };
        let (ran, _) = tokio::try_join!(self.profile("job/train --yes --out again"), intrude)?;
        assert_eq!(ran.code, 2);
        assert_says(ran.stderr, &["kube-system/exempt has come onto GPU 0 of single"]);
        self.is_clean("agents.train_job").await
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.cluster.command(TAILGATE);
        command.current_dir(self.folder.path()).env("KUBECONFIG", &self.borrower).stdin(Stdio::null());
        command.args(["profile", "-n", "agents"]).args(arguments.split(' ')).kill_on_drop(true);
        command
    }

    async fn profile(&self, arguments: &str) -> Result<Ran> {
        let ran = Ran::from(self.command(arguments).output().await?);
        eprintln!("$ {arguments}\n{}{}", ran.stderr, ran.stdout);
        Ok(ran)
    }

    async fn kubectl(&self, arguments: &str) -> Result<String> {
        self.cluster
            .kubectl(&["-n", "agents"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
            .await
    }

    fn profile_in(&self, folder: &Path) -> Result<Value> {
        let mut profiles: Vec<Value> =
            serde_saphyr::from_multiple(&fs::read_to_string(folder.join("profiles.yaml"))?)?;
        Ok(profiles.pop().context("there is no profile")?["spec"].take())
    }

    /// Waits until the workload's own container runs in a copy.
    async fn copy(&self, class: &str) -> Result<Pod> {
        let running = ListParams::default()
            .labels(&format!("tailgate.dev/profiling={class}"))
            .fields("status.phase=Running");
        eventually("the copy runs", || async {
            self.cluster.pods("agents").list(&running).await?.items.pop().context("there is none")
        })
        .await
    }

    async fn is_clean(&self, class: &str) -> Result<()> {
        let left = self.kubectl("get jobs,pods,secrets -o name").await?;
        ensure!(!left.contains(&format!("profile-{}", class.replace(['.', '_'], "-"))), "{left}");
        Ok(())
    }
}

fn service(kind: &str) -> TestPod {
    let mut pod = TestPod::gpu(kind).namespace("agents").label("app", kind).only_on("single");
    let container = &mut pod.0["spec"]["containers"][0];
    container["image"] = if kind == "unpulled" { "service:2" } else { "service:1" }.into();
    (container["imagePullPolicy"], container["args"]) = (json!("Never"), json!([kind]));
    container["ports"] = json!([{"containerPort": 8123}]);
    if kind == "unmounted" {
        container["volumeMounts"] = json!([{"name": "key", "mountPath": "/key"}]);
        pod = pod.spec("volumes", json!([{"name": "key", "secret": {"secretName": "absent"}}]));
    }
    pod
}
