//! What a pod's owner is warned of, apart from any verdict.

use std::fmt;

use itertools::Itertools;
use tailgate_api::{keys, settings::Aspect, units::rounded};

use crate::{
    caution::Caution,
    excess::Excess,
    rules::PastBound,
    stale::{Difference, Staleness},
};

impl fmt::Display for Caution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownClass { class, nearest } => {
                write!(f, "class \"{class}\" has no profile, so the pod counts as always busy")?;
                nearest.iter().try_for_each(|nearest| write!(f, "; did you mean \"{nearest}\"?"))
            }
            Self::SeveralReplicas { container, replicas } => write!(
                f,
                "container {container} asks for {replicas} replicas of a shared GPU: that takes {replicas} \
                 slots and may load several GPUs, but buys no larger share of the time"
            ),
            Self::BudgetedAtMaxRate => write!(
                f,
                "the pod has a budget and the rate max; back-to-back timing hides stalls, because no request \
                 arrives during one, so set {} to its peak requests a second",
                keys::RATE
            ),
            Self::NotYielding(why) => write!(f, "the pod will not yield, because {why}"),
            Self::Stale(staleness) => write!(f, "{staleness}; profile it again if its work has changed"),
            Self::MemoryUnlikeEngines { declared, engines, gpu } => {
                let sources = engines.sources.join(", and ");
                write!(
                    f,
                    "its {} of {declared} counts, but disagrees with what it takes: {sources}",
                    keys::GPU_MEMORY
                )?;
                gpu.map_or(Ok(()), |total| write!(f, ", which is {} of {total}", engines.need().of(total)))
            }
        }
    }
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Processes { seen, declared } => write!(
                f,
                "{} processes of one container use the GPU, not {declared}, and each now counts (set {}).",
                seen.get(),
                keys::CONTEXTS
            ),
            Self::Memory { seen, allowed } => write!(
                f,
                "It holds {seen} of GPU memory, not {allowed}, and now counts for that (set {}).",
                keys::GPU_MEMORY
            ),
            Self::Time { seen, expected, rate } => {
                let expected = rounded(expected);
                write!(
                    f,
                    "It keeps the GPU busy {seen}% of the time, where its class and rate make {expected}%, "
                )?;
                match rate {
                    Some(rate) => write!(f, "and now counts at the rate {rate} (set {}).", keys::RATE),
                    None => write!(f, "and now counts as always busy: no rate of its class explains it."),
                }
            }
        }
    }
}

impl fmt::Display for PastBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class { allowed } if allowed.is_empty() => {
                write!(
                    f,
                    "its namespace may name no class (namespaceBounds: classes), so it counts as always busy"
                )
            }
            Self::Class { allowed } => write!(
                f,
                "its namespace may name only the classes {} (namespaceBounds: classes), so it counts as always busy",
                allowed.iter().join(", ")
            ),
            Self::Rate { least } => write!(
                f,
                "no rate below {least} is believed in its namespace (namespaceBounds: leastRate), so it counts at no less"
            ),
            Self::ClosedGpus { most } => write!(
                f,
                "its namespace's budgets may close only {most} of the GPUs (namespaceBounds: closedGpus), so its budget \
                 keeps no pod away from it"
            ),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.aspect {
            Aspect::Repository | Aspect::Image => "image",
            Aspect::Command => "command",
            Aspect::Driver => "driver",
        };
        match &self.profiled {
            None => write!(f, "no {noun} on record"),
            Some(_) if self.aspect == Aspect::Command => write!(f, "another command or other arguments"),
            Some(profiled) => write!(f, "the {noun} {profiled} (not {})", self.found),
        }
    }
}

impl fmt::Display for Staleness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { class, setup, differences, counts_as_unknown } = self;
        write!(f, "class {class} was measured on {setup} with {}", differences.iter().format(" and "))?;
        if *counts_as_unknown {
            let is_other_program =
                |found: &Difference| found.aspect == Aspect::Repository && found.profiled.is_some();
            let rule = if differences.iter().any(is_other_program) { "" } else { " (profilesMustMatch)" };
            write!(f, ", so its profile does not count{rule}")?;
        }
        Ok(())
    }
}
