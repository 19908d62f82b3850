//! The guarantee under churn: no binding breaks a budget, no pod that fits is stuck, nothing leaks.
//!
//! `CHURN_BINDINGS` and `CHURN_SEED` set the length and the seed. The seed fixes the choices that the
//! test makes, but not how the processes interleave.

mod checker;
mod driver;
mod history;
mod waits;
mod workload;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use serde_json::{Value, json};
use tailgate_sandbox::{Answer, Sandbox, eventually};

use self::checker::Checker;
use self::driver::Driver;
use crate::TAILGATE;

const REFUSED_BY_ANOTHER: f64 = 0.05;

fn setting(name: &str, default: u64) -> Result<u64> {
    std::env::var(name).map_or(Ok(default), |text| text.parse().with_context(|| format!("reading {name}")))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_budget_is_broken_no_pod_is_stuck_and_nothing_leaks() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    // The cause comes before the sandbox's logs, which are long.
    churn(&sandbox).await.inspect_err(|error| eprintln!("{error:#}"))?;
    sandbox.stop();
    Ok(())
}

async fn churn(sandbox: &Sandbox) -> Result<()> {
    let (bindings, seed) = (setting("CHURN_BINDINGS", 200)?, setting("CHURN_SEED", 1)?);
    let mut driver = Driver::start(sandbox, seed).await?;
    let _second = sandbox.add_scheduler(workload::SECOND_SCHEDULER)?;
    let random = Mutex::new(Random::seed_from_u64(seed));
    let refuse_some = move |request: &Value| {
        let refuses = request["namespace"] == "default" && random.lock().random_bool(REFUSED_BY_ANOTHER);
        if refuses { Answer::Refuse("another webhook refuses this binding".into()) } else { Answer::Allow }
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]});
    let _another = sandbox.add_webhook("Validating", "another", rule, refuse_some).await?;

    let started = Instant::now();
    driver.churn(usize::try_from(bindings)?).await?;
    let checker = Checker::new(driver.limits(), seed);
    eventually("no pod that fits is waiting", || async {
        let stuck = checker.stuck(&driver.history.pods());
        ensure!(stuck.is_empty(), "{stuck:#?}");
        Ok(())
    })
    .await?;
    ledgers_match_the_pods(sandbox, &driver).await?;
    driver.run_the_rest().await?;
    ledgers_match_the_pods(sandbox, &driver).await?;
    eventually("no marker is left", || async {
        let markers: Vec<_> =
            sandbox.markers().await?.into_iter().map(|marker| marker.metadata.name).collect();
        ensure!(markers.is_empty(), "{markers:?}");
        Ok(())
    })
    .await?;

    let replay = checker.replay(&driver.history.events()?);
    let (bound, shared, seconds) = (replay.bindings, replay.shared, started.elapsed().as_secs());
    println!("seed {seed}: {bound} bindings in {seconds} s, {shared} to a GPU in use; {:?}", driver.tally);
    println!(
        "of {} that could lend or borrow, these got no role: {:#?}",
        replay.to_lend, replay.without_role
    );
    assert_eq!(replay.breaches, Vec::<String>::new());
    assert!(shared * 10 > bound, "too few pods met for the run to mean anything");
    Ok(())
}

/// The product is unchanged. A webhook gives each ledger write the current resourceVersion, so the last
/// writer wins.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_checker_finds_a_breach_once_the_compare_and_swap_is_taken_out() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let overwrite = |request: &Value| {
        let current = &request["oldObject"]["metadata"]["resourceVersion"];
        Answer::Patch(json!([{"op": "add", "path": "/metadata/resourceVersion", "value": current}]))
    };
    let rule = json!({"apiGroups": ["tailgate.dev"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["gpuledgers"]});
    let _no_conflicts = sandbox.add_webhook("Mutating", "no-conflicts", rule, overwrite).await?;
    let mut driver = Driver::start(&sandbox, 1).await?;

    let checker = Checker::new(driver.limits(), 1);
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        driver.race().await;
        let replay = checker.replay(&driver.history.events()?);
        if let Some(breach) = replay.breaches.first() {
            println!("after {} bindings: {breach}", replay.bindings);
            drop(driver);
            sandbox.stop();
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "no breach in {} bindings", replay.bindings);
        driver.end_pods(0).await;
    }
}

async fn ledgers_match_the_pods(sandbox: &Sandbox, driver: &Driver<'_>) -> Result<()> {
    eventually("the ledgers list the bound pods, and no others", || async {
        let pods = driver.history.pods();
        let bound: BTreeSet<_> =
            pods.iter().filter_map(|pod| Some((pod.node.clone()?, pod.uid.clone()))).collect();
        let mut listed = BTreeSet::new();
        for ledger in sandbox.ledgers().list(&Default::default()).await? {
            let (node, spec) = (ledger.metadata.name.unwrap_or_default(), &ledger.data["spec"]);
            ensure!(!pods.is_empty() || spec["claims"].is_null(), "{node} keeps a place: {spec}");
            let uids =
                spec["tenants"].as_array().into_iter().flatten().filter_map(|entry| entry["uid"].as_str());
            listed.extend(uids.map(|uid| (node.clone(), uid.to_owned())));
        }
        ensure!(
            listed == bound,
            "they differ in {:?}",
            listed.symmetric_difference(&bound).collect::<Vec<_>>()
        );
        Ok(())
    })
    .await
}
