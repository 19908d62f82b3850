//! The runs. Each mix takes four in a row, with the same arrivals: its servers alone and without the library, then
//! beside the jobs that yield, then alone again, and then under MPS beside the same jobs.

use std::{collections::HashMap, path::Path, time::Duration};

use anyhow::Context;
use itertools::Itertools;
use tailgate_profiler::{
    experiment::{Member, Plan},
    workload::{Catalogue, Description, Workload},
};
use tailgate_yield::Role;

/// The rates keep a request in flight for about 15% and 50% of the time.
const MIXES: [&str; 12] = [
    "embed@75 training,yield",
    "embed@240,burst=3 replay,yield",
    "ranker@50,burst=3 mixer,yield",
    "ranker@160 training,yield",
    "vision@10 replay,yield",
    "vision@30 mixer,yield",
    "embed@75 ranker@50 training,yield replay,yield",
    "embed@75 gemm8k,yield",
    "eager@3 mixer,yield",
    "eager@11,burst=2 training,yield",
    "sentences@12 training,yield",
    "sentences@34 replay,yield",
];
/// The suffix of a class that runs as a client of MPS.
pub const MPS: &str = "-mps";
const MIX: Duration = Duration::from_secs(11);
/// Of the runs that show what the library costs a program alone.
const ALONE: Duration = Duration::from_secs(4);
const WARM_UP: Duration = Duration::from_secs(5);
/// Tuning by the clock, while everything else loads, would give each copy of a JAX program other kernels.
const NO_TUNING: &str = "XLA_FLAGS=--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false";

/// The mixes whose first tenant is one of `servers`. `mps` is the environment of a client.
pub fn plan(servers: &[&str], mps: &[String]) -> anyhow::Result<Plan> {
    let mut catalogue = catalogue(mps)?;
    let is_wanted = |mix: &&str| servers.iter().any(|server| mix.starts_with(server));
    let (mut runs, mut everyone) = (Vec::new(), Vec::new());
    for mix in MIXES.into_iter().filter(is_wanted) {
        let plain: Vec<Member> = mix.split(' ').map(|tenant| catalogue.member(tenant)).try_collect()?;
        let alone = plain.iter().filter(|member| !member.yields()).cloned().collect_vec();
        let under_mps: Option<Vec<_>> = plain.iter().map(|member| client(member, &mut catalogue)).collect();
        let yielding =
            plain.iter().map(|member| as_role(member, member.role.unwrap_or(Role::Server))).collect_vec();
        everyone.extend(plain);
        runs.extend(
            [alone.clone(), yielding, alone].into_iter().chain(under_mps).map(|members| (members, MIX)),
        );
    }
    // A job's baseline signals, as it does under MPS, since the library is what counts its launches.
    for member in everyone.iter().unique_by(|member| member.class()) {
        let pair = [member.clone(), as_role(member, Role::Server)];
        runs.extend(pair.map(|member| (vec![member], ALONE)));
    }
    let workers =
        runs.iter().flat_map(|(members, _)| members).unique_by(|member| (member.class(), member.role));
    let stage = |member: &Member| (member.rate.per_second().is_none(), member.yields());
    let stages: HashMap<_, _> = workers.cloned().into_group_map_by(stage);
    let warm_ups =
        stages.into_iter().sorted_by_key(|(stage, _)| *stage).map(|(_, members)| (members, WARM_UP));
    Ok(Plan::exactly(warm_ups.collect(), runs))
}

fn as_role(member: &Member, role: Role) -> Member {
    Member { role: Some(role), ..member.clone() }
}

/// `None` for a built-in workload, which runs in its worker.
fn client(member: &Member, catalogue: &mut Catalogue) -> Option<Member> {
    let definition = catalogue.member(&format!("{}{MPS}", member.class())).ok()?.definition;
    Some(Member { definition, role: member.yields().then_some(Role::Server), ..member.clone() })
}

fn catalogue(mps: &[String]) -> anyhow::Result<Catalogue> {
    let mut catalogue = Catalogue::default();
    for file in ["examples/workloads/workloads.yaml", "examples/workloads/stacks/workloads.yaml"] {
        for mut definition in Description::read(Path::new(file))? {
            let mut environment = mps.to_vec();
            match &mut definition.workload {
                // With one body, each run of a mix gets the same work.
                Workload::Server(server) => server.bodies.truncate(1),
                _ => environment.extend(
                    ["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50", "CUDA_MPS_CLIENT_PRIORITY=1"].map(Into::into),
                ),
            }
            for (suffix, environment) in [("", Vec::new()), (MPS, environment)] {
                let mut variant = definition.clone();
                variant.class = format!("{}{suffix}", variant.class).parse()?;
                let command = &mut variant.workload.program_mut().context("it has no command")?.command;
                command.splice(..0, ["env".into(), NO_TUNING.into()].into_iter().chain(environment));
                catalogue.define(variant)?;
            }
        }
    }
    Ok(catalogue)
}
