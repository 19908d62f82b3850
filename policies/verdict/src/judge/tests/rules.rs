use serde_json::json;
use tailgate_api::{
    ledger::{Claim, Entry},
    node::Allocation,
    pod::Owner,
    report::{Facts, PodFacts},
    units::Memory,
};

use super::*;
use crate::{
    judge::{Decision, Harm, Judge, Tally},
    words::Words,
};

fn memory(need: &str) -> Pod {
    pod("large", json!({ "gpuMemory": need }))
}

fn twice(pod: Pod) -> Pod {
    changed(pod, |spec| {
        spec.containers.push(Container { name: "second".into(), ..spec.containers[0].clone() });
        spec.slots[0].1 = 2;
    })
}

#[test]
fn which_nodes_are_open() {
    let unknown = || pod("unknown", json!({}));
    let unprofiled = || pod("agent", json!({ "class": "new" }));
    let small = || Pool { memory: Some(Memory::from_mib(24 << 10)), ..h200(1, 2) };
    let with_models =
        |models: &[&str]| Pool { models: models.iter().map(|m| m.parse().unwrap()).collect(), ..h200(1, 4) };
    let packed = Pool { allocation: Allocation::Packed, ..h200(8, 4) };
    let busy_pair = || pod("pair", json!({ "class": "fft", "rate": 200, "contexts": 12 }));
    #[rustfmt::skip]
    let cases = [
        ("two agents share", h200(1, 4), vec![agent()], agent(), true),
        ("a batch job does not join an agent", h200(1, 4), vec![agent()], batch(), false),
        ("nor an agent a batch job", h200(1, 4), vec![batch()], agent(), false),
        ("without a budget only memory counts", h200(1, 4), vec![light(), batch()], batch(), true),
        ("a pod without a class is always busy", h200(1, 4), vec![agent()], unknown(), false),
        ("each context is a tenant", h200(1, 4), vec![agent()], busy_pair(), false),
        ("a pod is never its own neighbour", h200(1, 4), vec![], changed(twice(agent()), |i| i.declared.contexts = "4".parse().ok()), true),
        ("an unprofiled pod under a budget fits alone", h200(1, 4), vec![], unprofiled(), true),
        ("and only alone", h200(1, 4), vec![light()], unprofiled(), false),
        ("and keeps its GPU", h200(1, 4), vec![unprofiled()], light(), false),
        ("a profile is for one model", with_models(&["NVIDIA L4"]), vec![agent()], agent(), false),
        ("of two models the worse decides", with_models(&["NVIDIA H200", "NVIDIA L4"]), vec![agent()], light(), false),
        ("MPS is not predicted", Pool { mps: true, ..h200(1, 4) }, vec![agent()], light(), false),
        ("unshared GPUs keep pods apart", h200(2, 1), vec![agent()], batch(), true),
        ("three pods on eight GPUs never meet", h200(8, 4), vec![agent(), batch()], batch(), true),
        ("three on two may", h200(2, 4), vec![agent(), light()], batch(), false),
        ("so may any two, when GPUs are packed", packed, vec![agent()], batch(), false),
        ("or when a device is reused", h200(8, 4), vec![agent()], changed(batch(), |i| i.reuses_device = true), false),
        ("a light pod can crowd two unstarted ones together", h200(2, 4), vec![agent(), batch()], light(), false),
        ("memory adds up", small(), vec![memory("20Gi")], memory("20Gi"), false),
        ("two halves fit", small(), vec![memory("50%")], memory("50%"), true),
        ("unknown memory is a share", small(), vec![memory("13Gi")], unknown(), false),
        ("memory is per GPU", Pool { gpus: 2, slots: 4, ..small() }, vec![memory("20Gi")], memory("20Gi"), true),
        ("a declared amount is the whole pod's", small(), vec![], twice(memory("20Gi")), true),
        ("a GPU of unknown size takes guesses", with_models(&[]), vec![unknown()], unknown(), true),
        ("but no amount beside a neighbour", with_models(&[]), vec![unknown()], memory("1Gi"), false),
        ("each container takes a slot", h200(1, 2), vec![light()], twice(light()), false),
    ];
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    for (case, pool, residents, newcomer, open) in cases {
        let site = site(pool, &residents);
        let verdict = judge.assess(&site, &newcomer);
        assert_eq!(verdict.is_open(), open, "{case}: {}", Words::new(&judge, &newcomer).reason(&verdict));
    }
}

#[test]
fn decisions() {
    let crowded = || vec![site(h200(1, 4), &[agent()])];
    #[rustfmt::skip]
    let cases = [
        (json!({ "maxDF": 3 }), crowded(), batch(), Decision::Held),
        (json!({ "maxDF": 30 }), crowded(), batch(), Decision::Admitted),
        (json!({ "maxDF": 30, "maxLatency": "2ms" }), crowded(), batch(), Decision::Held),
        (json!({ "maxDF": 3, "action": "Annotate" }), crowded(), batch(), Decision::Admitted),
        (json!({ "maxDF": 3, "action": "Reject" }), crowded(), batch(), Decision::Rejected),
        (json!({ "maxDF": 3, "action": "Reject" }), vec![site(h200(1, 1), &[agent()])], batch(), Decision::Held),
        (json!({ "maxDF": 3, "action": "Reject" }), vec![], batch(), Decision::Held),
        (json!({ "maxDF": 1 }), vec![site(h200(1, 4), &[])], agent(), Decision::Admitted),
        (json!({ "maxLatency": "10us" }), vec![site(h200(1, 4), &[light()])], agent(), Decision::Hopeless),
        (json!({ "maxLatency": "10us" }), crowded(), agent(), Decision::Held),
        (json!({ "maxDF": 3 }), vec![site(h200(1, 1), &[agent()])], memory("1Ti"), Decision::TooBig),
        (json!({ "maxDF": 3, "metric": "TimeToFirstToken" }), crowded(), light(), Decision::Held),
    ];
    for (budget, sites, newcomer, decision) in cases {
        let rules = rules(budget.clone());
        let judge = Judge::thorough(&rules, &PREDICTOR);
        let tally: Tally = sites.iter().map(|site| judge.assess(site, &newcomer).opening).collect();
        assert_eq!(tally.decision(), decision, "{budget} for {}", newcomer.name);
    }
}

#[test]
fn a_resident_is_judged_in_the_groups_that_the_order_of_arrival_allows() {
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let started = |pods: &[&Pod]| {
        pods.iter().fold(site(h200(2, 4), &[]), |site, &pod| Site {
            arrivals: judge.arrivals(&site, pod),
            ..site.with(&Pod { started: true, ..pod.clone() })
        })
    };
    let (first, second, job, light) = (agent(), agent(), batch(), light());
    assert!(judge.assess(&started(&[&first, &job]), &light).is_open(), "the two have a GPU each");
    assert!(judge.broken(&started(&[&first, &job, &light])).is_empty());
    let without_history = Site { arrivals: Vec::new(), ..started(&[&first, &job]) };
    assert!(!judge.assess(&without_history, &light).is_open(), "it would be marked afterwards");

    let after_one_left = started(&[&first, &second, &job]).without(|pod| pod.uid == second.uid);
    assert_eq!(judge.standing(&after_one_left, &first).breaches.len(), 1, "the job may have joined it");
}

#[test]
fn a_pod_of_unknown_memory_shares_no_gpu_with_a_budgeted_one() {
    let rules = rules(json!({ "maxDF": 100 }));
    let (judge, unknown) = (Judge::thorough(&rules, &PREDICTOR), pod("unknown", json!({})));
    let serving = site(h200(1, 4), &[agent()]);
    let reason = Words::new(&judge, &unknown).reason(&judge.assess(&serving, &unknown));
    assert!(reason.contains("declare tailgate.dev/gpu-memory"), "{reason}");
    assert!(!judge.assess(&site(h200(1, 4), std::slice::from_ref(&unknown)), &agent()).is_open());
    assert!(judge.assess(&serving, &memory("10Gi")).is_open());
    assert!(judge.broken(&serving.with(&unknown)).is_empty(), "a guess marks no pod that runs");
}

#[test]
fn the_cached_judge_agrees_or_abstains() {
    let (rules, predictor, site) =
        (rules(json!({ "maxDF": 3 })), Predictor::default(), site(h200(1, 4), &[agent()]));
    let ask = |judge: &Judge| judge.assess(&site, &batch()).is_open();
    assert_eq!(Judge::cached(&rules, &predictor, ask), None);
    assert!(!ask(&Judge::quick(&rules, &predictor)));
    assert_eq!(Judge::cached(&rules, &predictor, ask), Some(false));
}

#[test]
fn reported_gpus_narrow_the_groups() {
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let residents = [agent(), agent(), light()].map(|pod| Pod { started: true, ..pod });
    let reported = |gpus: &[&str]| {
        let on = |gpu: &str| {
            let mut facts = PodFacts::default();
            facts.devices.insert("main".into(), vec![gpu.into()]);
            facts
        };
        let mut facts = Facts::default();
        facts.pods.extend(residents.iter().zip(gpus).map(|(pod, gpu)| (pod.uid.clone(), on(gpu))));
        judge
            .assess(&Site { facts: Some(Arc::new(facts)), ..site(h200(2, 4), &residents) }, &batch())
            .is_open()
    };
    assert!(reported(&["a", "a", "b"]), "the emptier GPU has no agent");
    assert!(!reported(&["a", "b", "b"]), "the emptier GPU has an agent");
    assert!(!reported(&["a"]), "an agent is unaccounted for");
}

#[test]
fn an_edit_is_refused_only_if_it_makes_things_worse_for_another() {
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let refused = |pool, old: Pod, new: Pod| {
        let new = Pod { template: new.template, ..old.clone() };
        !judge.edit(&site(pool, &[agent(), old.clone()]), &old, &new).is_empty()
    };
    assert!(refused(h200(1, 4), light(), batch()));
    assert!(refused(h200(8, 4), light(), batch()), "they may be on one GPU from more crowded times");
    assert!(refused(h200(1, 4), light(), changed(light(), |i| i.declared.gpu_memory = "99%".parse().ok())));
    assert!(!refused(h200(1, 4), batch(), changed(batch(), |i| i.declared.rate = "20".parse().ok())));
    assert!(!refused(h200(1, 4), light(), agent()));
}

fn revision(pod: Pod, revision: &str) -> Pod {
    let owner = Owner { kind: "Deployment".into(), name: "agent".into(), revision: Some(revision.into()) };
    changed(pod, |spec| spec.owner = Some(owner))
}

#[test]
fn a_new_pod_overlaps_one_old_pod_at_nobody_elses_cost() {
    let rules = rules(json!({ "maxDF": 1 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let overlaps = |site: &Site, new: &Pod| judge.assess(site, new).opening.overlap;
    let (old, new) = (revision(agent(), "1"), revision(agent(), "2"));
    let running = site(h200(1, 4), std::slice::from_ref(&old));
    assert!(overlaps(&running, &new));
    assert!(!overlaps(&running, &revision(agent(), "1")), "scaling up");
    assert!(!overlaps(&running.with(&light()), &new), "it would not fit afterwards");
    assert!(
        !overlaps(&running, &changed(new.clone(), |i| i.declared.gpu_memory = "90%".parse().ok())),
        "memory"
    );
    assert!(!overlaps(&running.with(&new), &revision(agent(), "2")), "the old pod is spoken for");
}

#[test]
fn a_rollout_on_a_full_gpu_goes_on_whichever_old_pod_ends_first() {
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let replica = |number| revision(pod("agent", json!({ "class": "fft", "rate": 600 })), number);
    let crowd = |olds, news| {
        (0..olds).map(|_| replica("1")).chain((0..news).map(|_| replica("2"))).collect::<Vec<_>>()
    };
    let opening = |olds, news| judge.assess(&site(h200(1, 16), &crowd(olds, news)), &replica("2")).opening;
    let full = (1..8).find(|&olds| !opening(olds, 0).open).unwrap();
    assert!(full > 1);
    for news in 0..full {
        assert!(opening(full - news, news).overlap, "with {news} new pods");
        assert_eq!(opening(full, news).overlap, news == 0, "a GPU takes one overlap at a time");
    }
    assert!(!opening(full, full).overlap);
    assert!(!opening(full + 1, 0).overlap, "it would not fit once one is gone");
}

#[test]
fn a_claim_keeps_its_place_from_all_but_higher_priorities() {
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let waiting = agent();
    let claim = Claim {
        pod: Entry::new(&waiting, None, Default::default()),
        takers: vec![waiting.uid.clone()],
        victims: vec![],
    };
    let site = Site { claims: vec![claim], ..site(h200(1, 4), &[]) };
    assert_eq!(judge.admit(&site, &waiting).ok(), Some(None));
    assert!(judge.assess(&site, &batch()).kept_for.is_some());
    assert!(judge.assess(&site, &light()).is_open());
    assert!(judge.assess(&site, &changed(batch(), |spec| spec.priority = 1)).is_open());
}

#[test]
fn the_victims_are_the_fewest_that_open_the_node() {
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let urgent = changed(agent(), |spec| spec.priority = 10);
    let victims = |residents: &[Pod]| {
        let victims = judge.victims(
            &site(h200(1, 4), residents),
            &urgent,
            |pod| pod.template.priority < 10,
            |_| true,
        )?;
        Some(victims.iter().map(|victim| victim.name.to_string()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(victims(&[light(), batch(), light()]).unwrap(), "batch");
    assert_eq!(victims(&[batch(), light(), batch()]).unwrap(), "batch batch");
    assert_eq!(victims(&[light()]).unwrap(), "");
    assert_eq!(victims(&[light(), changed(batch(), |spec| spec.priority = 10)]), None);
}

#[test]
fn a_saturated_victim_is_told_at_what_rate_it_could_keep_up() {
    let rules = rules(json!({ "maxDF": 100 }));
    let (judge, newcomer) = (Judge::thorough(&rules, &PREDICTOR), batch());
    let verdict = judge.assess(&site(h200(1, 8), &[agent(), batch(), batch()]), &newcomer);
    let Harm::Latency { forecast, .. } = &verdict.breaches[0].harm else { panic!("{verdict:?}") };
    assert!(
        forecast
            .sustainable
            .and_then(|rate| rate.per_second())
            .is_some_and(|rate| (50.0..200.0).contains(&rate))
    );
    assert!(Words::new(&judge, &newcomer).reason(&verdict).contains("it could keep up with"));
}

#[test]
fn a_pod_with_another_image_than_its_profile_is_cautioned() {
    let mut profile: tailgate_api::profile::WorkloadProfile =
        Deserialize::deserialize(measured().pop().unwrap()).unwrap();
    profile.spec.source.image = Some("server:1".into());
    let mut catalog = CATALOG.clone();
    catalog.insert_workload(&profile).unwrap();
    let rules = Rules::new(catalog, [], Settings::default());
    let cautions = |image: &str| {
        let pod = changed(pod("server", json!({ "class": profile.spec.class })), |spec| {
            spec.containers[0].image = image.into()
        });
        crate::caution::cautions(&rules, &pod, std::iter::empty())
    };
    assert_eq!(cautions("server:1"), []);
    assert!(cautions("server:2")[0].to_string().contains("with the image server:1 (not server:2)"));
}
