//! Pods that yield, beside servers that lend.

use std::time::Duration;

use tailgate_api::{
    keys,
    offender::Offence,
    picker::Picker,
    pod::{Gang, Role},
    report::{Facts, Lapse, LibraryFacts, PodFacts},
    settings::Mode,
    units::{Memory, Span},
};

use super::*;
use crate::{
    judge::{Fault, Fit, Judge, Signature},
    lending::NoRole,
    rules::DisruptionBudget,
    words::Words,
};

fn lending(pool: Pool) -> Site {
    let picker = Picker::by_index(std::slice::from_ref(&pool), true);
    Site::empty(Node { picker, ..Node::clone(&site(pool, &[]).node) })
}

fn server() -> Pod {
    pod("agent", json!({ "class": "fft", "rate": 200 }))
}

fn yielding(pod: Pod) -> Pod {
    changed(pod, |spec| drop(spec.labels.insert(keys::YIELD.into(), "true".into())))
}

fn job() -> Pod {
    yielding(pod("job", json!({ "gpuMemory": "20Gi" })))
}

/// Asks for the whole verdict and for the remembered one, which have to agree.
fn is_open(judge: &Judge, site: &Site, pod: &Pod) -> bool {
    let is_open = judge.assess(site, pod).is_open();
    assert_eq!(matches!(judge.fit(Signature::of(judge.rules(), site), site, pod), Fit::Yes { .. }), is_open);
    is_open
}

#[test]
fn a_job_joins_a_server_only_where_both_get_their_roles() {
    let rules = rules(json!({ "maxDF": 6 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let (empty, job) = (lending(h200(1, 4)), job());
    let serving = judge.with(&empty, &server());
    assert!(is_open(&judge, &serving, &job) && is_open(&judge, &judge.with(&empty, &job), &server()));

    let both = judge.with(&serving, &job);
    let roles: Vec<_> = both.residents.iter().map(|pod| pod.template.role()).collect();
    assert_eq!(roles, [Some(Role::Server), Some(Role::Job { memory: Memory::from_mib(20 << 10) })]);
    let standing = judge.standing(&both, &job);
    assert!(standing.speed.is_some_and(|speed| (0.5..0.95).contains(&speed)), "{standing:?}");
    assert_eq!(judge.speed(&both, &both.residents[0]), None);
    assert!(Words::new(&judge, &job).placed(&both, &standing, &[]).1.contains("It yields to the servers"));

    let earlier = empty.with(&server().on(&empty.node, "0".parse().unwrap(), None));
    let in_gang = Pod { gang: Some(Arc::new(Gang { name: "ring".into(), size: None })), ..job.clone() };
    for (site, job, why) in [
        (earlier, job.clone(), "started without tailgate's library"),
        (site(h200(1, 4), &[server()]), job.clone(), "no agent lends"),
        (judge.with(&lending(Pool { mps: true, ..h200(1, 4) }), &server()), job.clone(), "through MPS"),
        (serving.clone(), yielding(pod("job", json!({}))), "declare tailgate.dev/gpu-memory"),
        (serving.clone(), in_gang, "member of a gang"),
        (serving.clone(), changed(job.clone(), |spec| spec.slots[0].1 = 2), "several GPUs"),
    ] {
        assert!(!is_open(&judge, &site, &job), "{why}");
        let words = Words::new(&judge, &job).refused(&site, &judge.assess(&site, &job), "");
        assert!(words.contains(why), "{words}");
    }
}

#[test]
fn who_gets_no_role() {
    let node = lending(h200(1, 4)).node;
    let usual = || rules(json!({ "maxDF": 6 }));
    let budgets = usual().budgets().map(|budget| Budget::clone(budget)).collect::<Vec<_>>();
    let audit = Rules::new(CATALOG.clone(), budgets, Settings { mode: Mode::Audit, ..Settings::default() });
    let protecting =
        DisruptionBudget { namespace: "default".into(), name: "all".into(), selector: Default::default() };
    for (rules, pod, why) in [
        (rules(json!({ "maxDF": 6, "lend": "Never" })), server(), NoRole::Never),
        (rules(json!({ "maxDF": 1, "lend": "Idle" })), server(), NoRole::Never),
        (usual(), yielding(server()), NoRole::Budgeted),
        (usual(), light(), NoRole::NotAsked),
        (audit, job(), NoRole::Audit),
        (usual().with_disruption_budgets(vec![protecting]), job(), NoRole::DisruptionBudget("all".into())),
    ] {
        assert_eq!(rules.role(&node, &pod), Err(why));
    }
}

#[test]
fn a_job_counts_as_the_agent_has_seen_it_and_not_as_it_is_edited() {
    let rules = rules(json!({ "maxDF": 6 }));
    let (judge, job) = (Judge::thorough(&rules, &PREDICTOR), job());
    let borrowed = judge.with(&lending(h200(1, 4)), &job);
    let seen = |library: LibraryFacts| {
        let pods = [(job.uid.clone(), PodFacts { library: Some(library), ..PodFacts::default() })].into();
        Site { facts: Some(Arc::new(Facts { pods })), ..borrowed.clone() }
    };
    let taking = |ms| {
        seen(LibraryFacts { time_to_yield: Some(Span(Duration::from_millis(ms))), ..Default::default() })
    };
    assert!(is_open(&judge, &taking(1), &server()));
    assert!(!is_open(&judge, &taking(50), &server()));
    assert!(!is_open(
        &judge,
        &seen(LibraryFacts { lapse: Some(Lapse::NotLoaded), ..Default::default() }),
        &server()
    ));
    let held = seen(LibraryFacts { held: true, busy_percent: Some(90), ..Default::default() });
    assert_eq!(Signature::of(&rules, &held), Signature::of(&rules, &seen(LibraryFacts::default())));

    // It takes the labels of a budgeted pod, and declares less memory.
    let edit = pod("agent", json!({ "gpuMemory": "1Gi" })).template;
    let edited = borrowed.with(&Pod { template: edit, ..Pod::clone(&borrowed.residents[0]) });
    assert!(is_open(&judge, &edited, &server()) && rules.is_reclaimable(&edited.residents[0]));
    assert_eq!(judge.footprint(&edited, &job), Some(Memory::from_mib(20 << 10)));
}

#[test]
fn only_what_was_measured_makes_a_job_leave_and_counts_against_its_like() {
    let rules = rules(json!({ "maxDF": 6 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let (server, quick, slow) = (server(), job(), yielding(pod("slow", json!({ "gpuMemory": "9Gi" }))));
    let serving = judge.with(&lending(h200(1, 4)), &server);
    let all = [&quick, &slow]
        .into_iter()
        .fold(serving.clone(), |site, job| site.with(&rules.placed(job, &site.node, "0".parse().unwrap())));
    let time = |micros| Span(Duration::from_micros(micros));
    let taking = |micros| LibraryFacts { time_to_yield: Some(time(micros)), ..Default::default() };
    let seen = |facts: &[(&Pod, LibraryFacts)]| {
        let facts = facts.iter().cloned().map(|(pod, library)| {
            (pod.uid.clone(), PodFacts { library: Some(library), ..PodFacts::default() })
        });
        Site { facts: Some(Arc::new(Facts { pods: facts.collect() })), ..all.clone() }
    };
    let leaving = |judge: &Judge, site: &Site| -> Vec<_> {
        judge.harmful_jobs(site).into_iter().map(|(job, fault)| (job.uid.clone(), fault)).collect()
    };
    let too_slow = seen(&[(&quick, taking(500)), (&slow, taking(30_000))]);
    assert_eq!(leaving(&judge, &too_slow), [(slow.uid.clone(), Fault::Slow(time(30_000)))]);
    let silent = LibraryFacts { lapse: Some(Lapse::NotLoaded), ..Default::default() };
    assert_eq!(
        leaving(&judge, &seen(&[(&server, silent), (&quick, taking(500))])),
        [(quick.uid.clone(), Fault::NoSignal)]
    );

    let stale = Site { node: site(h200(1, 4), &[]).node, ..too_slow.clone() };
    for harmless in [all.clone(), seen(&[(&quick, taking(500)), (&slow, taking(500))]), stale] {
        assert_eq!(leaving(&judge, &harmless), []);
    }
    let budgets = || rules.budgets().map(|budget| Budget::clone(budget));
    let without_profiles = Rules::new(Default::default(), budgets(), Settings::default());
    assert_eq!(leaving(&Judge::thorough(&without_profiles, &PREDICTOR), &too_slow), []);

    for offence in [Offence::TimeToYield(time(30_000)), Offence::Observed, Offence::Lapse(Lapse::OverMemory)]
    {
        let rules = Rules::new(CATALOG.clone(), budgets(), Settings::default());
        let rules = rules.with_offences([(slow.template.program(), offence)].into());
        let judge = Judge::thorough(&rules, &PREDICTOR);
        assert_eq!([&quick, &slow].map(|job| is_open(&judge, &serving, job)), [true, false], "{offence:?}");
    }
}
