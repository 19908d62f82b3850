//! CREATE and UPDATE, validating: sees the pod as it will be stored, and may refuse it.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use tailgate_api::{
    keys,
    pod::{Declared, DeclaredError, Pod},
};
use tailgate_cluster::object::PodObject;
use tailgate_verdict::{
    caution::cautions,
    judge::{Decision, Judge},
    words::Words,
};

use super::{
    Admission, Remark,
    mutate::UNJUDGED,
    reserve::Occasion,
    review::{Answer, Request},
};

/// How long a review waits for the search for an open node, when a refusal may hang on it.
const DEADLINE_TO_REFUSE: Duration = Duration::from_secs(3);

impl Admission {
    pub async fn validate(self: Arc<Self>, mut request: Request<PodObject>) -> Answer {
        request.resolve(&self.server.watched);
        let Some(object) = &request.object else { return Answer::allow() };
        // Names stay in caches and ledgers. The API server sends none that is nearly as long.
        let (meta, owner) = (&object.metadata, object.metadata.controller());
        let of_owner =
            owner.iter().flat_map(|owner| [&owner.api_version, &owner.kind, &owner.name, &owner.uid]);
        if of_owner
            .map(String::as_str)
            .chain([meta.namespace(), meta.name(), &meta.uid()])
            .any(|name| name.len() > 1024)
        {
            return Answer::refuse(
                "rejected: a name or a UID in the pod's metadata is over 1024 bytes long.",
            );
        }
        let rules = self.server.watched.read().rules().clone();
        if object.is_no_tenant(rules.settings()) {
            return Answer::allow();
        }
        let doubts = match request.creates_pod() {
            true => object.stack_doubts(&rules),
            false => Vec::new(),
        };
        let Some((pod, errors)) = object.gpu_pod() else {
            let old =
                request.old_object.as_ref().filter(|old| !old.has_claims()).and_then(PodObject::gpu_pod);
            return match old.filter(|(old, _)| !rules.policy(&old.template).unguarded) {
                Some(_) => Answer::refuse(
                    "rejected: the pod would keep its GPU, and no longer show that it has one.",
                ),
                None => Answer::allow().warning(doubts),
            };
        };
        if request.operation == "UPDATE" {
            let chosen = |pod: &PodObject| pod.metadata.annotations().get(keys::CHOSEN_GPUS).cloned();
            if request.old_object.as_ref().is_some_and(|old| chosen(old) != chosen(object)) && !pod.started {
                return Answer::refuse(format!("rejected: only tailgate sets {}.", keys::CHOSEN_GPUS));
            }
            let Some((old, old_errors)) = request.old_object.as_ref().and_then(PodObject::gpu_pod) else {
                return Answer::allow();
            };
            let errors = errors.into_iter().filter(|error| !old_errors.contains(error)).collect();
            return self.update(old, pod, errors, request.is_dry_run()).await;
        }
        // A mirror pod only reports what the kubelet already runs.
        if !request.creates_pod() || request.user_info.username.starts_with("system:node:") {
            return Answer::allow();
        }
        let answer = match self.read_declaration(&pod, errors) {
            Ok(warnings) => self.create(&request, object, &pod).await.warning(warnings),
            Err(refusal) => refusal,
        };
        let misplaced = Declared::misplaced(object.metadata.labels(), object.metadata.annotations());
        let answer = answer.warning(misplaced).warning(doubts);
        if let Some(controller) = owner.filter(|_| !request.is_dry_run()) {
            self.owners.note(&pod.template.namespace, controller, answer.refusal());
        }
        answer
    }

    /// The warnings about what the pod declares; or a refusal, if some of it cannot be read.
    fn read_declaration(&self, pod: &Pod, errors: Vec<DeclaredError>) -> Result<Vec<String>, Answer> {
        let index = self.server.watched.read();
        let unguarded = index.rules().policy(&pod.template).unguarded;
        // A class that cannot be read has a safe meaning, which is no class.
        if !unguarded && errors.iter().any(|error| error.key != keys::CLASS) {
            return Err(Answer::refuse(format!("rejected: {}.", errors.iter().join("; "))));
        }
        let nodes = index.sites().map(|site| &*site.node);
        let judge = Judge::quick(index.rules(), &self.server.predictor);
        let cautions = cautions(index.rules(), pod, nodes).into_iter().map(|caution| caution.to_string());
        Ok(errors
            .iter()
            .map(ToString::to_string)
            .chain(Words::new(&judge, pod).past_bounds())
            .chain(cautions)
            .collect())
    }

    async fn create(&self, request: &Request<PodObject>, object: &PodObject, pod: &Pod) -> Answer {
        let dry_run = request.is_dry_run();
        if let Some(node) = &pod.node {
            return self.create_pinned(node, pod, object.metadata.0.generate_name.as_deref(), dry_run).await;
        }
        let rules = self.server.watched.read().rules().clone();
        let policy = rules.policy(&pod.template);
        if policy.unguarded {
            return Answer::allow();
        }
        let may_refuse = rules.has_reject_budget() || policy.declared.gpu_memory.is_some();
        let deadline = if may_refuse { DEADLINE_TO_REFUSE } else { self.deadline() };
        let answer = match self.previews.get(&self.server, pod, request.memory, deadline).await {
            None => Answer::unjudged().warning([UNJUDGED.to_owned()]),
            Some(preview) => match preview.decision {
                Decision::Admitted => Answer::allow(),
                Decision::Held | Decision::Hopeless => {
                    Answer::allow().warning([preview.explanation.to_string()])
                }
                Decision::Rejected | Decision::TooBig => return Answer::refuse(&*preview.explanation),
            },
        };
        // The binding of a pod with claims is refused with or without a term.
        if object.steering_key().is_some() || object.has_claims() {
            return answer;
        }
        if let Some(refusal) = self.refuse_unsteered(pod).await {
            return Answer::refuse(refusal);
        }
        if !dry_run {
            self.remarks.insert(pod.uid.clone(), Remark::ValidatedUnsteered);
        }
        answer
    }

    /// The API server does not call a mutating webhook again that it skipped the first time. So a pod whose GPU
    /// request another webhook adds after ours has no steering term, and nothing could keep it off a closed node.
    async fn refuse_unsteered(&self, pod: &Pod) -> Option<String> {
        let pod = pod.clone();
        let search = move |server: &crate::Server| {
            let index = server.watched.read();
            let (rules, sites) = (index.rules().clone(), index.sites().cloned().collect_vec());
            drop(index);
            let judge = Judge::quick(&rules, &server.predictor);
            let (site, verdict) = sites
                .iter()
                .map(|site| (site, judge.assess(site, &pod)))
                .find(|(_, v)| v.opening.breached)?;
            let outlook = "The pod's GPU request was added after tailgate had seen it, so it cannot be steered to \
                           another node. Ask for the GPU in the pod's own template.";
            Some(format!("rejected: {}", Words::new(&judge, &pod).refused(site, &verdict, outlook)))
        };
        self.server.simulate(search).await
    }

    async fn update(&self, old: Pod, new: Pod, errors: Vec<DeclaredError>, dry_run: bool) -> Answer {
        let rules = self.server.watched.read().rules().clone();
        if errors.is_empty() && rules.judges_alike(&old.template, &new.template) {
            return Answer::allow();
        }
        let warnings = match self.read_declaration(&new, errors) {
            Ok(warnings) => warnings,
            Err(refusal) => return refusal,
        };
        let Some(node) = &new.node else {
            if !dry_run && self.remarks.get(&new.uid).is_none() {
                self.remarks.insert(new.uid.clone(), Remark::Edited);
            }
            return Answer::allow().warning(warnings);
        };
        self.reserve(node, &new, Occasion::Edit(Arc::new(old)), dry_run).await.warning(warnings)
    }
}
