//! Turns a capture into profiles.
//!
//! The model's inputs come from runs alone and beside probes or antagonists, and never from mixes. Mixes only check
//! it: a profile keeps their DFs as evidence, and its bound is widened where they exceeded it.
//!
//! | Part of the model | Fitted from | In |
//! |---|---|---|
//! | The quantum and the switch | Two and three probes together | `gpu` |
//! | A request's work, host time and syncs | Solo service times, and the turns that a probe saw | `service`, `turns` |
//! | Unequal cost | The spread of the service times, against that of the turns | `pass` |
//! | Launch-bound code | Runs beside one and three probes, and CUDA events | `syncs`, `pass` |
//! | Syncs with no work | The empty turns that a probe saw | `syncs` |
//! | Wake-up after a pause | Paced solo runs | `service` |
//! | A server's batching, and a stream's | Paced runs, replayed through candidate servers, and the GPU's utilisation in them | `batching`, `replay` |
//! | A batch command | The probe, in windows of 200 ms, and the GPU's utilisation alone | `batch`, `phases` |
//! | The power limit | The GPU's clock in the solo runs | `base` |
//! | Contention under MPS | Runs beside antagonists | `contention` |
//!
//! Arrivals are not fitted: the pod declares them, or the profile's defaults apply.

mod base;
mod batch;
mod batching;
mod checks;
mod contention;
mod corrections;
mod evidence;
mod gpu;
mod named;
mod pass;
mod phases;
mod replay;
mod service;
mod syncs;
mod turns;
mod unprobed;
mod workload;

use itertools::Itertools;
use kube::ResourceExt;
use tailgate_api::{
    profile::{GpuProfile, GpuProfileSpec, ProfileError, SHIPPED_LABEL, WorkloadProfile, object_name},
    units::{Class, GpuSetup, ParseError, Rate},
};
use tailgate_model::{Catalog, Gpu};
use workload::Passes;

use crate::{
    capture::{Capture, Kind},
    steady::{Cut, Unsteady},
    summary::keeps_up,
};

#[derive(Debug, thiserror::Error)]
pub enum FitError {
    #[error("gpu.product")]
    Product(#[from] ParseError),
    #[error("there is no probe run with at least {0} pauses, and the GPU's quantum comes from those")]
    NoProbes(usize),
    #[error("the probes show no round-robin that the model can use")]
    Gpu(#[source] ProfileError),
    #[error("no class can be fitted: {}", .0.join("; "))]
    NoClasses(Vec<String>),
    #[error("it is of {0}, and the capture before it of {1}; fit each GPU model by itself")]
    OtherModel(GpuSetup, GpuSetup),
    #[error("cannot write the profiles as YAML: {0}")]
    Yaml(String),
}

/// Why one class of a capture has no profile.
#[derive(Debug, thiserror::Error)]
enum ClassError {
    #[error("it has no solo run with at least {0} answered requests")]
    NoSolo(usize),
    #[error("it has no turns run beside one probe, in which the probe saw a whole request")]
    NoTurns,
    #[error("a run of the antagonists, alone or beside it, is missing or has no answered request")]
    NoAntagonists,
    #[error(
        "{0} antagonists slowed each other {1:.1} times, so they did not run side by side under caps; is MPS on, \
         with {0} replicas?"
    )]
    NotSideBySide(u32, f64),
    #[error(
        "it pressed its neighbours {0:.1} times as hard as an antagonist, so no bound would be safe; it may be \
         several clients, or none, or have no cap"
    )]
    Uncapped(f64),
    #[error("{0}. Give the host more CPU, stop whatever else runs there, and profile it again")]
    Unsteady(Unsteady),
    #[error("its profile would be out of range, at {0}")]
    Range(#[from] ProfileError),
}

#[derive(Debug, Clone)]
pub struct Profiles {
    /// Under MPS it describes no measurement, and is not [written](Self::gpu_to_write).
    pub gpu: GpuProfile,
    pub workloads: Vec<WorkloadProfile>,
    /// What the user should know: classes left out, bounds widened, runs that may be spoilt.
    pub notes: Vec<String>,
    /// Why a class's profile is too weak to replace an earlier one.
    pub doubts: Vec<(Class, String)>,
}

/// Fits every class, and then holds it against the capture's mixes.
pub fn fit(capture: &Capture) -> Result<Profiles, FitError> {
    let mut profiles = fit_without_mixes(capture)?;
    evidence::add_mixes(capture, &mut profiles);
    Ok(profiles)
}

/// Profiles that owe nothing to the capture's mixes, so that those can test them.
pub fn fit_without_mixes(capture: &Capture) -> Result<Profiles, FitError> {
    let spec = gpu::fit(capture)?;
    fit_classes(
        capture,
        &spec,
        capture.sharing().mps_replicas().map_or(Passes::Probes(&spec), Passes::Antagonists),
    )
}

/// For a capture with no probe: profiles that predict its mixes with jobs that yield, and no others.
pub fn fit_to_leases(capture: &Capture, gpu: &Gpu) -> Result<Profiles, FitError> {
    fit_classes(capture, gpu.spec(), Passes::Leases)
}

fn fit_classes(capture: &Capture, spec: &GpuProfileSpec, passes: Passes<'_>) -> Result<Profiles, FitError> {
    let gpu = Gpu::new(spec).map_err(FitError::Gpu)?;
    let (steady, cuts) = capture.steady();
    let (mut workloads, mut notes, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    let tenants = capture.runs.iter().flat_map(|run| &run.tenants).filter(|tenant| tenant.is_workload());
    for class in tenants.map(|tenant| &tenant.class).sorted().dedup() {
        let (named, cuts) =
            (named::rates(capture, class), cuts.iter().filter(|cut| cut.class == *class).collect_vec());
        notes.extend(warnings(capture, class));
        let left_out = cuts.iter().unique_by(|cut| &cut.tenant);
        notes.extend(
            left_out.map(|cut| format!("a part of a run of {} is left out: {}", cut.tenant, cut.cause)),
        );
        let fit =
            |capture: &Capture, notes: &mut _| workload::fit(capture, class, &named, passes, &gpu, notes);
        match check_steady(&steady, &cuts, &named).and_then(|()| fit(&steady, &mut notes)) {
            Ok(mut spec) => {
                notes.extend(checks::apply(&steady, &gpu, &mut spec, |more| fit(more, &mut Vec::new()).ok()));
                doubts.extend(doubt(&steady, class, &named).map(|doubt| (class.clone(), doubt)));
                let mut profile = WorkloadProfile::new(&object_name(Some(class), gpu.setup()), spec);
                profile.annotate_details();
                workloads.push(profile);
            }
            Err(error) => notes.push(format!("{class} is left out: {error}")),
        }
    }
    if workloads.is_empty() && !notes.is_empty() {
        return Err(FitError::NoClasses(notes));
    }
    Ok(Profiles {
        gpu: GpuProfile::new(&object_name(None, gpu.setup()), spec.clone()),
        workloads,
        notes,
        doubts,
    })
}

/// Refuses a class of which no paced run was steady, or whose host was starved at a named rate. Its runs back to back
/// were then starved too, and nothing in them would show it.
fn check_steady(steady: &Capture, cuts: &[&Cut], named: &[Rate]) -> Result<(), ClassError> {
    let is_lost = |cut: &&&Cut| {
        let mut left = steady.solos(&cut.class).map(|(solo, _)| solo.rate());
        match (cut.cause, cut.solo_rate) {
            (Unsteady::Starved { .. }, Some(rate)) if named.contains(&rate) => !left.contains(&rate),
            (_, Some(rate)) => rate != Rate::MAX && left.all(|rate| rate == Rate::MAX),
            (_, None) => false,
        }
    };
    cuts.iter().find(is_lost).map_or(Ok(()), |cut| Err(ClassError::Unsteady(cut.cause)))
}

/// What went wrong at the rates that the user asked for. At the loads that the profiler chose, a server may well fail.
fn doubt(steady: &Capture, class: &Class, named: &[Rate]) -> Option<String> {
    const FAILED_SHARE: f64 = 0.05;
    let mut asked = steady
        .solos(class)
        .filter(|(solo, _)| named.contains(&solo.rate()) || named.is_empty() && solo.rate() == Rate::MAX);
    asked.find_map(|(solo, seconds)| match solo.failed {
        _ if !keeps_up(solo, seconds) => Some(format!("{solo} fell behind even alone")),
        failed if failed as f64 > FAILED_SHARE * solo.requests.len() as f64 => {
            Some(format!("{failed} requests to {solo} failed"))
        }
        _ => None,
    })
}

fn warnings(capture: &Capture, class: &Class) -> Vec<String> {
    let mut notes = Vec::new();
    for run in capture.runs.iter().filter(|run| run.kind != Kind::Mix) {
        for tenant in run.tenants.iter().filter(|tenant| tenant.class == *class) {
            // Earlier captures also warn of the power limit, which the profile accounts for.
            let spoiling = run.warnings.iter().filter(|warning| !warning.contains("throttled (power)"));
            notes.extend(spoiling.map(|warning| format!("a run of {tenant} may be spoilt: {warning}")));
            if tenant.failed > 0 {
                notes.push(format!("{} requests to {tenant} failed, and are left out", tenant.failed));
            }
        }
    }
    notes.into_iter().unique().collect()
}

impl Profiles {
    pub fn catalog(&self) -> Catalog {
        let mut catalog = Catalog::default();
        // Fitting has checked them, and a profile that failed here would count as unknown, which is safe.
        let _ = catalog.insert_gpu(&self.gpu);
        for workload in &self.workloads {
            let _ = catalog.insert_workload(workload);
        }
        catalog
    }

    /// Adds the profiles of another capture of the same GPU model, which win where both have one.
    pub fn then(mut self, later: Self) -> Result<Self, FitError> {
        let (ours, theirs) = (&self.gpu.spec.setup, &later.gpu.spec.setup);
        if ours != theirs {
            return Err(FitError::OtherModel(theirs.clone(), ours.clone()));
        }
        self.workloads.retain(|own| later.workloads.iter().all(|other| other.spec.class != own.spec.class));
        self.workloads.extend(later.workloads);
        self.workloads.sort_by(|a, b| a.spec.class.cmp(&b.spec.class));
        self.notes.extend(later.notes);
        self.doubts.extend(later.doubts);
        Ok(Self { gpu: later.gpu, ..self })
    }

    /// Labels them as tailgate's own, which any user's profile replaces. The server annotates those as it stores them.
    pub fn mark_shipped(&mut self) {
        self.workloads.iter_mut().for_each(|profile| profile.metadata.annotations = None);
        let workloads = self.workloads.iter_mut().map(ResourceExt::labels_mut);
        for labels in workloads.chain([self.gpu.labels_mut()]) {
            labels.insert(SHIPPED_LABEL.into(), "true".into());
        }
    }

    /// `None` under MPS. With no `GpuProfile` beside them, a version that knows only time-slicing cannot use these.
    pub fn gpu_to_write(&self) -> Option<&GpuProfile> {
        Some(&self.gpu).filter(|gpu| gpu.spec.setup.sharing.is_time_slicing())
    }

    /// Manifests for `kubectl apply`.
    pub fn to_yaml(&self) -> Result<String, FitError> {
        let workloads = self.workloads.iter().map(serde_saphyr::to_string);
        let documents: Result<Vec<_>, _> =
            self.gpu_to_write().map(serde_saphyr::to_string).into_iter().chain(workloads).collect();
        Ok(documents.map_err(|error| FitError::Yaml(error.to_string()))?.join("---\n"))
    }
}

#[cfg(test)]
mod tests;
