//! What a plan assumes, and what it cannot do, in words.

use itertools::Itertools;
use tailgate_api::{keys, list, pod::Pod};
use tailgate_verdict::{
    judge::{Judge, obstacle},
    lending::NoRole,
    site::Site,
    words::Words,
};

use super::{NodeShape, fresh::Fleet};
use crate::shape;

/// `text`, and the workloads of the pods. `None` if there are none.
pub fn about<'p>(pods: impl IntoIterator<Item = &'p Pod>, text: &str) -> Option<String> {
    let names = pods.into_iter().map(shape::workload).unique().collect_vec();
    (!names.is_empty()).then(|| format!("{text}: {}.", list(&names)))
}

/// One pod of each workload on each shape, with a node that it is on.
fn examples<'f>(fleet: &'f Fleet) -> Vec<(&'f Site, &'f Pod)> {
    let pods = fleet
        .nodes
        .iter()
        .flat_map(|(shape, node)| node.site.residents.iter().map(move |pod| (shape, node, pod)));
    let examples = pods.unique_by(|(shape, _, pod)| (&shape.name, pod.template.digest()));
    examples.map(|(_, node, pod)| (&*node.site, &**pod)).collect()
}

/// One line for each finding, with all the workloads that have it.
fn by_finding<'p>(findings: impl Iterator<Item = (String, &'p Pod)>) -> Vec<String> {
    let findings = findings.into_group_map().into_iter().sorted_by(|(a, _), (b, _)| a.cmp(b));
    findings.filter_map(|(text, pods)| about(pods, &text)).collect()
}

pub fn assumptions(judge: &Judge, fleet: &Fleet) -> Vec<String> {
    let rules = judge.rules();
    let findings = examples(fleet).into_iter().flat_map(|(site, pod)| {
        let (pool, policy) = (&site.node.pools[0], rules.policy(&pod.template));
        let setup = pool.setups().next();
        let model = setup.as_ref().map_or("an unknown model".into(), ToString::to_string);
        let profile = setup.as_ref().and_then(|setup| rules.profile(&pod.template, setup, None));
        let not_yielding = match rules.role_on(site, pod) {
            Err(NoRole::NotAsked) if policy.is_batch && site.node.lends() => {
                Some(format!("Without the label {}, these do not yield", keys::YIELD))
            }
            Err(NoRole::NodeDoesNotLend) if policy.yields => Some("These would yield with --yield".into()),
            Err(why) if pod.template.asks_to_yield() => Some(format!("Not yielding, because {why}")),
            _ => None,
        };
        let findings = [
            (profile.is_none() && !site.yields(pod))
                .then(|| format!("No profile for {model}, so always busy, and alone if under a budget")),
            judge.footprint(site, pod).is_none().then(|| {
                "GPU memory is neither declared nor profiled, so it counts as one replica's share".into()
            }),
            (shape::width(pod) > pool.gpus).then(|| "More slots than their node has GPUs".into()),
            rules.gpu_memory(pool, setup.as_ref()).is_none().then(|| {
                format!("The memory of {model} is not known (give --gpu-memory), so a pod that needs an amount is alone")
            }),
            not_yielding,
        ];
        findings.into_iter().flatten().map(move |text| (text, pod))
    });
    by_finding(findings)
}

/// Why pods are over a limit even with their node to themselves.
pub fn over_alone(judge: &Judge, fleet: &Fleet) -> Vec<String> {
    let unmet = examples(fleet).into_iter().flat_map(|(site, pod)| {
        let (words, breaches) = (Words::new(judge, pod), judge.broken(&site.vacated().with(pod)));
        breaches
            .iter()
            .map(|breach| format!("{}: {}", shape::workload(pod), words.standing_breach(breach)))
            .collect_vec()
    });
    unmet.unique().collect()
}

/// Why none of the shapes admits these pods.
pub fn homeless(shapes: &[NodeShape], pods: &[&Pod]) -> Vec<String> {
    let why = |pod: &Pod| {
        let reasons =
            shapes.iter().map(|shape| match (obstacle(&shape.state.site, pod), shape.state.lacks(pod)) {
                (None, Some(resource)) => format!("too little {resource}"),
                _ if pod.constraints.obstacle(shape.node()).is_some() => "other labels or taints".into(),
                _ => "too few slots".into(),
            });
        format!("Each shape has {}, so these are left out", reasons.sorted().dedup().join(" or "))
    };
    by_finding(pods.iter().unique_by(|pod| pod.template.digest()).map(|&pod| (why(pod), pod)))
}
