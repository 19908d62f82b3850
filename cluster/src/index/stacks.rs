//! What the index keeps for stacks: DRA's objects, and the pods whose meaning changes with them.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use tailgate_api::Name;

use super::Index;
use crate::{
    object::{NodeObject, PodObject},
    stacks::{
        Stacks,
        dra::{ClaimObject, ClassObject, Dra, SliceObject, TaintRule, TemplateObject, key},
    },
};

/// The pods that have claims.
#[derive(Default)]
pub(super) struct Claimants {
    /// By UID.
    pods: HashMap<Name, PodObject>,
    /// The key of each claim and template, with the UID of each pod that names it.
    named: BTreeSet<(Name, Name)>,
    /// The nodes that have got GPUs by a slice, and were known to have none.
    unread_nodes: HashSet<Name>,
}

impl Claimants {
    pub fn remove(&mut self, uid: &str) -> Option<PodObject> {
        let pod = self.pods.remove(uid)?;
        for link in links(&pod) {
            self.named.remove(&link);
        }
        Some(pod)
    }
}

fn links(pod: &PodObject) -> impl Iterator<Item = (Name, Name)> {
    let names = pod.claim_names().chain(pod.claims().filter_map(|entry| entry.template));
    names.map(|name| (key(pod.metadata.namespace(), name), pod.metadata.uid()))
}

impl Index {
    pub fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    /// Lets a cluster that is read once add its DRA objects, which it must do before its nodes and pods.
    pub(crate) fn dra_mut(&mut self) -> &mut Dra {
        &mut self.stacks.dra
    }

    /// Gives the pod what its request depends on: HAMi's settings, and its ResourceClaims. `fresh` ones are newer than
    /// those that are known here.
    pub(crate) fn complete(&self, object: &mut PodObject, fresh: &[ClaimObject]) {
        object.hami = self.rules.settings().hami;
        self.stacks.dra.resolve(object, fresh);
    }

    /// Completes the pod, and notices its stack.
    pub(crate) fn look_up(&mut self, object: &mut PodObject) {
        self.complete(object, &[]);
        self.notice_stack(object);
    }

    /// The pod with this UID, if it has claims.
    pub fn claimant(&self, uid: &str) -> Option<&PodObject> {
        self.claimants.pods.get(uid)
    }

    pub(crate) fn notice_stack(&mut self, object: &PodObject) {
        if self.stacks.notice(object) {
            (0..self.records.len()).for_each(|id| self.describe(id));
        }
    }

    /// Returns whether the pod has claims.
    pub(super) fn apply_claimant(&mut self, object: &PodObject) -> bool {
        let is_claimant = self.stacks.dra.concerns(object);
        if is_claimant {
            self.claimants.remove(&object.metadata.uid());
            self.claimants.named.extend(links(object));
            self.resolve(object.clone());
        }
        is_claimant
    }

    fn resolve(&mut self, mut object: PodObject) {
        let uid = object.metadata.uid();
        self.stacks.dra.resolve(&mut object, &[]);
        self.track(&object);
        self.count_as_other(&object, !self.pods.contains_key(&uid));
        self.claimants.pods.insert(uid, object);
    }

    fn resolve_again(&mut self, uids: Vec<Name>) {
        for uid in uids {
            if let Some(object) = self.claimants.pods.remove(&uid) {
                self.resolve(object);
            }
        }
    }

    fn resolve_users(&mut self, key: &Name) {
        let links = self.claimants.named.range((key.clone(), Name::from(""))..);
        self.resolve_again(links.take_while(|(named, _)| named == key).map(|(_, uid)| uid.clone()).collect());
    }

    pub(crate) fn apply_claim(&mut self, key: &Name, claim: ClaimObject) -> bool {
        self.stacks.dra.add_claim(claim);
        self.resolve_users(key);
        true
    }

    pub(crate) fn remove_claim(&mut self, key: &Name) {
        self.stacks.dra.remove_claim(key);
        self.resolve_users(key);
    }

    pub(crate) fn apply_template(&mut self, key: &Name, template: TemplateObject) -> bool {
        self.stacks.dra.add_template(template);
        self.resolve_users(key);
        true
    }

    pub(crate) fn remove_template(&mut self, key: &Name) {
        self.stacks.dra.remove_template(key);
    }

    pub(crate) fn apply_class(&mut self, _: &Name, class: ClassObject) -> bool {
        self.stacks.dra.add_class(class);
        self.follow_classes();
        true
    }

    pub(crate) fn remove_class(&mut self, name: &Name) {
        self.stacks.dra.remove_class(name);
        self.follow_classes();
    }

    pub(crate) fn apply_taint_rule<const VERSION: usize>(
        &mut self,
        name: &Name,
        rule: TaintRule<VERSION>,
    ) -> bool {
        self.stacks.dra.set_taint_rule(name, Some(rule.spec));
        self.list_all_anew();
        true
    }

    pub(crate) fn remove_taint_rule(&mut self, name: &Name) {
        self.stacks.dra.set_taint_rule(name, None);
        self.list_all_anew();
    }

    fn list_all_anew(&mut self) {
        self.stacks.dra.nodes().cloned().collect_vec().iter().for_each(|node| self.list_anew(node));
    }

    fn follow_classes(&mut self) {
        self.list_all_anew();
        self.resolve_again(self.claimants.pods.keys().cloned().collect());
    }

    pub(crate) fn apply_slice(&mut self, _: &Name, slice: SliceObject) -> bool {
        let Some(node) = self.stacks.dra.add_slice(slice) else { return false };
        self.list_anew(&node);
        self.claimants.unread_nodes.extend(self.other_nodes.get(&node).cloned());
        // A waiting pod may name a GPU by its UUID.
        let is_fixed = |uid: &&Name| self.pods[*uid].pod.template.gpu_request.is_fixed;
        self.resolve_again(self.waiting.keys().filter(is_fixed).cloned().collect());
        true
    }

    pub(crate) fn remove_slice(&mut self, name: &Name) {
        self.stacks.dra.remove_slice(name).inspect(|node| self.list_anew(node));
    }

    pub(crate) fn unread_nodes(&self) -> Vec<Name> {
        self.claimants.unread_nodes.iter().cloned().collect()
    }

    /// The watch of nodes may have come first, and then its version is the newer one.
    pub(crate) fn apply_unread_node(&mut self, name: &str, object: Option<&NodeObject>) {
        self.claimants.unread_nodes.remove(name);
        object.filter(|_| self.is_other_node(name)).inspect(|object| self.apply_node(object));
    }
}
