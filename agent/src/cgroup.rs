//! Whose process is it? The kubelet names each pod's control group after the pod's UID, and the runtime puts
//! one group for each container inside it.

use serde::{Deserialize, Serialize};
use tailgate_api::Name;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// The pod's UID.
    pub pod: Name,
    /// The name of the container's group. It only tells containers apart.
    pub container: Name,
}

impl Owner {
    pub(crate) fn of(pid: u32) -> Option<Self> {
        Self::parse(&std::fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?)
    }

    /// The outermost pod decides, because a container may name the groups below its own as it likes.
    fn parse(cgroups: &str) -> Option<Self> {
        cgroups.lines().find_map(|line| {
            let mut groups = line.split(['/', ':']);
            let pod = groups.find_map(pod_uid)?;
            let container = groups.find(|group| *group != "cri-containerd").unwrap_or_default();
            Some(Self { pod: pod.into(), container: container.into() })
        })
    }
}

/// Reads the UID from `pod<UID>`, or from systemd's `kubepods-burstable-pod<UID with underscores>.slice`.
fn pod_uid(group: &str) -> Option<String> {
    let uid = group.trim_end_matches(".slice").rsplit_once("pod")?.1.replace('_', "-");
    (uid.len() == 36 && uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-')).then_some(uid)
}

#[cfg(test)]
mod tests {
    use super::Owner;

    const UID: &str = "0b1c2d3e-4f50-4a6b-8c7d-9e0f1a2b3c4d";

    #[test]
    fn a_process_is_traced_to_its_pod_under_every_cgroup_driver() {
        let systemd = UID.replace('-', "_");
        let slice = format!("kubepods-burstable-pod{systemd}.slice");
        let other = UID.replace('0', "1");
        for (cgroups, container) in [
            (format!("0::/kubepods/besteffort/pod{UID}/ab12"), "ab12"),
            (
                format!("0::/kubepods.slice/kubepods-burstable.slice/{slice}/crio-ab12.scope"),
                "crio-ab12.scope",
            ),
            (format!("0::/system.slice/containerd.service/{slice}:cri-containerd:ab12"), "ab12"),
            // Seen from the agent's own cgroup namespace.
            (format!("0::/../../{slice}/cri-containerd-ab12.scope"), "cri-containerd-ab12.scope"),
            (format!("12:rdma:/\n11:memory:/kubepods/pod{UID}/ab12\n0::/"), "ab12"),
            (format!("0::/kubepods/pod{UID}/ab12/kubepods/pod{other}/cd34"), "ab12"),
        ] {
            let expected = Owner { pod: UID.into(), container: container.into() };
            assert_eq!(Owner::parse(&cgroups), Some(expected), "{cgroups}");
        }
    }

    #[test]
    fn a_process_of_the_host_has_no_owner() {
        for cgroups in ["", "0::/", "0::/system.slice/podman.service", "0::/kubepods.slice"] {
            assert_eq!(Owner::parse(cgroups), None, "{cgroups}");
        }
    }
}
