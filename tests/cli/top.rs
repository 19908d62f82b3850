//! `top`, the report that draws it, and the checks of `doctor` that work on manifests.

use serde_json::json;
use tailgate_sandbox::{GpuNode, TestPod, assert_says, find, items};

use crate::harness::{ask, budget, node, on, run};

#[test]
fn free_slots_that_no_pod_could_take_are_unusable() {
    let manifests = [
        node("gpu-1"),
        node("gpu-2"),
        node("gpu-3"),
        budget("agent", 1),
        on("gpu-1", TestPod::agent("alone").annotate("tailgate.dev/gpu-memory", "2Gi")),
        on("gpu-2", TestPod::agent("crowded")),
        on("gpu-2", TestPod::batch("job")),
    ];
    let top = ask(&["top"], &manifests);
    let row = |name| find(&top["nodes"], "name", name);
    assert_eq!((&row("gpu-1")["freeSlots"], &row("gpu-1")["unusableSlots"]), (&json!(3), &json!(3)));
    assert_eq!(row("gpu-1")["tenants"][0]["memoryMiB"], 2048);
    assert_eq!(find(&row("gpu-2")["tenants"], "pod", "default/crowded")["state"], "over-budget");
    let room = |like| find(&row("gpu-3")["room"], "like", like)["pods"].clone();
    assert_eq!((room("default/crowded"), room("default/job")), (json!(1), json!(4)));
    assert_says(
        run(&["top"], &manifests).stdout,
        &["[+xxx]", "[!oxx]", "[....]", "default/crowded shares a GPU with default/job"],
    );
    assert_eq!(ask(&["top", "-n", "other"], &manifests)["nodes"], json!([]));
}

#[test]
fn idle_gpus_that_the_widest_pod_cannot_use_are_stranded() {
    let whole = |name| GpuNode { gpus: 4, replicas: 1, ..GpuNode::new(name) }.manifest();
    let mut wide = TestPod::gpu("wide");
    wide.0["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = 4.into();
    let top = ask(&["top"], &[whole("gpu-1"), whole("gpu-2"), on("gpu-1", TestPod::gpu("one")), wide.0]);
    let stranded: Vec<_> = items(&top["nodes"]).iter().map(|row| &row["strandedGpus"]).collect();
    assert_eq!(stranded, [3, 0]);
}

#[test]
fn the_report_is_offline_and_names_stay_text() {
    let name = "<script>alert(1)</script>";
    let manifests = [
        node("gpu-1"),
        node("gpu-2"),
        budget("agent", 3),
        on("gpu-1", TestPod::agent(name)),
        on("gpu-1", TestPod::batch("job")),
    ];
    let page = run(&["report", "--out", "-", "--price", "3"], &manifests).stdout;
    assert_says(&page, &["Heat map", "<svg", "slot counting", "Moves that end", "&lt;script&gt;"]);
    for outside in ["<script", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(outside), "the page has {outside}");
    }
}

#[test]
fn doctor_finds_what_manifests_can_show_and_skips_the_rest() {
    let healthy = [node("gpu-1"), budget("agent", 3), on("gpu-1", TestPod::agent("router"))];
    assert_eq!(run(&["doctor"], &healthy).code, 0);

    let faults = [
        GpuNode { model: "NVIDIA-L4".into(), ..GpuNode::new("unknown") }.manifest(),
        GpuNode::new("old").label("nvidia.com/cuda.driver-version.full", "535.1.2").manifest(),
        GpuNode::new("lying").label("nvidia.com/gpu.replicas", "1").manifest(),
        budget("agnet", 3),
        TestPod::gpu("typo").class("ftt", "1").0,
    ];
    let ran = run(&["doctor", "-o", "json"], &[&healthy[..], &faults].concat());
    assert_eq!(ran.code, 1);
    let checks = ran.json()["checks"].take();
    let says = |name, parts| assert_says(&find(&checks, "name", name)["findings"], parts);
    says("profiles", &["NVIDIA-L4 has no profile", "Class ftt", "Did you mean fft?"]);
    says("drivers", &["old: the driver is 535.1.2"]);
    says("labels", &["lying:", "the capacity is 4"]);
    says("budgets", &["default/agnet selects no GPU pod", "app=agent"]);
    assert_eq!(find(&checks, "name", "webhook")["status"], "skipped");
}

#[test]
fn a_cordon_and_audit_mode_are_pointed_out() {
    let mut cordoned = node("gpu-1");
    cordoned["spec"] = json!({"unschedulable": true});
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tailgate"}, "data": {"settings.yaml": "mode: Audit"}});
    let pods = [on("gpu-1", TestPod::agent("router")), on("gpu-1", TestPod::batch("job"))];
    let ran = run(&["top"], &[&[cordoned, settings, budget("agent", 3)], &pods[..]].concat());
    assert_says(ran.stdout, &["none: cordoned", "Their budgets evict nothing"]);
    assert_says(ran.stderr, &["audit mode"]);
}

#[test]
fn a_limit_in_milliseconds_stands_beside_the_bound_in_milliseconds() {
    let budget = tailgate_sandbox::budget("agent", json!({"maxDF": 100, "maxLatency": "5ms"}));
    let manifests =
        [node("gpu-1"), budget, on("gpu-1", TestPod::agent("router")), on("gpu-1", TestPod::batch("job"))];
    let top = ask(&["top"], &manifests);
    let deciding = &find(&top["nodes"][0]["tenants"], "state", "over-budget")["deciding"];
    assert_eq!((&deciding["unit"], &deciding["limit"]), (&json!("ms"), &json!(5.0)));
    assert!(deciding["upper"].as_f64() > Some(5.0));
    for command in [&["top"][..], &["explain", "router"]] {
        assert_says(run(command, &manifests).stdout, &[" ms (up to "]);
    }
}

#[test]
fn twelve_like_findings_take_one_line() {
    let nodes =
        (0..12).map(|number| GpuNode::new(format!("gpu-{number}")).label("nvidia.com/gpu.replicas", "1"));
    let pods = tailgate_sandbox::deployment(TestPod::gpu("lost").label("app", "lost").only_on("nowhere"), 12);
    let manifests: Vec<_> = nodes.map(|node| node.manifest()).chain([pods]).collect();
    let printed = run(&["check"], &manifests).stdout;
    assert_eq!(
        (printed.matches("the capacity is 4").count(), printed.matches("held: ").count()),
        (1, 1),
        "{printed}"
    );
    assert_says(printed, &["default/lost-2 and 9 more", "12 held"]);
}

#[test]
fn lending_shows_as_a_gain_before_and_as_time_lent_after() {
    let job = TestPod::batch("job").namespace("batch").annotate("tailgate.dev/gpu-memory", "8Gi");
    let before = |max_df| {
        [
            node("gpu-1"),
            node("gpu-2"),
            budget("agent", max_df),
            on("gpu-1", TestPod::agent("router")),
            on("gpu-2", job.clone()),
        ]
    };
    let gain = |max_df| ask(&["top"], &before(max_df))["gainByLending"]["gpus"].as_f64().unwrap();
    assert!(gain(10) > 0.5 && gain(10) < 1.0 && gain(1) == 0.0);
    assert_says(run(&["top"], &before(10)).stdout, &["speed 1.00", "If it yielded"]);

    let lending = GpuNode::new("gpu-1").label("tailgate.dev/yield", "true").manifest();
    let servers = [lending, budget("agent", 10), on("gpu-1", TestPod::agent("router"))];
    let held = ask(&["explain", "job"], &[&servers[..], std::slice::from_ref(&job.0)].concat());
    assert_eq!(held["pods"][0]["suggestions"][0]["change"], "yield");

    let after = [&servers[..], &[on("gpu-1", job.label("tailgate.dev/yield", "true"))]].concat();
    let top = ask(&["top"], &after);
    let speed = &find(&top["nodes"][0]["tenants"], "pod", "batch/job")["speed"];
    assert!(speed.as_f64() > Some(0.5) && items(&top["exposed"]).is_empty(), "{top:#}");
    assert_eq!([&top["namespaces"][0]["borrowedGpus"], &top["namespaces"][1]["lentGpus"]], [speed; 2]);
    assert_eq!(&ask(&["explain", "batch/job"], &after)["pods"][0]["speed"], speed);
    assert_says(run(&["top"], &after).stdout, &["[#y..]", "LENT"]);
    assert_says(run(&["report", "--out", "-"], &after).stdout, &["% lent", "BORROWED", " UTC"]);
}
