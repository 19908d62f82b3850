//! What the profile of a cluster's workload is good for: the budget to apply, and the GPUs that it saves.

use std::{path::Path, sync::Arc};

use anyhow::Context;
use tailgate_advisor::{counted, saving::Saving};
use tailgate_api::{
    budget::{Budget, BudgetSpec, DegradationBudget, Selector},
    keys,
    pod::Pod,
    units::{Class, Rate},
};
use tailgate_cluster::Cluster;
use tailgate_profiler::{fit::Profiles, jobs::copy::Original};

use super::{Args, results};
use crate::output::{self, Format};

/// For a workload that no budget covers yet.
const USUAL_DF: &str = "3";

/// `cluster` is as it was before the profiles were applied.
pub fn tell(
    args: &Args,
    cluster: Cluster,
    original: &Original,
    profiles: &Profiles,
    folder: &Path,
) -> anyhow::Result<()> {
    let class = &original.class;
    let is_batch = profiles.workloads.iter().any(|profile| profile.spec.batch);
    let budgets = cluster.rules().budgets().map(|budget| Budget::clone(budget)).collect::<Vec<_>>();
    let mut resource = propose(&budgets, original)?;
    let mut lines = Vec::new();
    if !args.cluster.apply {
        lines.push(format!(
            "Apply the profile with `kubectl apply -f {}`.",
            folder.join("profiles.yaml").display()
        ));
    }
    if needs_label(original, profiles) {
        lines.push(format!("Give the workload's pods the label {}={class}, in their template.", keys::CLASS));
    }
    if is_batch {
        // Batch work has no latency to limit, so this budget is to select no pod.
        resource.spec.selector = by_label("tailgate.dev/profiling", class);
        resource.metadata.name = None;
    } else {
        let (yaml, file) = (serde_saphyr::to_string(&resource)?, folder.join("budget.yaml"));
        results::write(folder, "budget.yaml", &yaml)?;
        lines.push(format!(
            "Choose its limit, and apply this budget with `kubectl apply -f {}`:\n\n{yaml}",
            file.display()
        ));
    }
    let budget = Budget::try_from(&resource)?;
    let overrules = |other: &&Budget| {
        let named = other.spec.workload.as_ref().and_then(|workload| workload.class.as_ref());
        covers(other, original)
            && named.is_some_and(|named| named != class)
            && (is_batch || other.name < budget.name)
    };
    let others = budgets.iter().filter(overrules);
    lines.extend(
        others.map(|other| format!("Budget {other} gives these pods another class, and wins. Change it.")),
    );

    lines.push(saving(cluster, original, &budget, profiles)?);
    let text = format!("\n{}", lines.join("\n"));
    if args.output == Format::Json {
        output::aside(text);
        return Ok(());
    }
    Ok(output::line(text)?)
}

fn saving(
    cluster: Cluster,
    original: &Original,
    budget: &Budget,
    profiles: &Profiles,
) -> anyhow::Result<String> {
    if !cluster.pods().any(|pod| original.owns(pod)) {
        return Ok(format!("This profile saves 0 GPUs for now, since {} has no pods.", original.target));
    }
    let edit = |pod: &Pod| match needs_label(original, profiles) && original.owns(pod) {
        true => labelled(pod, &original.class),
        false => pod.clone(),
    };
    let saving = Saving::of(cluster, budget, edit, &profiles.gpu, &profiles.workloads);
    let saving = saving.context("cannot work out what the profile saves")?;
    Ok(format!(
        "This profile {} {}: packed anew, {} on {} would take {} with today's profiles, and {} with it.",
        if saving.gpus_with > saving.gpus_without { "costs" } else { "saves" },
        counted(saving.gpus_with.abs_diff(saving.gpus_without), "GPU"),
        counted(saving.own_pods + saving.other_pods, "pod"),
        profiles.gpu.spec.setup,
        saving.gpus_without,
        saving.gpus_with,
    ))
}

/// The new budget copies the limits of one that covers the workload, and replaces it if it has the same selector.
fn propose(budgets: &[Budget], original: &Original) -> anyhow::Result<DegradationBudget> {
    let selector = original.selector.clone().unwrap_or_else(|| by_label(keys::CLASS, &original.class));
    let covering = || budgets.iter().filter(|budget| covers(budget, original));
    let own = covering().find(|budget| budget.spec.selector == selector);
    let mut spec = match own.or(covering().next()) {
        Some(budget) => BudgetSpec {
            selector,
            observe: own.and_then(|own| own.spec.observe.clone()),
            ..budget.spec.clone()
        },
        None => BudgetSpec::new(selector, USUAL_DF.parse()?),
    };
    let workload = spec.workload.get_or_insert_default();
    workload.class = Some(original.class.clone());
    workload.rate = Some(original.target.rate).filter(|rate| *rate != Rate::MAX).or(workload.rate);

    let (namespace, name) = (original.pod.namespace(), original.target.name());
    let is_taken = budgets.iter().any(|budget| *budget.namespace == *namespace && *budget.name == *name);
    let name = own.map_or_else(
        || format!("{name}{}", if is_taken { "-profiled" } else { "" }),
        |own| own.name.to_string(),
    );
    let mut resource = DegradationBudget::new(&name, spec);
    resource.metadata.namespace = Some(namespace.into());
    Ok(resource)
}

fn covers(budget: &Budget, original: &Original) -> bool {
    *budget.namespace == *original.pod.namespace()
        && budget.spec.selector.selects(&original.pod.template.labels)
}

fn by_label(key: &str, value: impl ToString) -> Selector {
    Selector { match_labels: Some([(key.into(), value.to_string())].into()), ..Selector::default() }
}

/// No budget will give the workload's pods their class, so they need a label.
fn needs_label(original: &Original, profiles: &Profiles) -> bool {
    original.selector.is_none() || profiles.workloads.iter().any(|profile| profile.spec.batch)
}

fn labelled(pod: &Pod, class: &Class) -> Pod {
    let template = pod.template.edited(|spec| {
        spec.labels.insert(keys::CLASS.into(), class.to_string());
        spec.declared.class = Some(class.clone());
    });
    Pod { template: Arc::new(template), ..pod.clone() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// For the Deployment `router`, beside budgets with a name and a selector, each of which allows 1.5.
    fn proposed(existing: &[(&str, Value)]) -> Value {
        let containers = json!([{"name": "a", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]);
        let template = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": containers}});
        let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template});
        let object = from_value(json!({"metadata": {"namespace": "default"}, "spec": spec})).unwrap();
        let original = Original::read(object, "deploy/router@5".parse().unwrap()).unwrap();
        let budget = |(name, selector): &(&str, Value)| {
            let spec = from_value(json!({"selector": selector, "maxDF": 1.5})).unwrap();
            Budget::try_from(&DegradationBudget::new(name, spec)).unwrap()
        };
        let found = json!(propose(&existing.iter().map(budget).collect::<Vec<_>>(), &original).unwrap());
        assert_eq!(found["spec"]["selector"], spec["selector"]);
        assert_eq!(found["spec"]["workload"]["class"], "default.router");
        json!([found["metadata"]["name"], found["spec"]["maxDF"]])
    }

    #[test]
    fn a_budget_is_replaced_only_if_it_selects_just_this_workload() {
        let of = |app| json!({"matchLabels": {"app": app}});
        assert_eq!(proposed(&[("other", of("b"))]), json!(["router", 3.0]));
        assert_eq!(proposed(&[("all", json!({})), ("own", of("a"))]), json!(["own", 1.5]));
        assert_eq!(proposed(&[("router", json!({}))]), json!(["router-profiled", 1.5]));
    }
}
