//! Runs the commands that the rollout page shows, as they stand there, and the README's fleet.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use tailgate_sandbox::{
    Tool, assert_says,
    fleet::{self, Tenant},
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
    let outcomes = fleet::compare(Path::new(BINARY), |_, _| {}).await?;
    let [(_, stock), (_, pools), (_, lending)] = &outcomes[..] else { panic!("there are three") };
    assert!(stock.count(Tenant::OverBudget) > 0, "{stock}");
    assert_eq!([lending.count(Tenant::OverBudget), pools.count(Tenant::OverBudget), lending.held], [0; 3]);
    // The pools get no blame for the part of a GPU by which they do more batch work.
    let at_equal_work = pools.gpus_used() as f64 - (pools.batch_work - lending.batch_work);
    assert!(lending.gpus_used() as f64 <= 0.75 * at_equal_work, "{lending}\n{pools}");
    assert!(
        lending.batch_work <= pools.batch_work && lending.count(Tenant::Yielding) > 0,
        "{lending}\n{pools}"
    );
    let row = format!("| Tailgate, with lending | {} | 0 |", lending.gpus_used());
    assert_says(std::fs::read_to_string("README.md")?, &[&row]);
    assert!(fleet::svg(&outcomes).matches("<circle").count() > 2 * lending.count(Tenant::WithinBudget));
    Ok(())
}
