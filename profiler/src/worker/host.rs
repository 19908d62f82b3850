//! Runs all the workers of an experiment in one container, beside a workload that is a container of its own.
//!
//! So the workload keeps its image's entrypoint, and the experiment takes two replicas however many probes it has.
//! Each line that a worker prints is passed on, behind the worker's number.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io::{self, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    path::Path,
};

use serde::{Deserialize, Serialize};
use tailgate_api::units::Rate;
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinHandle,
};

use super::{Line, Report, orders};
use crate::{
    capture::PROBE,
    experiment::{Link, Local, Member, Site, SiteError},
    workload::{Definition, Workload},
};

/// The host's startup probe asks for this port, and the kubelet starts the workload only once it is open.
pub(crate) const GATE_PORT: u16 = 61789;

/// The workers that should be running, by number. A pod sees only its latest order, so each order lists them all.
pub(crate) type Assignments = BTreeMap<u32, Assignment>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// `None` for the pod's own, which is in the workload file.
    pub workload: Option<Workload>,
    pub order: Option<String>,
}

struct Worker {
    orders: UnboundedSender<String>,
    ended: JoinHandle<()>,
    last: String,
}

/// Works until `folder` is gone.
pub async fn host(mut site: Local, folder: &Path) -> Result<(), SiteError> {
    let (mut input, (sender, mut lines)) = (orders::from_folder(folder), unbounded_channel());
    std::thread::spawn(move || input.try_for_each(|line| sender.send(line)));
    let own: Workload = serde_json::from_str(&lines.recv().await.ok_or("there is no workload file")?)?;
    let mut running = BTreeMap::<u32, Worker>::new();
    while let Some(line) = lines.recv().await {
        let wanted: Assignments = serde_json::from_str(&line)?;
        // Old workers end before new ones start, or the new ones' memory would be measured wrong.
        for (_, worker) in running.extract_if(.., |number, _| !wanted.contains_key(number)) {
            drop(worker.orders);
            worker.ended.await?;
        }
        for (number, Assignment { workload, order }) in wanted {
            let worker = match running.entry(number) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let (is_own, workload) = (workload.is_none(), workload.unwrap_or_else(|| own.clone()));
                    let definition =
                        Definition { class: PROBE.parse()?, workload, image: None, template: None };
                    let Link { orders, lines, ended, .. } =
                        site.launch(&Member::new(definition, Rate::MAX)).await?;
                    tokio::spawn(pass_on(number, lines, is_own));
                    place.insert(Worker { orders, ended, last: String::new() })
                }
            };
            if let Some(order) = order.filter(|order| *order != worker.last) {
                worker.last.clone_from(&order);
                // A worker that has gone is noticed by whoever waits for its answer.
                let _ = worker.orders.send(order);
            }
        }
    }
    Ok(())
}

/// A number with nothing behind it says that the worker is gone.
async fn pass_on(number: u32, mut lines: UnboundedReceiver<String>, is_own: bool) -> io::Result<()> {
    let mut _gate = None;
    while let Some(line) = lines.recv().await {
        // The worker has seen the GPU without the workload, and can tell how much memory that adds.
        if is_own && matches!(serde_json::from_str(&line), Ok(Line { report: Report::Hello(_), .. })) {
            let any: [SocketAddr; 2] =
                [(Ipv6Addr::UNSPECIFIED, GATE_PORT).into(), (Ipv4Addr::UNSPECIFIED, GATE_PORT).into()];
            _gate = Some(TcpListener::bind(&any[..])?);
        }
        writeln!(io::stdout(), "{number} {line}")?;
    }
    writeln!(io::stdout(), "{number}")
}
