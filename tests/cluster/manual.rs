//! Runs the commands that the rollout page shows, as they stand there, and the README's fleet.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use tailgate_sandbox::{
    Tool, assert_says,
    fleet::{self, EXAMPLE_PODS, Tenant},
    output,
};

use crate::harness::{BINARY, Cluster};

#[tokio::test]
async fn the_first_rollout_goes_as_its_page_says() -> Result<()> {
    let cluster = Cluster::start(2, json!({})).await?;
    let programs = [Tool::Kubernetes.program("kubectl")?, Tool::Helm.program("helm")?, BINARY.into()];
    let folders =
        programs.iter().filter_map(|program| program.parent()).map(|folder| folder.display()).join(":");
    let path = format!("{folders}:{}", std::env::var("PATH")?);

    let (page, mut printed) = (std::fs::read_to_string("docs/rollout.md")?, String::new());
    for block in page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()) {
        printed += &output(cluster.command("bash").env("PATH", &path).args(["-ec", block]), "").await?;
    }
    assert_says(&printed, &["OverBudget", "audit mode", "held: no GPU node has room", "gpu-2: cordoned"]);
    assert_eq!(cluster.bound(&cluster.only_pod("train").await?).await?, "gpu-2");
    Ok(())
}

#[tokio::test]
async fn the_fleet_lands_as_the_readme_says() -> Result<()> {
    let run = |values| fleet::run(Path::new(BINARY), Path::new("examples/fleet"), EXAMPLE_PODS, 8, values);
    let (stock, packed) = tokio::try_join!(run(None), run(Some(json!({}))))?;
    assert!(stock.count(Tenant::OverBudget) > 0, "{stock}");
    let row = format!("| With tailgate | {} | {} |", packed.gpus_used(), packed.count(Tenant::OverBudget));
    assert_says(std::fs::read_to_string("README.md")?, &[&row]);
    assert_says(&packed, &["6 of 8 GPUs used, 0 of 28 servers over budget"]);
    assert_eq!(fleet::svg(&[("", packed)]).matches("<circle").count(), 28 + 1, "with one in the legend");
    Ok(())
}
