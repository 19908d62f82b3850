//! What was measured about a GPU model and about a class, as cluster-scoped resources.
//!
//! A profile is data that anyone with the right role can apply, so every number is checked
//! before the model sees it.

mod check;
mod command;
mod contention;
mod details;
mod gpu;
mod histogram;
mod image;
mod workload;

pub use check::{ProfileError, check_gpu, check_mode, check_workload};
pub use command::{CommandDigest, command_outline};
pub use contention::{Contention, Interference};
pub use details::{DETAILS_ANNOTATION, Details};
pub use gpu::{GpuProfile, GpuProfileSpec};
pub use histogram::Histogram;
pub use image::Image;
pub use workload::{
    Batching, Correction, Line, MAX_EVIDENCE, MeasuredMix, Pass, Solo, Source, Stream, WakeUp,
    WorkloadProfile, WorkloadProfileSpec,
};

use crate::{
    short_sha256,
    units::{Class, GpuSetup},
};

/// Set to `"true"` on the profiles that come with tailgate. Any profile without it wins over them.
pub const SHIPPED_LABEL: &str = "tailgate.dev/shipped";

/// The name of a model's `GpuProfile`, or of a class's `WorkloadProfile` on that model.
///
/// Names allow fewer characters than classes and models do. Where one is lost, a digest keeps names apart.
pub fn object_name(class: Option<&Class>, setup: &GpuSetup) -> String {
    let model = setup.to_string().to_ascii_lowercase();
    let parts: Vec<&str> = class.map(Class::as_str).into_iter().chain([model.as_str()]).collect();
    let plain = |part: &&str| {
        let part = part.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Some(part.trim_matches('-')).filter(|part| !part.is_empty()).unwrap_or("x").to_owned()
    };
    let (exact, name) = (parts.join("."), parts.iter().map(plain).collect::<Vec<_>>());
    if name == parts {
        return exact;
    }
    format!("{}.{}", name.join("."), short_sha256(&parts.join("/"), 4))
}

#[cfg(test)]
mod tests;
