//! Writes a pod's verdict on it, and announces a change.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tailgate_api::{keys, pod::Pod};
use tailgate_cluster::{
    index::{Notes, Tracked},
    object::PodObject,
};
use tailgate_verdict::words::Ruling;

use crate::{
    Server,
    events::{Reason, reference},
    steering::unless_overtaken,
};

/// Annotations are for people, so they leave the API server's time to the loops that pods wait for.
const WRITERS: usize = 3;

/// The value of each of [`keys::WRITTEN`].
type Values<'a> = [Option<&'a str>; keys::WRITTEN.len()];

pub struct Note {
    pub about: Tracked,
    pub ruling: Ruling,
    pub df: Option<String>,
    pub speed: Option<String>,
    pub explanation: String,
    pub event: Option<Reason>,
}

impl Note {
    /// The pod's annotations do not have this yet.
    pub fn is_unwritten(&self) -> bool {
        self.about.notes != self.digest()
    }

    pub fn digest(&self) -> Notes {
        Notes::of(&self.values())
    }

    fn values(&self) -> Values<'_> {
        [Some(self.ruling.as_str()), self.df.as_deref(), Some(&self.explanation), self.speed.as_deref()]
    }
}

pub fn is_marked(tracked: &Tracked, ruling: Ruling) -> bool {
    tracked.verdict == Notes::of(&[Some(ruling.as_str())])
}

/// Returns the notes that could not be written.
pub async fn write(server: &Server, notes: Vec<Note>) -> Vec<Note> {
    let written = stream::iter(notes).map(|note| write_one(server, note)).buffer_unordered(WRITERS);
    written.collect::<Vec<_>>().await.into_iter().flatten().collect()
}

async fn write_one(server: &Server, note: Note) -> Option<Note> {
    let pod = &note.about.pod;
    if note.is_unwritten() {
        let written = annotate(server, pod, note.values());
        if server.attempt("pod", (pod.namespace(), &pod.name), written).await.is_none() {
            return Some(note);
        }
    }
    if let Some(reason) = note.event {
        server.announce(reference(pod), reason, &note.explanation).await;
    }
    None
}

pub async fn annotate(server: &Server, pod: &Pod, values: Values<'_>) -> kube::Result<()> {
    let annotations: BTreeMap<_, _> = keys::WRITTEN.into_iter().zip(values).collect();
    let patch = Patch::Merge(json!({ "metadata": { "uid": pod.uid, "annotations": annotations } }));
    let pods = Api::<PodObject>::namespaced(server.client.clone(), pod.namespace());
    unless_overtaken(pods.patch_metadata(&pod.name, &PatchParams::default(), &patch).await)
}
