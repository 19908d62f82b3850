//! Nodes on which tailgate chooses the GPU.

use jiff::Timestamp;
use tailgate_api::{
    ledger::{Claim, Entry},
    picker::Picker,
    pod::{Gpus, Template},
    report::{Choosing, ChoosingState, Facts, PodFacts, ReportedGpu},
};

use super::*;
use crate::{judge::Judge, words::Words};

/// With GPUs of four replicas, of which those with an odd index are unhealthy unless `all_healthy`.
fn choosing(gpus: u32, state: ChoosingState, all_healthy: bool) -> Site {
    let gpu = |index: u32| {
        let resource = (all_healthy || index.is_multiple_of(2)).then(|| "nvidia.com/gpu".into());
        ReportedGpu { uuid: format!("GPU-{index}").into(), resource }
    };
    let mut site = site(h200(gpus, 4), &[]);
    let choosing =
        Choosing { state, reason: String::new(), gpus: (0..gpus).map(gpu).collect(), lends: false };
    Arc::make_mut(&mut site.node).picker = Picker::reported(&choosing);
    site
}

fn indexes(site: &Site) -> Vec<String> {
    site.residents.iter().map(|pod| site.gpus_of(pod).map(String::from).unwrap_or_default()).collect()
}

#[test]
fn gpus_in_use_are_filled_first_and_unhealthy_ones_never() {
    let budgets =
        rules(json!({ "maxDF": 3 })).budgets().map(|budget| Budget::clone(budget)).collect::<Vec<_>>();
    let rules =
        Rules::new(CATALOG.clone(), budgets, Settings { max_busy_per_gpu: Some(0), ..Settings::default() });
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let pods = [agent(), batch(), agent(), batch(), batch(), batch(), batch(), light()];
    let site = pods.iter().fold(choosing(5, ChoosingState::Working, false), |site, pod| {
        assert!(judge.assess(&site, pod).is_open());
        judge.with(&site, pod)
    });
    assert_eq!(indexes(&site), ["0", "2", "0", "2", "2", "2", "4", "0"]);
    assert!(judge.broken(&site).is_empty());
    assert_eq!((judge.room(&site, &agent()), judge.room(&site, &batch())), (1, 3));
}

#[test]
fn a_pod_counts_on_the_gpu_that_it_really_got() {
    let rules = rules(json!({ "maxDF": 3 }));
    let (judge, batch) = (Judge::thorough(&rules, &PREDICTOR), batch());
    let mut site = judge.with(&judge.with(&choosing(2, ChoosingState::Working, true), &agent()), &batch);
    assert!(judge.broken(&site).is_empty());
    let facts = PodFacts { devices: [("main".into(), vec!["GPU-0".into()])].into(), ..PodFacts::default() };
    site.facts = Some(Arc::new(Facts { pods: [(batch.uid.clone(), facts)].into() }));
    assert_eq!(judge.broken(&site).len(), 1);
    let (_, words) = Words::new(&judge, &batch).placed(&site, &judge.standing(&site, &batch), &[]);
    assert!(words.contains("It got GPU 0, and not GPU 1"), "{words}");
}

#[test]
fn a_binding_takes_the_gpu_of_its_claim_and_spares_the_others() {
    let rules = rules(json!({ "maxDF": 3 }));
    let (judge, agent, mut site) =
        (Judge::thorough(&rules, &PREDICTOR), agent(), choosing(3, ChoosingState::Working, true));
    let gpu = |site: &Site, pod: &Pod| {
        judge.locate(site, pod).and_then(|pod| pod.template.gpus()).map(String::from)
    };
    for (claimed, for_batch) in [(2, "0"), (0, "1")] {
        let entry = Entry::new(
            &agent.on(&site.node, Gpus::new([claimed]).unwrap(), None),
            None,
            Timestamp::UNIX_EPOCH,
        );
        let entry = serde_json::from_value(json!(entry)).unwrap();
        site.claims = vec![Claim { pod: entry, takers: vec![agent.uid.clone()], victims: Vec::new() }];
        assert_eq!(
            (gpu(&site, &agent), gpu(&site, &batch())),
            (Some(claimed.to_string()), Some(for_batch.into()))
        );
    }
}

#[test]
fn a_node_is_closed_while_its_agent_restarts_and_judged_by_the_worst_case_without_one() {
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let restarting = choosing(2, ChoosingState::Restarting, true);
    assert!(
        judge.assess(&restarting, &agent()).opening.breached && judge.admit(&restarting, &agent()).is_err()
    );

    let mut site = judge.with(&judge.with(&choosing(2, ChoosingState::Working, true), &agent()), &batch());
    assert!(judge.assess(&site, &batch()).is_open());
    site.node = choosing(2, ChoosingState::Unavailable, true).node;
    assert!(!judge.assess(&site, &batch()).is_open());
}

#[test]
fn a_borrowed_gpu_takes_nobody_and_its_node_stays_open() {
    let rules = rules(json!({ "maxDF": 3 }));
    let (judge, copy) = (Judge::thorough(&rules, &PREDICTOR), pod("copy", json!({})));
    let entry: Template =
        serde_json::from_value(json!(copy.template.on(Gpus::new([0])).borrowing())).unwrap();
    let borrower = Pod { template: Arc::new(copy.template.placed_as(&entry)), ..copy.clone() };
    let tiny = pod("tiny", json!({ "class": "fft", "rate": 1, "gpuMemory": "1Mi" }));
    assert!(judge.assess(&site(h200(1, 4), &[copy]), &tiny).is_open());

    let single = site(h200(1, 4), std::slice::from_ref(&borrower));
    let reason = Words::new(&judge, &tiny).reason(&judge.admit(&single, &tiny).unwrap_err());
    assert!(reason.starts_with("its GPU is lent to default/copy"), "{reason}");
    let several = judge.with(&choosing(2, ChoosingState::Working, true).with(&borrower), &tiny);
    assert_eq!(indexes(&several), ["0", "1"]);
    assert!(judge.broken(&several).is_empty());
}

#[test]
fn a_pod_that_borrows_an_mps_gpu_is_not_over_its_cap() {
    let rules = rules(json!({ "maxDF": 3 }));
    let (judge, copy) = (Judge::thorough(&rules, &PREDICTOR), pod("copy", json!({})));
    let borrower = Pod { template: Arc::new(Template::clone(&copy.template).borrowing()), ..copy };
    let site = site(Pool { mps: true, ..h200(1, 4) }, &[borrower]);
    assert!(judge.broken(&site).is_empty());
    assert!(!judge.assess(&site, &light()).is_open());
}
