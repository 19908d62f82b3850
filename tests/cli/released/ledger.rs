//! Release 0.2.0 runs beside this version during an upgrade, and takes a ledger that it cannot read for empty. It
//! would then admit any pod, so it must be able to read every ledger that this version writes.

use std::sync::Arc;

use anyhow::{Context, Result};
use tailgate_api::{
    ledger::{Claim, Entry, Exception, LedgerSpec},
    pod::{Container, Declared, Engines, GpuRequest, Holder, Owner, Template, TemplateSpec},
    profile::CommandDigest,
};

/// The types of 0.2.0, as far as they can refuse a ledger. Never change them.
#[expect(dead_code, reason = "the fields are only parsed")]
mod release {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::Value;

    #[derive(Deserialize)]
    pub struct Ledger {
        tenants: Vec<Entry>,
        claims: Vec<Claim>,
    }

    #[derive(Deserialize)]
    struct Claim {
        pod: Entry,
        takers: Vec<String>,
        victims: Vec<String>,
    }

    #[derive(Deserialize)]
    struct Entry {
        uid: String,
        name: String,
        written: String,
        inputs: Inputs,
        exception: Option<Exception>,
    }

    #[derive(Deserialize)]
    enum Exception {
        Rollout,
        Waited,
        Hopeless,
        Unsteered,
        Recorded,
        Unchecked,
    }

    #[derive(Deserialize)]
    struct Inputs {
        labels: BTreeMap<String, String>,
        declared: Declared,
        containers: Vec<Container>,
        slots: Vec<(String, u32)>,
        booking: Option<Booking>,
        commands: Option<Vec<(String, String)>>,
        gpus: Option<String>,
        devices: Option<Vec<String>>,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Declared {
        class: Option<String>,
        rate: Option<Value>,
        burst: Option<f64>,
        gpu_memory: Option<String>,
        contexts: Option<u32>,
    }

    #[derive(Deserialize)]
    struct Container {
        name: String,
        image: String,
        resource: String,
        replicas: u32,
    }

    #[derive(Deserialize)]
    struct Booking {
        holder: Option<Holder>,
    }

    #[derive(Deserialize)]
    enum Holder {
        Reservation,
        Claim(String),
    }
}

/// It has every field set. No literal here ends in `..`, so a new field has to be added before the test compiles.
fn fullest_template(holder: Holder) -> Result<Template> {
    let spec = TemplateSpec {
        namespace: "agents".into(),
        labels: [("app".into(), "chat".into())].into(),
        declared: Declared {
            class: Some("chat".parse()?),
            rate: Some("max".parse()?),
            burst: Some("2".parse()?),
            gpu_memory: Some("90%".parse()?),
            contexts: Some("2".parse()?),
        },
        containers: vec![Container {
            name: "main".into(),
            image: "chat:1".into(),
            resource: "nvidia.com/gpu".into(),
            replicas: 1,
        }],
        slots: vec![("nvidia.com/gpu".into(), 1)],
        reuses_device: true,
        priority: 10,
        owner: Some(Owner { kind: "Deployment".into(), name: "chat".into(), revision: Some("5d4f".into()) }),
        engines: Some(Engines {
            share: 9000,
            sources: vec!["vLLM's default".into()],
            insists: true,
            other_containers: 1,
            overruled: true,
        }),
        gpu_request: GpuRequest {
            needs: Some("nvidia.com/gpu".into()),
            memory: Some("20Gi".parse()?),
            memory_of_each: vec!["20Gi".parse()?, "1Gi".parse()?],
            cores: Some(50),
            shares: Some(2),
            holder: Some(holder),
            only: vec!["GPU-1".into()],
            never: vec!["GPU-2".into()],
            only_products: vec!["H200".into()],
            never_products: vec!["T4".into()],
            is_fixed: true,
            sharing: Some("MPS".into()),
            is_loan: true,
            lowers_mps_cap: true,
        },
        commands: vec![("main".into(), CommandDigest::of(["serve"]))],
    };
    Ok(Template::from(spec).on("0,1".parse().ok()).given(&["GPU-1".into()]))
}

#[test]
fn the_release_can_read_every_ledger_that_this_version_writes() -> Result<()> {
    use Exception::*;
    let mut tenants = vec![Entry::for_lost_entries()];
    for holder in [Holder::Reservation, Holder::Claim("agents/gpu".into())] {
        for exception in [Rollout, Waited, Hopeless, Unsteered, Recorded, Unchecked] {
            // A new variant fails to compile here, and then belongs in the lists above.
            let (Holder::Reservation | Holder::Claim(_)) = holder;
            let (Rollout | Waited | Hopeless | Unsteered | Recorded | Unchecked) = exception;
            tenants.push(Entry {
                uid: "1".into(),
                name: "chat-0".into(),
                template: Arc::new(fullest_template(holder.clone())?),
                written: "2026-01-01T00:00:00Z".parse()?,
                at_create: true,
                arrival: Some(tailgate_api::ledger::Arrival { turn: 1, level: 2 }),
                described: true,
                exception: Some(exception),
            });
        }
    }
    let claim = Claim { pod: tenants[1].clone(), takers: vec!["2".into()], victims: vec!["3".into()] };
    let written = serde_json::to_value(LedgerSpec { tenants, claims: vec![claim], ..LedgerSpec::default() })?;
    serde_json::from_value::<release::Ledger>(written).map(drop).context("0.2.0 would take it for empty")
}
