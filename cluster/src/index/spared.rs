//! Which pods each marker spares, and which it has to. See [`Token`].

use std::collections::{BTreeSet, HashMap};

use tailgate_api::Name;
use tailgate_verdict::world::Attempt;

use super::Index;
use crate::object::{PodObject, Token};

#[derive(Default)]
pub(super) struct Spared {
    /// By UID.
    of_pods: HashMap<Name, Token>,
    /// By node.
    of_markers: HashMap<Name, BTreeSet<Token>>,
}

impl Spared {
    pub fn add_pod(&mut self, uid: &Name, pod: &PodObject) {
        self.of_pods.extend(pod.anti_affinity().iter().find_map(Token::of).map(|token| (uid.clone(), token)));
    }

    pub fn remove_pod(&mut self, uid: &str) {
        self.of_pods.remove(uid);
    }

    pub fn set_marker(&mut self, node: &str, marker: &PodObject) {
        let tokens = marker.metadata.labels().keys().filter_map(|label| Token::from_label(label));
        self.of_markers.insert(node.into(), tokens.collect());
    }

    pub fn remove_marker(&mut self, node: &str) {
        self.of_markers.remove(node);
    }
}

impl Index {
    /// The tokens that the node's marker spares now.
    pub fn spared(&self, node: &str) -> BTreeSet<Token> {
        self.spared.of_markers.get(node).cloned().unwrap_or_default()
    }

    /// The tokens that it has to spare if it has these keys: those of the pods that are bound there, or are being.
    pub fn to_spare(&self, node: &str, keys: &BTreeSet<Name>) -> BTreeSet<Token> {
        let residents = self.site(node).into_iter().flat_map(|site| &site.residents).map(|pod| &pod.uid);
        let has_failed =
            |uid: &Name| self.waiting.get(uid).is_some_and(|pod| pod.attempt == Some(Attempt::Failed));
        let is_matched =
            |uid: &Name| self.pod(uid).and_then(|pod| pod.key.as_ref()).is_some_and(|key| keys.contains(key));
        let matched = residents.filter(|uid| is_matched(uid) && !has_failed(uid));
        matched.filter_map(|uid| self.spared.of_pods.get(uid).copied()).collect()
    }
}
