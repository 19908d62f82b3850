//! Creates and ends pods, edits a budget, takes rights away, and kills things.
//!
//! While replicas die, any one request may fail. The driver shrugs that off: the history tells what
//! really happened.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::{join_all, try_join_all};
use k8s_openapi::jiff::Timestamp;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, Kubelet, Replica, Sandbox, TestPod, eventually};
use tokio::time::sleep;

use super::checker::{LAG, Limit};
use super::history::History;
use super::waits::Waits;
use super::workload::{KINDS, Kind, RECKLESS_SCHEDULER, SECOND_SCHEDULER, lends, nodes};
use super::{Random, TAILGATE};
use crate::{CLUSTER_ROLE, revoke, set_rules};

const REPLICAS: usize = 3;
/// Most GPUs have a tenant, so most newcomers must be judged against one.
const RUNNING: usize = 50;
const MOST_WAITING: usize = 40;
/// The replica that was killed may have held the lease.
const TAKEOVER: Duration = Duration::from_secs(6);
/// A scheduler's watches back off while the API server is away.
const RECONNECTING: Duration = Duration::from_secs(30);
const STALLED: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub struct Tally {
    created: usize,
    raced: usize,
    preempted: usize,
    budget_edits: usize,
    replicas_killed: usize,
    api_server_restarts: usize,
    marker_failures: usize,
    rights_lost: usize,
    longest_needless_wait: Duration,
}

pub struct Driver<'a> {
    pub history: History,
    pub tally: Tally,
    sandbox: &'a Sandbox,
    nodes: Vec<GpuNode>,
    limits: Vec<Limit>,
    random: Random,
    replicas: Vec<Replica>,
    waits: Waits,
    _kubelet: Kubelet,
}

impl<'a> Driver<'a> {
    pub async fn start(sandbox: &'a Sandbox, seed: u64) -> Result<Self> {
        let values =
            json!({"failurePolicy": {"binding": "Fail"}, "preemption": true, "agent": {"yield": true}});
        let (history, ()) = tokio::try_join!(History::start(sandbox), sandbox.install(values))?;
        sandbox.kubectl(&["create", "priorityclass", "urgent", "--value=1000"]).await?;
        let kubelet = sandbox.kubelet();
        kubelet.set_termination(Duration::from_millis(100));
        let nodes = nodes();
        try_join_all(nodes.iter().map(|node| sandbox.add_node(node))).await?;
        let mut limits = Vec::new();
        for kind in &KINDS {
            if let Some(&max_df) = kind.max_dfs.first() {
                eventually("budgets can be made", || sandbox.budget(kind.app, budget(max_df))).await?;
                limits.push(Limit { app: kind.app, max_df, from: Timestamp::MIN, until: Timestamp::MAX });
            }
        }
        let replicas = try_join_all((0..REPLICAS).map(|_| sandbox.serve(TAILGATE))).await?;
        let (tally, random) = (Tally::default(), Random::seed_from_u64(seed));
        Ok(Self {
            history,
            tally,
            sandbox,
            nodes,
            limits,
            random,
            replicas,
            waits: Waits::new(),
            _kubelet: kubelet,
        })
    }

    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    /// Runs until there have been this many bindings, with the faults spread over them.
    pub async fn churn(&mut self, bindings: usize) -> Result<()> {
        let due = |done: usize, per_run: usize, most_apart: usize| {
            (done + 1) * most_apart.min(bindings / per_run + 1)
        };
        let mut progress = (0, Instant::now());
        while progress.0 < bindings {
            join_all(
                self.nodes.iter().filter(|node| lends(node)).map(|node| self.sandbox.report_lending(node)),
            )
            .await;
            self.waits.check(&self.nodes, &self.history.pods())?;
            let bound = self.history.bindings();
            if bound / 1000 > progress.0 / 1000 {
                println!("{:.0}: {bound} bindings", Timestamp::now());
            }
            if bound > progress.0 {
                progress = (bound, Instant::now());
            }
            ensure!(
                progress.1.elapsed() < STALLED,
                "stalled at {bound} bindings: {:#?}",
                self.history.pods()
            );
            if bound >= due(self.tally.replicas_killed, 4, 200) {
                self.kill_replica().await?;
            }
            if bound >= due(self.tally.api_server_restarts, 2, 2000) {
                self.restart_api_server().await?;
            }
            if bound >= due(self.tally.marker_failures, 3, 300) {
                self.fail_markers().await;
            }
            if bound >= due(self.tally.rights_lost, 4, 500) {
                self.lose_rights().await?;
            }
            if bound >= due(self.tally.budget_edits, 3, 300) {
                self.edit_budget().await?;
            }
            if self.history.pods().iter().filter(|pod| pod.node.is_none()).count() >= MOST_WAITING {
                self.end_pods(RUNNING * 2 / 3).await;
            } else if self.random.random_bool(0.3) {
                self.race().await;
            } else {
                self.burst().await;
            }
            self.end_pods(RUNNING).await;
            sleep(Duration::from_millis(50)).await;
        }
        self.tally.preempted = self.history.preempted();
        self.tally.longest_needless_wait = self.waits.longest;
        self.forget_races().await
    }

    /// Ends running pods until every waiting pod has had its turn.
    pub async fn run_the_rest(&mut self) -> Result<()> {
        let deadline = Instant::now() + STALLED;
        while !self.history.pods().is_empty() {
            ensure!(Instant::now() < deadline, "these never ran: {:#?}", self.history.pods());
            self.end_pods(0).await;
            sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    /// Pods that all prefer one node, under two schedulers.
    async fn burst(&mut self) {
        let node = self.any_node();
        let pods: Vec<_> = (0..self.random.random_range(4..=8))
            .map(|_| {
                let scheduler = if self.random.random() { SECOND_SCHEDULER } else { "default-scheduler" };
                let pod = self.any_pod(scheduler);
                // Tied to one node, an urgent pod has to preempt.
                match self.random.random_bool(0.08) {
                    true => pod.only_on(&self.any_node()).spec("priorityClassName", "urgent"),
                    false => pod.prefer(&[&node]),
                }
            })
            .collect();
        join_all(pods.iter().map(|pod| self.sandbox.create(pod))).await;
    }

    /// Binds several pods to one node in the same instant, and deletes those that were refused.
    pub async fn race(&mut self) {
        let node = self.any_node();
        let pods: Vec<_> = (0..4).map(|_| self.any_pod(RECKLESS_SCHEDULER)).collect();
        let created = join_all(pods.iter().map(|pod| self.sandbox.create(pod))).await;
        let names: Vec<_> = created.into_iter().filter_map(|pod| pod.ok()?.metadata.name).collect();
        let api = self.sandbox.pods("default");
        let bind = async |name: &String| {
            let binding = json!({"metadata": {"name": name}, "target": {"kind": "Node", "name": node}});
            if api
                .create_subresource::<_, Value>("binding", name, &Default::default(), &binding)
                .await
                .is_err()
            {
                api.delete(name, &Default::default()).await.ok();
            }
        };
        join_all(names.iter().map(bind)).await;
        self.tally.raced += names.len();
    }

    /// No scheduler will take a pod that a failed request has left over from a race.
    async fn forget_races(&self) -> Result<()> {
        let left_over = format!("spec.schedulerName={RECKLESS_SCHEDULER},spec.nodeName=");
        let delete = ["delete", "pods", "--field-selector", &left_over];
        eventually("they are deleted", || self.sandbox.kubectl(&delete)).await.map(drop)
    }

    /// Deletes or completes running pods, until `keep` are left.
    pub async fn end_pods(&mut self, keep: usize) {
        let mut running = self.history.pods();
        running.retain(|pod| pod.node.is_some() && !pod.terminating);
        running.shuffle(&mut self.random);
        let ends: Vec<_> =
            running.iter().skip(keep).map(|pod| (&pod.name, self.random.random_bool(0.3))).collect();
        let sandbox = self.sandbox;
        let end = async |(name, completes): (&String, bool)| {
            if completes {
                tokio::time::timeout(Duration::from_secs(1), sandbox.complete("default", name, 0)).await.ok();
            }
            sandbox.pods("default").delete(name, &Default::default()).await.ok();
        };
        join_all(ends.into_iter().map(end)).await;
    }

    async fn kill_replica(&mut self) -> Result<()> {
        // In the middle of a burst, so that it dies with reviews in flight.
        self.burst().await;
        self.replicas.swap_remove(self.random.random_range(0..REPLICAS));
        self.replicas.push(self.sandbox.start_replica(TAILGATE).await?);
        self.waits.excuse(TAKEOVER);
        self.tally.replicas_killed += 1;
        Ok(())
    }

    async fn restart_api_server(&mut self) -> Result<()> {
        self.burst().await;
        let down = Timestamp::now();
        self.sandbox.restart_api_server().await?;
        for limit in self.limits.iter_mut().filter(|limit| limit.until >= down) {
            limit.until = limit.until.max(Timestamp::now() + LAG);
        }
        // A replica that was starting just then may have given up, and a kubelet would restart it.
        for replica in self.replicas.iter_mut().filter(|replica| replica.exit_status().is_some()) {
            ensure!(!replica.log().contains("panicked"), "a replica crashed:\n{}", replica.log());
            *replica = self.sandbox.start_replica(TAILGATE).await?;
        }
        self.waits.excuse(RECONNECTING);
        self.tally.api_server_restarts += 1;
        Ok(())
    }

    /// Ends every marker as Failed.
    async fn fail_markers(&mut self) {
        self.burst().await;
        let names =
            self.sandbox.markers().await.unwrap_or_default().into_iter().filter_map(|pod| pod.metadata.name);
        let sandbox = self.sandbox;
        let fail = async |name: String| {
            tokio::time::timeout(Duration::from_secs(1), sandbox.complete("tailgate", &name, 1)).await.ok();
        };
        join_all(names.map(fail)).await;
        self.tally.marker_failures += 1;
    }

    /// Takes some rights away for the time of one burst.
    async fn lose_rights(&mut self) -> Result<()> {
        let losses: [(&str, &[&str]); 3] = [
            (CLUSTER_ROLE, &["pods/status", "pods/eviction", "events"]),
            ("role/tailgate", &["pods", "leases"]),
            (CLUSTER_ROLE, &["gpuledgers"]),
        ];
        let (role, resources) = losses[self.tally.rights_lost % losses.len()];
        let rules = eventually("rights are removed", || revoke(self.sandbox, role, resources)).await?;
        self.burst().await;
        sleep(Duration::from_secs(1)).await;
        eventually("they are restored", || set_rules(self.sandbox, role, &rules)).await?;
        self.waits.excuse(Duration::ZERO);
        self.tally.rights_lost += 1;
        Ok(())
    }

    async fn edit_budget(&mut self) -> Result<()> {
        self.tally.budget_edits += 1;
        for Kind { app, max_dfs, .. } in KINDS.iter().filter(|kind| kind.max_dfs.len() > 1) {
            let max_df = max_dfs[self.tally.budget_edits % max_dfs.len()];
            // A binding's time is rounded down to the second.
            let from = Timestamp::now() - Duration::from_secs(1);
            eventually("the budget is edited", || self.sandbox.budget(app, budget(max_df))).await?;
            for limit in self.limits.iter_mut().filter(|limit| limit.app == *app) {
                limit.until = limit.until.min(Timestamp::now() + LAG);
            }
            self.limits.push(Limit { app, max_df, from, until: Timestamp::MAX });
        }
        Ok(())
    }

    fn any_node(&mut self) -> String {
        self.nodes.choose(&mut self.random).expect("there are nodes").name.clone()
    }

    fn any_pod(&mut self, scheduler: &str) -> TestPod {
        let kind = KINDS.choose(&mut self.random).expect("there are kinds");
        self.tally.created += 1;
        kind.pod(&format!("{}-{}", kind.app, self.tally.created)).spec("schedulerName", scheduler)
    }
}

/// With no `maxWait` and no rollouts, none of the deliberate exceptions applies.
fn budget(max_df: u32) -> Value {
    json!({"maxDF": max_df, "maxWait": "Forever"})
}
