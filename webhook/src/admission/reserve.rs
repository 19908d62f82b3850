//! Gives a pod its place on a node: judge, write the ledger, and after a conflict judge again.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tailgate_api::{
    keys,
    ledger::{Entry, Exception},
    picker::Picker,
    pod::{Pod, Template},
};
use tailgate_cluster::{
    object::PodObject,
    stacks::{self, dra::ClaimObject},
};
use tailgate_verdict::{
    judge::{Breach, Judge},
    site::Site,
    words::Words,
};

use super::{
    Admission,
    devices::{self, uses_resource_claims},
    review::Answer,
};
use crate::{
    is_object_name,
    ledger::{Commit, LedgerEdit},
};

#[derive(Clone)]
pub enum Occasion {
    Binding {
        steered: bool,
    },
    /// The scheduler gives the pod's claim its GPUs. The binding follows.
    Allocation {
        steered: bool,
        claim: Arc<ClaimObject>,
    },
    /// The pod comes with a `nodeName`, so there will be no binding.
    Create,
    /// A bound pod changes from this.
    Edit(Arc<Pod>),
}

struct Refusal {
    message: String,
    /// The pod harms only itself, and would be too slow on this node even alone.
    too_slow: bool,
    /// The refusal rests on a bound that a thorough judge may lower.
    provisional: bool,
}

impl Admission {
    pub async fn reserve(&self, node: &str, pod: &Pod, occasion: Occasion, dry_run: bool) -> Answer {
        let server = &self.server;
        if server.watched.read().site(node).is_none()
            && is_object_name(node)
            && let Err(error) = server.fetch_node(node).await
        {
            return Answer::failed(format_args!("the node cannot be read ({error})"));
        }
        let is_steered = matches!(
            occasion,
            Occasion::Binding { steered: true } | Occasion::Allocation { steered: true, .. }
        );
        if is_steered && !self.is_unguarded(pod) && server.watched.read().awaits_gang(pod) {
            return Answer::refuse("held: it starts when there is room for its whole gang.");
        }
        let lock = server.ledger_locks.lock(node).await;
        loop {
            let Some(mut edit) = server.edit_ledger(node) else {
                drop(lock);
                return self.without_gpus(node, pod, &occasion).await;
            };
            if matches!(occasion, Occasion::Create) {
                let is_retried = |entry: &&Entry| {
                    entry.name == pod.name && entry.template.namespace == pod.template.namespace
                };
                self.unstored(node).iter().filter(is_retried).for_each(|entry| edit.remove(&entry.uid));
            }
            // A loan is written by a user who may write ledgers, and already gives the pod its place.
            if edit.site.resident(&pod.uid).is_some_and(|own| own.template.gpu_request.is_loan) {
                return Answer::allow();
            }
            let located = match self.locate(&edit, pod, &occasion).await {
                Ok(located) => located,
                Err(answer) => return answer,
            };
            let pod = located.as_ref().unwrap_or(pod);
            let exception = match self.judge(&edit, pod, &occasion).await {
                Ok(exception) => exception,
                Err(message) => return Answer::refuse(message),
            };
            let warning = exception
                .is_some()
                .then(|| format!("the pod is over budget on {node}, or takes a neighbour over"));
            if dry_run {
                return Answer::allow().warning(warning);
            }
            let taken = edit.site.claim_of(pod).cloned();
            edit.spec.claims.retain(|claim| Some(claim) != taken.as_ref());
            edit.spec.tenants.retain(|entry| entry.uid != pod.uid);
            let exception = exception.or(edit
                .site
                .exception(&pod.uid)
                .cloned()
                .filter(|_| matches!(occasion, Occasion::Edit(_))));
            let at_create = matches!(occasion, Occasion::Create);
            edit.spec.tenants.push(Entry { at_create, ..Entry::new(pod, exception, Timestamp::now()) });
            let (rules, is_edit) = (edit.rules.clone(), matches!(occasion, Occasion::Edit(_)));
            edit.note_history(&Judge::quick(&rules, &server.predictor), (!is_edit).then_some(pod));
            let has_agent = matches!(edit.site.node.picker, Picker::Agent { .. });
            let tells_agent = matches!(occasion, Occasion::Binding { .. }) && has_agent;
            match server.commit(edit).await {
                Ok(Commit::Done) if tells_agent => {
                    drop(lock);
                    return match self.name_gpus(pod).await {
                        Err(error) if !self.is_unguarded(pod) => {
                            Answer::failed(format_args!("the pod's GPU cannot be written on it ({error})"))
                        }
                        _ => Answer::allow().warning(warning),
                    };
                }
                Ok(Commit::Done) if let Occasion::Allocation { claim, .. } = &occasion => {
                    return Answer::allow().patched(devices::rewrite(claim, pod));
                }
                Ok(Commit::Done) => return Answer::allow().warning(warning),
                Ok(Commit::Conflict) => {}
                Err(_) if self.is_unguarded(pod) => return Answer::unjudged(),
                Err(error) => {
                    return Answer::failed(format_args!("the node's ledger cannot be written ({error})"));
                }
            }
        }
    }

    /// The pod with its GPUs, where they are told apart. One that comes with a `nodeName` cannot be told any.
    async fn locate(&self, edit: &LedgerEdit, pod: &Pod, occasion: &Occasion) -> Result<Option<Pod>, Answer> {
        // A bound pod keeps its GPUs and its role, also while the agent's report is stale.
        if edit.site.node.picker == Picker::Kubelet && !matches!(occasion, Occasion::Edit(_)) {
            return Ok(None);
        }
        let (site, pod) = (edit.site.clone(), pod.clone());
        Ok(match occasion {
            Occasion::Allocation { claim, .. } => {
                return devices::choose(&self.server, edit, pod, claim).await.map(Some);
            }
            Occasion::Edit(_) => site.resident(&pod.uid).map(|resident| Pod {
                template: Arc::new(pod.template.placed_as(&resident.template)),
                ..pod
            }),
            _ if site.node.stack().is_some() => Some(stacks::located(&site, &pod)),
            Occasion::Binding { .. } => {
                let located =
                    self.server.ask(edit.rules.clone(), move |judge| judge.locate(&site, &pod)).await;
                // A review may still come just after a pause, and then nothing is to be loaded into the pod.
                let is_guarding = self.server.watched.read().is_guarding();
                located.map(|pod| match is_guarding {
                    true => pod,
                    false => {
                        Pod { template: Arc::new(Template::clone(&pod.template).with_role(None)), ..pod }
                    }
                })
            }
            Occasion::Create => None,
        })
    }

    /// Writes the annotation that the node's agent reads. It is there before the pod has its node.
    async fn name_gpus(&self, pod: &Pod) -> kube::Result<()> {
        let annotations = json!({ keys::CHOSEN_GPUS: pod.template.gpus() });
        let patch = Patch::Merge(json!({ "metadata": { "uid": pod.uid, "annotations": annotations } }));
        let pods = Api::<PodObject>::namespaced(self.server.client.clone(), pod.namespace());
        pods.patch_metadata(&pod.name, &PatchParams::default(), &patch).await.map(drop)
    }

    pub(super) fn is_unguarded(&self, pod: &Pod) -> bool {
        self.server.watched.read().rules().policy(&pod.template).unguarded
    }

    /// Answers for a node that has no GPUs. It refuses, because the node may get them a moment later, and the pod would
    /// then be on it unchecked. But DRA may give a node devices that tailgate cannot read, and a refusal there would be
    /// for ever.
    async fn without_gpus(&self, node: &str, pod: &Pod, occasion: &Occasion) -> Answer {
        if matches!(occasion, Occasion::Edit(_) | Occasion::Allocation { .. }) || self.is_unguarded(pod) {
            return Answer::allow();
        }
        if !pod.template.devices().is_empty() && self.server.watched.awaits_slices(node) {
            return Answer::failed(format_args!("no ResourceSlice of {node} has been seen yet"));
        }
        if uses_resource_claims(pod) {
            return Answer::unjudged();
        }
        if matches!(occasion, Occasion::Binding { .. }) {
            let pods = Api::<PodObject>::namespaced(self.server.client.clone(), pod.namespace());
            match pods.get(&pod.name).await {
                Ok(object) if object.has_claim_for_limit() => return Answer::allow(),
                Ok(_) => {}
                Err(error) => return Answer::failed(format_args!("the pod cannot be read ({error})")),
            }
        }
        Answer::refuse(format!("rejected: {node} is not a node that offers GPUs."))
    }

    async fn judge(
        &self,
        edit: &LedgerEdit,
        pod: &Pod,
        occasion: &Occasion,
    ) -> Result<Option<Exception>, String> {
        let question = {
            let (site, pod, occasion) = (edit.site.clone(), pod.clone(), occasion.clone());
            move |judge: &Judge| decide(judge, &site, &pod, &occasion)
        };
        let refusal = match self.server.ask(edit.rules.clone(), question.clone()).await {
            Ok(exception) => return Ok(exception),
            Err(refusal) => refusal,
        };
        let rules = edit.rules.clone();
        if refusal.provisional {
            // The scheduler tries again, and by then the refined answer is in the cache.
            let (server, rules) = (self.server.clone(), rules.clone());
            if let Ok(permit) = self.refiner.clone().try_acquire_owned() {
                tokio::task::spawn_blocking(move || {
                    drop((question(&Judge::thorough(&rules, &server.predictor)), permit))
                });
            }
        }
        if refusal.too_slow {
            let (sites, pod) = (self.server.watched.read().sites().cloned().collect_vec(), pod.clone());
            if self
                .server
                .simulate(move |server| Judge::quick(&rules, &server.predictor).is_hopeless(&sites, &pod))
                .await
            {
                return Ok(Some(Exception::Hopeless));
            }
        }
        Err(refusal.message)
    }
}

fn decide(judge: &Judge, site: &Site, pod: &Pod, occasion: &Occasion) -> Result<Option<Exception>, Refusal> {
    let admitted = match occasion {
        Occasion::Binding { .. } | Occasion::Allocation { .. } => judge.admit(site, pod),
        Occasion::Create => judge.admit_pinned(site, pod),
        Occasion::Edit(old) => return decide_edit(judge, site, old, pod),
    };
    let verdict = match admitted {
        Ok(exception) => return Ok(exception),
        Err(verdict) => verdict,
    };
    let words = Words::new(judge, pod);
    let message = match occasion {
        Occasion::Binding { steered: false } | Occasion::Allocation { steered: false, .. } => {
            return Ok(Some(Exception::Unsteered));
        }
        Occasion::Create => words.pinned(site, &verdict),
        _ => format!("held: {}", words.refused(site, &verdict, "It goes to another node, or waits for one.")),
    };
    Err(Refusal {
        message,
        too_slow: verdict.opening.too_slow && verdict.opening.only_self,
        provisional: verdict.enforced().any(Breach::is_provisional),
    })
}

fn decide_edit(judge: &Judge, site: &Site, old: &Pod, new: &Pod) -> Result<Option<Exception>, Refusal> {
    let breaches = judge.edit(site, old, new);
    let Some(worst) = breaches.iter().filter(|b| b.enforced).max_by(|a, b| a.excess().total_cmp(&b.excess()))
    else {
        return Ok((!breaches.is_empty()).then_some(Exception::Recorded));
    };
    let threat = Words::new(judge, new).threat(worst);
    let message = format!(
        "rejected: {}: {threat} Recreate the pod with this change, and it is placed anew.",
        site.node.name
    );
    Err(Refusal { message, too_slow: false, provisional: worst.is_provisional() })
}
