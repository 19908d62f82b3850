//! `explain` and `top` for a user who may read one namespace only. They show what the server has written there.

use anyhow::bail;
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::json;
use tailgate_api::{is_object_name, keys};
use tailgate_cluster::{
    LiveError,
    written::{self, WrittenPod, without_other_namespaces},
};
use tailgate_verdict::words::{ASK_EXPLAIN, Ruling};

use super::explain::target::PodArgument;
use crate::{
    args::{SourceArgs, block_on},
    output::{self, Format, Outcome},
};

/// The namespace and its pods. `error` is why the whole cluster was not read. It is returned, unless the cause was
/// missing rights.
fn read(
    source: &SourceArgs,
    namespace: Option<&str>,
    error: anyhow::Error,
) -> anyhow::Result<(String, Vec<WrittenPod>)> {
    let is_forbidden = error.downcast_ref().is_some_and(LiveError::is_forbidden);
    if !is_forbidden || !source.files.is_empty() || !namespace.is_none_or(is_object_name) {
        return Err(error);
    }
    let (namespace, pods) = block_on(async {
        let client = source.cluster.connect().await?;
        let namespace = namespace.unwrap_or(client.default_namespace());
        Ok((namespace.to_owned(), written::pods(&client, namespace).await?))
    })?;
    output::aside(format_args!(
        "note: showing only what the server has written in the namespace {namespace}: {error}"
    ));
    Ok((namespace, pods))
}

pub fn explain(
    target: &PodArgument,
    source: &SourceArgs,
    format: Format,
    error: anyhow::Error,
) -> anyhow::Result<Outcome> {
    let (namespace, mut pods) = read(source, target.namespace.as_deref(), error)?;
    pods.retain(|written| target.names(&written.pod));
    let admitted = Some(Ruling::Admitted.as_str());
    let worst = pods.iter().find_or_first(|pod| pod.verdict.as_deref() != admitted);
    let (name, verdict, node, explanation) = match worst {
        Some(pod) => (&*pod.name, pod.verdict.as_deref(), pod.node.as_deref(), pod.explanation.clone()),
        // A workload whose pods are refused has none, and carries the explanation itself.
        None => {
            let workloads = target.workloads(source, &namespace)?;
            let Some(text) =
                workloads.iter().find_map(|workload| workload.annotations().get(keys::EXPLANATION))
            else {
                bail!(
                    "{:?} is no running or waiting GPU pod in the namespace {namespace}, nor a workload of one",
                    target.name
                );
            };
            (
                target.name,
                Some(Ruling::Rejected.as_str()),
                None,
                Some(without_other_namespaces(text, &namespace)),
            )
        }
    };
    let Some(explanation) = explanation else {
        bail!(
            "tailgate has written nothing on {namespace}/{name}; it may be exempt, or tailgate may not run"
        );
    };
    // This user cannot have the search for remedies, so nothing may promise it.
    let explanation = explanation.replace(ASK_EXPLAIN, "");
    let verdicts = pods.iter().filter_map(|pod| pod.verdict.as_deref()).sorted().dedup_with_count();
    let replicas = verdicts.map(|(pods, verdict)| json!({ "verdict": verdict, "pods": pods })).collect_vec();
    match format {
        Format::Json => output::json(&json!({ "pods": [{
            "namespace": namespace, "name": name, "verdict": verdict, "node": node, "explanation": explanation,
            "replicas": replicas, "nodes": [], "suggestions": [], "warnings": [],
        }] }))?,
        Format::Table => output::line(format_args!("{namespace}/{name}\n{explanation}"))?,
    }
    Ok(Outcome::fine_if(verdict == admitted))
}

pub fn top(source: &SourceArgs, format: Format, error: anyhow::Error) -> anyhow::Result<Outcome> {
    let (namespace, pods) = read(source, source.namespace.as_deref(), error)?;
    let budgets =
        block_on(async { Ok(written::budgets(&source.cluster.connect().await?, &namespace).await?) })?;
    if format == Format::Json {
        output::json(&json!({ "namespace": namespace, "pods": pods, "budgets": budgets }))?;
        return Ok(Outcome::Fine);
    }
    let cell = |text: Option<&str>| text.unwrap_or("-").to_owned();
    let pod_rows = pods.iter().map(|pod| {
        let (df, verdict) = (cell(pod.predicted_df.as_deref()), cell(pod.verdict.as_deref()));
        vec![cell(pod.node.as_deref()), pod.name.to_string(), pod.slots.to_string(), df, verdict]
    });
    let budget_rows = budgets.iter().map(|budget| {
        let (df, state) = (cell(budget.worst_df.as_deref()), cell(budget.state.as_deref()));
        vec![budget.name.clone(), budget.pods.to_string(), budget.over_budget.to_string(), df, state]
    });
    match pods.is_empty() {
        true => output::line("No GPU pod runs in that namespace.")?,
        false => output::line(output::table(&["NODE", "POD", "SLOTS", "DF", "VERDICT"], pod_rows))?,
    }
    if !budgets.is_empty() {
        output::line(format_args!(
            "\n{}",
            output::table(&["BUDGET", "PODS", "OVER", "WORST DF", "STATE"], budget_rows)
        ))?;
    }
    Ok(Outcome::Fine)
}
