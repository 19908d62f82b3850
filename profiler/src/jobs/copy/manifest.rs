//! The Job that runs a copy of a pod template, with the workers in a sidecar.

use serde_json::{Value, json};
use tailgate_api::keys;

use super::{CopyOptions, LEASE, Loan, Original};
use crate::{
    jobs::manifest::{
        self, DEADLINE_SECONDS, ORDERS_FOLDER, Placement, for_each_container, list, orders_mount,
        our_container, replace_gpus,
    },
    worker::GATE_PORT,
};

pub const SIDECAR: &str = "tailgate-workers";
/// The sidecar's resources, in words.
pub const WORKERS_TAKE: &str = "its workers as one GPU slot, 500m to 4 CPUs and 1 to 4 GiB";
/// Long enough to read the log of a workload that has failed.
const KEPT_SECONDS: u32 = 10;

impl Original {
    pub(super) fn job(&self, name: &str, loan: &Loan, options: &CopyOptions) -> Value {
        let (label, runtime_class) = (self.class.as_str(), options.runtime_class.as_deref());
        let mut job =
            manifest::job(&self.template, &Placement { name, label, node: &loan.node.name, runtime_class });
        job["spec"]["activeDeadlineSeconds"] = LEASE.as_secs().into();
        job["spec"]["ttlSecondsAfterFinished"] = KEPT_SECONDS.into();
        let annotations = &mut job["spec"]["template"]["metadata"]["annotations"];
        for key in [keys::DO_NOT_DISRUPT, "karpenter.sh/do-not-disrupt"] {
            annotations[key] = "true".into();
        }
        annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false".into();

        let spec = &mut job["spec"]["template"]["spec"];
        if !options.writable {
            protect_claims(spec);
        }
        for_each_container(spec, |container| replace_gpus(container, Some(&loan.resource)));
        let mut sidecar = sidecar(loan, options);
        if spec["securityContext"]["runAsUser"] == 0 {
            sidecar["securityContext"]["runAsUser"] = 65532.into();
        }
        list(spec, "initContainers").insert(0, sidecar);
        // No scheduler has this name. `Loan::take` binds the pod, once the ledger has it.
        spec["schedulerName"] = "tailgate-profile".into();
        job
    }
}

fn protect_claims(spec: &mut Value) {
    let mut claims = Vec::new();
    for volume in list(spec, "volumes") {
        if let Some(claim) = volume.get_mut("persistentVolumeClaim") {
            claim["readOnly"] = true.into();
            claims.push(volume["name"].clone());
        }
    }
    for_each_container(spec, |container| {
        let mounts = list(container, "volumeMounts").iter_mut();
        mounts
            .filter(|mount| claims.contains(&mount["name"]))
            .for_each(|mount| mount["readOnly"] = true.into());
    });
}

fn sidecar(loan: &Loan, options: &CopyOptions) -> Value {
    let mut sidecar = our_container(SIDECAR, &options.image);
    sidecar["args"] = json!(["worker", "--host", "--orders", ORDERS_FOLDER, "--device", loan.device()]);
    sidecar["restartPolicy"] = "Always".into();
    sidecar["startupProbe"] = json!({
        "tcpSocket": {"port": GATE_PORT},
        "periodSeconds": 1,
        "failureThreshold": DEADLINE_SECONDS,
    });
    sidecar["env"] = json!([{"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"}]);
    sidecar["volumeMounts"] = json!([orders_mount()]);
    // A namespace with a quota refuses a container that lacks any of these.
    sidecar["resources"] = json!({
        "requests": {"cpu": "500m", "memory": "1Gi"},
        "limits": {"cpu": "4", "memory": "4Gi", &*loan.resource: "1"},
    });
    sidecar
}
