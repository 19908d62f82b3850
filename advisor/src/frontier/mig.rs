//! The MIG instance to use where time-slicing will not do.

use std::fmt;

use serde::Serialize;
use tailgate_api::{
    pod::Pod,
    units::{GpuModel, Memory, milliseconds, rounded},
};
use tailgate_cluster::products::Product;
use tailgate_verdict::judge::Judge;

use super::Question;
use crate::{Hardware, single_gpu::SingleGpu};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mig {
    pub profile: String,
    pub instances: u32,
    /// The class has a profile on such an instance.
    pub measured: bool,
    /// Its latency there. `None` unless it is measured and keeps up.
    pub solo_ms: Option<f64>,
    /// The class's memory is not known, so this is simply the smallest instance.
    pub memory_unknown: bool,
}

impl Mig {
    pub(super) fn smallest(
        judge: &Judge,
        question: &Question,
        pod: &Pod,
        need: Option<Memory>,
    ) -> Option<Self> {
        let model = &question.hardware.setup.model;
        let mut profiles = Product::family_of(model)?.mig_profiles();
        let (profile, instances, _) =
            profiles.find(|(.., memory)| need.is_none_or(|need| need <= *memory))?;
        let model: GpuModel = format!("{model}-MIG-{profile}").parse().ok()?;
        let site = SingleGpu::new(&Hardware { setup: model.time_sliced(), memory: None }).with([pod]);
        let forecast = judge.standing_by(&site, &site.residents[0], question.measure).forecast;
        let solo_ms = forecast.as_ref().and_then(|forecast| forecast.prediction.solo).map(milliseconds);
        Some(Self {
            profile: profile.into(),
            instances,
            measured: forecast.is_some(),
            solo_ms,
            memory_unknown: need.is_none(),
        })
    }
}

impl fmt::Display for Mig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = if self.memory_unknown {
            "the smallest, if its memory fits"
        } else {
            "the smallest whose memory fits"
        };
        write!(f, "MIG {}, {} to a GPU ({size}): ", self.profile, self.instances)?;
        match (self.measured, self.solo_ms) {
            (false, _) => f.write_str("unmeasured. An instance is isolated, but slower than the whole GPU, so try the class on one first."),
            (true, Some(ms)) => write!(f, "{} ms by its profile there, whatever runs beside it.", rounded(ms)),
            (true, None) => f.write_str("by its profile there, it cannot keep up with its rate."),
        }
    }
}
