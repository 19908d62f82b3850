//! Moves always-busy pods off the GPUs that have more of them than `maxBusyPerGpu`, while other GPUs have fewer.

use std::cmp::Reverse;

use itertools::Itertools;

use super::draft::{Draft, Reach};

impl Draft<'_> {
    pub(super) fn spread(&mut self) {
        let Some(most) = self.judge.rules().settings().max_busy_per_gpu.filter(|&most| most > 0) else {
            return;
        };
        for node in self.views.keys() {
            // The youngest have the least work to lose.
            let residents =
                self.site(node).residents.iter().cloned().sorted_by_key(|pod| Reverse(pod.created));
            for pod in residents {
                if self.pins.always(&pod).is_some() || self.judge.crowding(&self.site(node), &pod) == 0 {
                    continue;
                }
                let nodes = self.destinations();
                self.attempt(|draft| {
                    let is_better = draft
                        .relocate(node, &pod, Reach::Anywhere, &nodes)
                        .is_some_and(|new| new.crowds == 0);
                    if let Some(step) = draft.moves.last_mut().filter(|_| is_better) {
                        step.reason = format!(
                            "to spread: its GPU has more always-busy pods than maxBusyPerGpu ({most})."
                        );
                    }
                    is_better
                });
            }
        }
    }
}
