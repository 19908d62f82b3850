//! The experiment's side of [`worker::host`](crate::worker::host): one annotation and one log for all the workers.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::CopyOptions;
use crate::{
    experiment::{Conditions, Link, Member, Site, SiteError},
    jobs::worker_job::WorkerJob,
    worker::{Assignment, Assignments, Tail},
};

pub struct Sidecar {
    conditions: Conditions,
    launched: u32,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    wanted: Assignments,
    orders: UnboundedSender<String>,
    /// Where each worker's lines go.
    readers: BTreeMap<u32, UnboundedSender<String>>,
}

impl Shared {
    fn set(&mut self, number: u32, assignment: Option<Assignment>) {
        self.wanted.remove(&number);
        self.wanted.extend(assignment.map(|assignment| (number, assignment)));
        // Once the relay has ended, so has the experiment.
        let _ = self.orders.send(json!(self.wanted).to_string());
    }
}

impl Sidecar {
    /// The site works only while the future is polled. The future ends when the pod does, and returns why.
    pub fn new<'a>(
        job: &'a WorkerJob,
        options: &CopyOptions,
    ) -> (Self, impl Future<Output = String> + use<'a>) {
        let ((orders, mut to_send), (received, mut lines)) =
            (unbounded_channel(), unbounded_channel::<String>());
        let shared =
            Arc::new(Mutex::new(Shared { wanted: Assignments::new(), orders, readers: BTreeMap::new() }));
        let (lead, dcgm_exporter) = (options.lead, options.dcgm_exporter.clone());
        let conditions =
            Conditions { slots: usize::MAX, slots_elsewhere: 0, lead, refuse_busy: true, dcgm_exporter };
        let site = Self { conditions, launched: 0, shared: shared.clone() };
        let relay = async move {
            let mut others = Tail::default();
            let distribute = async {
                while let Some(line) = lines.recv().await {
                    let (number, text) = line.split_once(' ').map_or((&*line, None), |(a, b)| (a, Some(b)));
                    let readers = &mut shared.lock().readers;
                    match (number.parse(), text) {
                        (Ok(number), Some(text)) => drop(readers.get(&number).map(|to| to.send(text.into()))),
                        (Ok(number), None) => drop(readers.remove(&number)),
                        (Err(_), _) => others.push(&line),
                    }
                }
            };
            let why = tokio::select! {
                why = job.follow(&received) => why,
                _ = futures::future::join(job.forward(&mut to_send), distribute) => String::new(),
            };
            format!("{why}{others}")
        };
        (site, relay)
    }
}

impl Site for Sidecar {
    fn conditions(&self) -> Conditions {
        self.conditions.clone()
    }

    async fn launch(&mut self, Member { definition, .. }: &Member) -> Result<Link, SiteError> {
        self.launched += 1;
        let (number, shared) = (self.launched, self.shared.clone());
        let ((orders, mut to_send), (received, lines)) = (unbounded_channel(), unbounded_channel());
        shared.lock().readers.insert(number, received);
        // The user's workload may hold keys, so it goes in the Secret and not in the annotation.
        let workload = definition.workload.is_tailgates().then(|| definition.workload.clone());
        shared.lock().set(number, Some(Assignment { workload: workload.clone(), order: None }));
        let ended = tokio::spawn(async move {
            while let Some(order) = to_send.recv().await {
                shared
                    .lock()
                    .set(number, Some(Assignment { workload: workload.clone(), order: Some(order) }));
            }
            shared.lock().set(number, None);
        });
        Ok(Link { orders, lines, run: None, ended })
    }
}
