//! Pods that are not what their profile was measured with.

use tailgate_api::{
    profile::{CommandDigest, WorkloadProfile},
    report::{Facts, PodFacts, Usage},
    settings::Aspect::{self, Command, Driver, Image, Repository},
    units::Memory,
};

use super::*;
use crate::{judge::Judge, words::Words};

const DRIVER: &str = "580.178.04";

/// The class `fft` was measured with `serve:1 --small`, and has this much memory.
fn requiring(aspects: &[Aspect], memory_gib: u64) -> Rules {
    let fft = measured().into_iter().find(|profile| profile["spec"]["class"] == "fft").unwrap();
    let mut profile = WorkloadProfile::deserialize(fft).unwrap();
    profile.spec.source.image = Some("serve:1".into());
    profile.spec.memory = Some(Memory::from_mib(memory_gib << 10));
    let command_digest = Some(CommandDigest::of(["--small"]));
    profile.spec.source.command_digest = command_digest;
    let mut catalog = CATALOG.clone();
    catalog.insert_workload(&profile).unwrap();
    let settings = Settings { profiles_must_match: aspects.into(), ..Settings::default() };
    Rules::new(catalog, budgets(), settings)
}

fn budgets() -> Vec<Budget> {
    rules(json!({ "maxDF": 3 })).budgets().map(|budget| Budget::clone(budget)).collect()
}

fn running(pod: Pod, image: &str, argument: &str) -> Pod {
    let pod = changed(pod, |spec| spec.containers[0].image = image.into());
    let commands = vec![("main".into(), CommandDigest::of([argument]))];
    Pod { template: Arc::new(pod.template.edited(|spec| spec.commands = commands)), ..pod }
}

fn beside_an_agent(driver: &str) -> Site {
    let node = Node { driver: Some(driver.into()), ..Node::clone(&site(h200(1, 10), &[]).node) };
    Site::empty(node).with(&running(agent(), "serve:1", "--small"))
}

#[test]
fn a_stale_profile_counts_unless_it_must_match() {
    let cases: [(_, _, _, &[Aspect]); 5] = [
        ("serve:1", "--small", DRIVER, &[]),
        ("serve:2", "--small", DRIVER, &[Image]),
        ("train:1", "--small", DRIVER, &[Repository, Image]),
        ("serve:1", "--large", DRIVER, &[Command]),
        ("serve:1", "--small", "590.1", &[Driver]),
    ];
    for required in [&[][..], &[Repository], &[Image], &[Command], &[Driver]] {
        // One set of rules judges every case, so an answer that is remembered for the wrong pod shows.
        let rules = requiring(required, 1);
        let judge = Judge::thorough(&rules, &PREDICTOR);
        for (image, argument, driver, differing) in cases {
            let (site, pod) = (beside_an_agent(driver), running(light(), image, argument));
            let counts = !required.iter().chain(&[Repository]).any(|aspect| differing.contains(aspect));
            let case = format!("{required:?} {image} {argument} {driver}");
            assert_eq!(judge.assess(&site, &pod).is_open(), counts, "{case}");
            assert_eq!(judge.opening(&site, &pod).open, counts, "{case}");
            let stale = rules.staleness(&pod, Some(&site.node));
            let found = stale.map(|stale| (stale.differences[0].aspect, stale.counts_as_unknown));
            assert_eq!(found, differing.first().map(|&aspect| (aspect, !counts)), "{case}");
        }
    }
}

#[test]
fn nothing_else_gets_a_pod_the_class() {
    let (site, strict) = (beside_an_agent(DRIVER), requiring(&[Repository], 1));
    let unrecorded = running(pod("other", json!({ "class": "encoder", "rate": 1 })), "train:1", "");
    let with_second = changed(running(light(), "serve:1", ""), |spec| {
        spec.containers.push(Container { image: "train:1".into(), ..spec.containers[0].clone() });
    });
    for (pod, counts_by_default) in [(unrecorded, true), (with_second, false)] {
        assert_eq!(
            Judge::thorough(&requiring(&[], 1), &PREDICTOR).assess(&site, &pod).is_open(),
            counts_by_default
        );
        assert!(!Judge::thorough(&strict, &PREDICTOR).assess(&site, &pod).is_open());
        assert!(strict.staleness(&pod, None).unwrap().counts_as_unknown);
    }
}

#[test]
fn a_profile_that_does_not_count_frees_no_memory() {
    let pod = running(light(), "serve:2", "--small");
    let site = site(Pool { memory: Some(Memory::from_mib(140 << 10)), ..h200(1, 10) }, &[]).with(&pod);
    let footprint = |gib| Judge::thorough(&requiring(&[Image], gib), &PREDICTOR).footprint(&site, &pod);
    assert_eq!(footprint(100), Some(Memory::from_mib(100 << 10)));
    assert_eq!(footprint(1), None, "it counts as a replica's share");

    for (contexts, seen_gib, counted_gib) in [(1_u32, 50, 100), (1, 120, 120), (2, 80, 100)] {
        let rules = requiring(&[Image], 100 / u64::from(contexts));
        let pod = changed(pod.clone(), |spec| spec.declared.contexts = contexts.try_into().ok());
        let usage = vec![Usage { memory: Memory::from_mib(seen_gib << 10), ..Usage::default() }];
        let pods = [(pod.uid.clone(), PodFacts { usage, ..PodFacts::default() })].into();
        let site = Site { facts: Some(Arc::new(Facts { pods })), ..site.vacated().with(&pod) };
        let counted = Judge::thorough(&rules, &PREDICTOR).footprint(&site, &pod);
        assert_eq!(counted, Some(Memory::from_mib(counted_gib << 10)));
    }
}

#[test]
fn a_missing_gpu_profile_is_not_told_as_a_mismatch() {
    let fft = measured().into_iter().find(|profile| profile["spec"]["class"] == "fft").unwrap();
    let mut catalog = Catalog::default();
    catalog.insert_workload(&WorkloadProfile::deserialize(fft).unwrap()).unwrap();
    let rules = Rules::new(catalog, budgets(), Settings::default());
    let (judge, newcomer) = (Judge::thorough(&rules, &PREDICTOR), agent());
    let verdict = judge.assess(&site(h200(1, 4), &[light()]), &newcomer);
    let why = Words::new(&judge, &newcomer).standing_breach(
        verdict.enforced().find(|breach| !breach.is_memory()).expect("it cannot be predicted"),
    );
    assert!(why.contains("has no profile for NVIDIA-H200"), "{why}");
}
