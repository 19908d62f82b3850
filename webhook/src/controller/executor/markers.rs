//! Creates, relabels and deletes a node's marker.

use std::{collections::BTreeSet, time::Instant};

use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::{Map, Value, json};
use tailgate_api::{Name, keys};
use tailgate_cluster::{
    marker::{manifest, name},
    object::PodObject,
};
use tailgate_plan::Outcome;

use crate::{Server, controller::node::spared, status_of};

/// The index has the result before this returns, so the next step does not wait for the watch.
pub async fn set(server: &Server, node_name: &str, keys: &BTreeSet<Name>) -> kube::Result<Outcome> {
    let (current, site, rules, sparing) = {
        let index = server.watched.read();
        let sparing = spared::changes(&index, node_name, keys);
        (
            index.markers().get(node_name).cloned(),
            index.site(node_name).cloned(),
            index.rules().clone(),
            sparing,
        )
    };
    let pods = Api::<PodObject>::namespaced(server.direct.clone(), &server.namespace);
    let at_once = DeleteParams::default().grace_period(0);
    let label = |key: &Name| format!("{}{key}", keys::CLOSED);
    let written = match (&current, site.filter(|_| !keys.is_empty())) {
        (None, None) => return Ok(Outcome::Done),
        (Some(marker), None) => pods.delete(&marker.name, &at_once).await.map(|_| None),
        (Some(marker), Some(_)) => {
            let removed = marker.keys.difference(keys).map(|key| (label(key), Value::Null));
            let added = keys.iter().map(|key| (label(key), "".into()));
            let labels: Map<_, _> = removed.chain(added).chain(sparing).collect();
            let patch = Patch::Merge(json!({ "metadata": { "labels": labels } }));
            pods.patch(&marker.name, &PatchParams::default(), &patch).await.map(Some)
        }
        (None, Some(site)) => {
            let pod = manifest(
                &site.node,
                keys.iter().map(label).chain(sparing.keys().cloned()),
                &rules.settings().markers,
            );
            let request = kube::core::Request::new(pods.resource_url())
                .create(&PostParams::default(), pod.to_string().into_bytes())
                .map_err(kube::Error::BuildRequest)?;
            match server.direct.request::<PodObject>(request).await {
                Err(error) if status_of(&error) == Some(409) => {
                    let existing = pods.get(&name(&site.node)).await?;
                    // A marker that has ended holds nobody, but still has the name.
                    if existing.is_finished() {
                        pods.delete(&name(&site.node), &at_once).await?;
                        return Ok(Outcome::Failed(format!(
                            "the marker on {node_name} has ended, and is made anew"
                        )));
                    }
                    Ok(Some(existing))
                }
                created => Ok(Some(created?)),
            }
        }
    };
    let marker = match written {
        Err(error) if status_of(&error) == Some(404) => None,
        written => written?,
    };
    server.watched.write(|index| index.marker_written(node_name, marker.as_ref(), Instant::now()));
    Ok(Outcome::Done)
}
