//! The runs of an experiment under MPS. Clients do not take turns there, so a probe would see nothing.
//!
//! Antagonists replace the probes. Each is a built-in workload that fills its client's part of the GPU with one kind
//! of work. They run alone, on all replicas but one, and on all; then each class runs on the replica that is left.

use std::{collections::VecDeque, time::Duration};

use itertools::Itertools;
use tailgate_api::units::{Rate, SharingMode};

use super::{
    Member, Plan, PlanError,
    plan::{Purpose, Step},
};
use crate::{
    capture::{Antagonist, Kind},
    workload::{Builtin, Precision, Workload},
};

/// Long enough for the GPU's power control to settle.
const LENGTH: Duration = Duration::from_secs(3);

impl Antagonist {
    /// Of the built-in workloads, these slowed their neighbours most: by memory traffic, and by drawing power.
    fn builtin(self) -> Builtin {
        match self {
            Self::Memory => Builtin::Fft { size: 8192, precision: Precision::F32 },
            Self::Arithmetic => Builtin::Gemm { size: 8192, precision: Precision::F16 },
        }
    }
}

impl Plan {
    /// The same experiment on a GPU that is shared in this way.
    pub fn under(self, sharing: SharingMode) -> Result<Self, PlanError> {
        let Some(replicas) = sharing.mps_replicas().map(|replicas| replicas as usize) else {
            return Ok(self);
        };
        self.refuse_yielding("under MPS, where a job does not yield")?;
        let member = |one: Antagonist| Member::own(one.class(), Workload::Builtin(one.builtin()), Rate::MAX);
        let antagonists: Vec<_> = Antagonist::ALL.into_iter().map(member).try_collect()?;
        let length = LENGTH.min(self.timing.longest);
        let mut steps = VecDeque::new();
        for (one, count) in
            antagonists.iter().cartesian_product([1, replicas - 1, replicas].into_iter().dedup())
        {
            steps.push_back(Step::new(Kind::Probe, vec![one.clone(); count], length));
        }
        for step in self.steps.into_iter().filter(|step| step.purpose != Purpose::Check) {
            match (step.kind, &step.members[..]) {
                (Kind::Turns, [workload, _]) if workload.rate == Rate::MAX => {
                    let beside =
                        |one: &Member| [vec![workload.clone()], vec![one.clone(); replicas - 1]].concat();
                    steps.extend(antagonists.iter().map(|one| Step { members: beside(one), ..step.clone() }));
                }
                (Kind::Probe | Kind::Turns, _) => {}
                (Kind::Solo | Kind::Mix, _) => steps.push_back(step),
            }
        }
        Ok(Self { steps, sharing, ..self })
    }

    pub fn sharing(&self) -> SharingMode {
        self.sharing
    }

    /// The most tenants of any run.
    pub fn width(&self) -> usize {
        self.steps.iter().map(|step| step.members.len()).max().unwrap_or(0)
    }
}
