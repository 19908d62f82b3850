//! Running pods that could lend or borrow idle GPU time, and do not.

use itertools::Itertools;
use tailgate_api::list;
use tailgate_verdict::lending::NoRole;

use super::Finding;
use crate::Advisor;

pub(super) fn check(advisor: &Advisor) -> Vec<Finding> {
    let (world, mut idle) = (&advisor.world, Vec::new());
    for site in world.sites() {
        for pod in site.residents.iter().filter(|pod| advisor.shows_namespace(pod.namespace())) {
            let Err(why) = world.rules.role_on(site, pod) else { continue };
            // A server has asked for nothing, so it is named only where lending has failed it.
            let (what, is_wanted) = match pod.template.asks_to_yield() {
                true => ("asks to yield, and counts as always busy", true),
                false => ("lends no idle time", matches!(why, NoRole::BoundWithout | NoRole::Lapse(_))),
            };
            idle.extend(is_wanted.then(|| ((format!("{what}, because {why}"), fix(&why)), pod.to_string())));
        }
    }
    let finding = |((problem, fix), pods): ((String, &str), Vec<String>)| {
        let each = if pods.len() > 1 { ": each" } else { "" };
        Finding::new(format!("{}{each} {problem}.", list(&pods)), fix)
    };
    idle.into_iter().into_group_map().into_iter().sorted().map(finding).collect()
}

fn fix(why: &NoRole) -> &'static str {
    match why {
        NoRole::BoundWithout => "Restart the pod, since a pod gets its role when it starts.",
        NoRole::NodeDoesNotLend => {
            "Set agent.yield. `kubectl get gpureports` must then list the node as Working; if not, read its agent's log."
        }
        NoRole::NoMemory => "Give the pod the annotation tailgate.dev/gpu-memory.",
        _ => "docs/yielding.md says which pods can lend and borrow.",
    }
}
