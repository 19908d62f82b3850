//! Bindings, validating. Markers can be out of date, so each binding is checked against the node's ledger.

use std::sync::Arc;

use kube::Api;
use serde::Deserialize;
use tailgate_api::pod::Pod;
use tailgate_cluster::{
    object::{Meta, PodObject},
    stacks::dra::ClaimObject,
};

use super::{
    Admission, Remark,
    devices::uses_resource_claims,
    reserve::Occasion,
    review::{Answer, Request},
};
use crate::is_object_name;

/// A binding names its pod and its node, and tells nothing else of either.
#[derive(Deserialize)]
pub struct Binding {
    metadata: Meta,
    target: Target,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

struct Found {
    pod: Arc<Pod>,
    /// Tailgate can keep the pod off a node.
    steered: bool,
    claims: Vec<ClaimObject>,
}

impl Admission {
    pub async fn bind(self: Arc<Self>, request: Request<Binding>) -> Answer {
        let Some(Binding { metadata, target }) = &request.object else { return Answer::allow() };
        let name = if request.name.is_empty() { metadata.name() } else { &request.name };
        match self.find(&request.namespace, name, metadata.0.uid.as_deref(), &target.name).await {
            Ok(Some(Found { pod, steered, claims })) => {
                let dry_run = request.is_dry_run();
                let answer = self.reserve(&target.name, &pod, Occasion::Binding { steered }, dry_run).await;
                for claim in claims.iter().filter(|_| answer.refusal().is_some() && !dry_run) {
                    self.server.free_resource_claim(claim, Some(&pod.uid)).await;
                }
                answer
            }
            Ok(None) => Answer::allow(),
            Err(answer) => answer,
        }
    }

    /// The pod, if it asks for a GPU.
    async fn find(
        &self,
        namespace: &str,
        name: &str,
        uid: Option<&str>,
        node: &str,
    ) -> Result<Option<Found>, Answer> {
        let remark = uid.and_then(|uid| self.remarks.get(uid));
        let to_other_node = {
            let index = self.server.watched.read();
            if uid.is_some_and(|uid| index.is_other_waiting(uid)) {
                return Ok(None);
            }
            // A stack gives the pod its GPU a moment before the binding, so the watch may not have shown that.
            let is_stock = index.site(node).is_some_and(|site| site.node.stack().is_none());
            let known = uid.and_then(|uid| index.pod(uid)).filter(|known| {
                known.pod.node.is_none() && remark.is_none() && is_stock && !uses_resource_claims(&known.pod)
            });
            if let Some(known) =
                known.filter(|known| known.pod.namespace() == namespace && *known.pod.name == *name)
            {
                return Ok(Some(Found {
                    pod: known.pod.clone(),
                    steered: known.key.is_some(),
                    claims: Vec::new(),
                }));
            }
            index.is_other_node(node)
        };
        if !(is_object_name(namespace) && is_object_name(name)) {
            return Err(Answer::refuse("the binding names no pod"));
        }
        let mut object =
            match Api::<PodObject>::namespaced(self.server.client.clone(), namespace).get_opt(name).await {
                Ok(Some(object)) if uid.is_none_or(|uid| *object.metadata.uid() == *uid) => object,
                // If it were allowed, it could bind a pod of that name that is created in the meantime.
                Ok(_) => return Err(Answer::refuse(format!("the pod {namespace}/{name} does not exist"))),
                // A failed read must not keep a pod off a node that has no GPUs.
                Err(_) if to_other_node => return Ok(None),
                Err(error) => return Err(Answer::failed(format_args!("the pod cannot be read ({error})"))),
            };
        // The API server refuses to bind a pod twice, in its own words.
        if object.node().is_some() || object.is_no_tenant(self.server.watched.read().rules().settings()) {
            return Ok(None);
        }
        let claims = match self.server.read_resource_claims(&object).await {
            Ok(claims) => claims,
            Err(_) if to_other_node => return Ok(None),
            Err(error) => {
                return Err(Answer::failed(format_args!("the pod's claims cannot be read ({error})")));
            }
        };
        // Only a pod that has its node is believed about its GPUs.
        object.spec.node_name = Some(node.into());
        self.server.watched.resolve(&mut object, &claims);
        let Some((pod, _)) = object.gpu_pod() else { return Ok(None) };
        let steered = object.steering_key().is_some()
            || uses_resource_claims(&pod)
            || self.remarks.get(&pod.uid) == Some(Remark::ValidatedUnsteered);
        Ok(Some(Found { pod: Arc::new(Pod { node: None, ..pod }), steered, claims }))
    }
}
