//! Puts more and more tenants on one GPU, under a budget that is made up for the question.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    Labels,
    budget::{Budget, BudgetSpec, Selector},
    pod::{Declared, Pod, Role, Template, TemplateSpec},
    settings::Settings,
    units::{Df, Measure, Memory, Rate, Span, milliseconds},
};
use tailgate_verdict::{
    judge::{Breach, Forecast, Judge},
    rules::Rules,
};

use super::{Bottleneck, Mig, Question, Rung};
use crate::{Advisor, shape, single_gpu::SingleGpu};

pub struct Ladder<'a> {
    advisor: &'a Advisor,
    question: &'a Question,
    rules: Rules,
    gpu: SingleGpu,
    /// One for each tenant of the mix.
    pub pods: Vec<Pod>,
}

impl<'a> Ladder<'a> {
    pub fn new(advisor: &'a Advisor, question: &'a Question) -> Self {
        let Question { hardware, mix, yielding, measure, limit } = question;
        let catalog = advisor.world.rules.catalog();
        let profile = |declared: &Declared| catalog.workload(declared.class.as_ref()?, &hardware.setup);
        let rated = |declared: &Declared| Declared {
            rate: declared.rate.or(profile(declared).map(|p| p.default_rate())),
            ..declared.clone()
        };
        let mut mix = mix.iter().map(rated).collect_vec();
        yielding.iter().for_each(|&job| mix[job].rate = Some(Rate::MAX));
        let answers = |declared: &Declared| profile(declared).is_some_and(|p| p.has(measure.metric));
        let serves = |declared: &Declared| answers(declared) && declared.rate != Some(Rate::MAX);
        // Beside a server, a tenant that runs back to back is batch work, whose latency nobody waits for.
        let has_server = mix.iter().any(serves);
        let budgeted = Labels::from([("budgeted".into(), String::new())]);
        let selector = Selector { match_labels: Some(budgeted.clone()), match_expressions: None };
        let budgets = Df::new(1.0).map(|any| Budget {
            namespace: "".into(),
            name: "".into(),
            spec: BudgetSpec {
                max_df: limit.df,
                max_latency: limit.latency.map(Span),
                percentile: measure.percentile,
                metric: measure.metric,
                ..BudgetSpec::new(selector, any)
            },
            loosened: false,
            observed_over: Vec::new(),
        });
        let rules = Rules::new(catalog.clone(), budgets, Settings::default());
        let pod = |(position, declared): (usize, Declared)| {
            let yields = yielding.contains(&position);
            let is_budgeted = !yields && if has_server { serves(&declared) } else { answers(&declared) };
            let labels = if is_budgeted { budgeted.clone() } else { Labels::new() };
            let spec =
                TemplateSpec { labels, declared, ..TemplateSpec::one_replica("nvidia.com/gpu".into()) };
            // Memory is checked by the declaration, and not by the role.
            let role = if yields { Role::Job { memory: Memory::default() } } else { Role::Server };
            let lends = !yielding.is_empty() && hardware.mps_replicas().is_none();
            let pod = Pod::unnamed(Arc::new(Template::from(spec).with_role(lends.then_some(role))));
            Pod {
                name: format!("{}{}", shape::label(&rules, &pod), if yields { ",yield" } else { "" }).into(),
                ..pod
            }
        };
        let pods = mix.into_iter().enumerate().map(pod).collect();
        Self { advisor, question, rules, gpu: SingleGpu::new(hardware), pods }
    }

    fn judge(&self) -> Judge<'_> {
        Judge::thorough(&self.rules, &self.advisor.predictor)
    }

    pub fn rung(&self, tenants: usize) -> Rung {
        let (judge, site) = (self.judge(), self.gpu.with(self.pods.iter().cycle().take(tenants)));
        let standings =
            site.residents.iter().map(|pod| (pod, judge.standing_by(&site, pod, self.question.measure)));
        let (mut throughput, mut limited_by, mut forecasts) = (0.0, None, Vec::new());
        for (pod, standing) in standings {
            let is_saturated = standing.df() == Some(f64::INFINITY);
            let bottleneck = |breach: &Breach| match (breach.is_memory(), is_saturated) {
                (true, _) => Bottleneck::Memory,
                (false, true) => Bottleneck::Saturation,
                (false, false) => Bottleneck::Latency,
            };
            limited_by = limited_by.max(standing.breaches.iter().map(bottleneck).max());
            throughput += standing.forecast.as_ref().map_or(0.0, |forecast| forecast.prediction.throughput);
            forecasts.extend(standing.forecast.filter(|_| !pod.template.labels.is_empty()));
        }
        let severity = |Forecast { prediction, .. }: &Forecast| match self.question.limit.df {
            Some(_) => prediction.upper_df().unwrap_or(f64::INFINITY),
            None => prediction.shared.map_or(f64::INFINITY, |shared| milliseconds(shared.upper)),
        };
        let worst = forecasts.iter().max_by(|a, b| severity(a).total_cmp(&severity(b))).map(|f| f.prediction);
        let shared = worst.and_then(|worst| worst.shared);
        Rung {
            tenants,
            shared_ms: shared.map(|shared| milliseconds(shared.estimate)),
            upper_ms: shared.map(|shared| milliseconds(shared.upper)),
            df: worst.and_then(|worst| worst.df()),
            upper_df: worst.and_then(|worst| worst.upper_df()),
            prediction: worst,
            throughput,
            memory: site.residents.iter().filter_map(|pod| judge.footprint(&site, pod)).reduce(|a, b| a + b),
            limited_by,
        }
    }

    /// The requests a second of the tenants that have no budget. `None` if none of them has requests to count.
    pub(crate) fn batch_throughput(&self, tenants: usize) -> Option<f64> {
        let (judge, site) = (self.judge(), self.gpu.with(self.pods.iter().cycle().take(tenants)));
        let batch = site.residents.iter().filter(|pod| pod.template.labels.is_empty());
        let forecasts = batch.filter_map(|pod| judge.standing_by(&site, pod, Measure::default()).forecast);
        forecasts.map(|forecast| forecast.prediction.throughput).reduce(|a, b| a + b)
    }

    fn footprint(&self, pod: &Pod) -> Option<Memory> {
        self.gpu.footprint(&self.judge(), pod)
    }

    pub fn mig(&self) -> Option<Mig> {
        let pod = self.pods.iter().find(|pod| !pod.template.labels.is_empty()).or(self.pods.first())?;
        let need = self.pods.iter().filter_map(|pod| self.footprint(pod)).max();
        Mig::smallest(&self.judge(), self.question, pod, need)
    }

    pub fn notes(&self) -> Vec<String> {
        let names = |is: &dyn Fn(&&Pod) -> bool| {
            Some(self.pods.iter().filter(is).map(|pod| &pod.name).unique().join(", "))
                .filter(|n| !n.is_empty())
        };
        let unknown_memory = names(&|pod| self.footprint(pod).is_none()).map(|names| {
            format!("The GPU memory of {names} is neither declared nor profiled, so it sets no limit; give --memory.")
        });
        let unsized_gpu =
            self.question.hardware.memory.is_none() && self.pods.iter().any(|p| self.footprint(p).is_some());
        let unsized_gpu = unsized_gpu.then(|| "The GPU's own memory is not known; give --gpu-memory.".into());
        let batch = names(&|pod| pod.template.labels.is_empty())
            .map(|names| format!("No latency limit is applied to {names}, which counts as batch work."));
        let mixed = (self.pods.iter().unique_by(|pod| &pod.name).count() > 1).then(|| {
            "Tenants join in the order given, over and over. A replica count alone does not keep that mix; \
             a DegradationBudget keeps out any that is worse."
                .into()
        });
        [unknown_memory, unsized_gpu, batch, mixed].into_iter().flatten().collect()
    }
}
