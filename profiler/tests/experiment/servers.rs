//! The load generator, against real HTTP servers.

use std::{
    convert::Infallible,
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use futures::{StreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_api::units::Metric;
use tailgate_profiler::{
    capture::{Kind, Run},
    experiment::Event,
    steady::Unsteady,
    summary::{Summary, run_title, short_runs},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    sync::Mutex,
    time::sleep,
};

use crate::{Bench, find};

async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("its address"));
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

fn highest_rate(capture: &tailgate_profiler::capture::Capture) -> f64 {
    capture.runs_of(Kind::Solo).filter_map(|run| run.tenants[0].rate().per_second()).fold(0.0, f64::max)
}

#[tokio::test]
async fn a_slow_answer_does_not_delay_the_next_request() {
    let url = serve(Router::new().route("/", get(|| sleep(Duration::from_millis(40))))).await;
    let capture = Bench::new().run(&format!("{{class: wide, url: '{url}'}}"), "wide@333").await.unwrap();
    let overlap = |title| {
        let requests = &find(&capture, Kind::Solo, title).tenants[0].requests;
        assert!(requests.iter().all(|request| request.response_ms() >= 40.0 && request.gpu_ms.is_none()));
        requests.windows(2).filter(|pair| pair[1].start_ms < pair[0].end_ms).count() as f64
            / requests.len() as f64
    };
    assert_eq!(overlap("wide@max"), 0.0);
    assert!(overlap("wide@333") > 0.8);
}

#[tokio::test]
async fn the_load_rises_until_a_server_falls_behind() {
    let turn = Arc::new(Mutex::new(()));
    let one_at_a_time = move || async move {
        let _turn = turn.lock().await;
        sleep(Duration::from_millis(4)).await;
    };
    let router = Router::new().route("/serial", get(one_at_a_time));
    let url = serve(router.route("/wide", get(|| sleep(Duration::from_millis(40))))).await;
    let [serial, wide] = ["serial", "wide"].map(|class| {
        let yaml = format!("{{class: {class}, url: '{url}/{class}'}}");
        async move { Bench::new().run(&yaml, class).await.unwrap() }
    });
    let (serial, wide) = tokio::join!(serial, wide);
    assert!(highest_rate(&serial) < 2.0 * 250.0, "it cannot serve more than 250 a second");
    assert!(highest_rate(&wide) > 25.0, "back to back it serves 25 a second at most");
}

#[tokio::test]
async fn a_named_rate_is_marked_and_also_run_beside_the_probe() {
    let url = serve(Router::new().route("/", get(|| sleep(Duration::from_millis(10))))).await;
    let capture = Bench::new().run(&format!("{{class: a, url: '{url}'}}"), "a@41").await.unwrap();
    let solos = capture.runs_of(Kind::Solo).map(|run| &run.tenants[0]);
    assert_eq!(solos.filter(|solo| solo.named).map(ToString::to_string).collect::<Vec<_>>(), ["a@41"]);
    assert!(!find(&capture, Kind::Turns, "a@41 + probe").tenants[1].pauses.is_empty());
    let short = short_runs(&capture);
    assert!(short.len() == 1 && short[0].ends_with("takes 368: that is --max-time 10s"), "{short:?}");
}

#[tokio::test]
async fn a_named_rate_is_checked_beside_two_neighbours_unless_they_cannot_load() {
    let url = serve(Router::new().route("/", get(|| sleep(Duration::from_millis(10))))).await;
    let (yaml, roomy, full) = (format!("{{class: a, url: '{url}'}}"), Bench::new(), Bench::new());
    fs::write(full.path("GPU-a/full"), "").unwrap();
    let (checked, unchecked) = tokio::join!(roomy.run(&yaml, "a@41"), full.run(&yaml, "a@41"));
    let (checked, unchecked) = (checked.unwrap(), unchecked.unwrap());
    let titles = checked.checks.iter().map(run_title).collect_vec();
    assert_eq!(titles, ["a@41 + busy-neighbour@max", "a@41 + light-neighbour@200"]);
    assert!(checked.checks.iter().flat_map(|run| &run.tenants).all(|tenant| !tenant.requests.is_empty()));
    assert_eq!(checked.runs_of(Kind::Mix).count(), 0, "a check is never scored");
    assert!(unchecked.checks.is_empty() && unchecked.runs_of(Kind::Turns).count() == 3);
}

#[tokio::test]
async fn a_run_with_a_stall_is_measured_again() {
    let asked = Arc::new(AtomicUsize::new(0));
    let compiles_once = move || async move {
        sleep(Duration::from_millis(if asked.fetch_add(1, Ordering::Relaxed) == 30 { 500 } else { 5 })).await;
    };
    let (url, mut bench) = (serve(Router::new().route("/", get(compiles_once))).await, Bench::new());
    bench.timing.longest = Duration::from_millis(1500);
    let (plan, mut causes) = (bench.plan(&format!("{{class: a, url: '{url}'}}"), "a"), Vec::new());
    let tell = |event| match event {
        Event::Repeats { cause, .. } => causes.push(cause),
        Event::Saved { title, .. } if title == "a@max alone" => bench.interrupt.cancel(),
        _ => {}
    };
    bench.run_at(&mut bench.local(), plan, tell).await.unwrap_err();
    assert!(matches!(causes[0], Unsteady::Stalled { longest_ms: 500.0.. }), "{causes:?}");
    let capture = bench.capture();
    assert!(
        find(&capture, Kind::Solo, "a@max").tenants[0]
            .requests
            .iter()
            .all(|request| request.response_ms() < 500.0)
    );
}

#[tokio::test]
async fn no_body_is_sent_twice_until_all_were_and_then_a_run_says_so() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let answer = move |body: String| async move {
        log.lock().await.push(body);
        sleep(Duration::from_millis(10)).await;
    };
    let (url, bench) = (serve(Router::new().route("/", post(answer))).await, Bench::new());
    // The first run, back to back, has time for 36 at most.
    fs::write(bench.path("bodies.jsonl"), (0..40).map(|number| format!("{number}\n")).join("")).unwrap();
    let capture =
        bench.run(&format!("{{class: a, url: '{url}', bodies: bodies.jsonl}}"), "a@200").await.unwrap();
    let counts = seen.lock().await.iter().cloned().counts();
    let (fewest, most) = counts.values().minmax().into_option().unwrap();
    assert!(counts.len() == 40 && most - fewest <= 1, "{counts:?}");
    let warns = |run: &Run| run.warnings.iter().any(|warning| warning.contains("--no-enable-prefix-caching"));
    assert!(!warns(find(&capture, Kind::Solo, "a@max")) && capture.runs.iter().any(warns));
}

/// Profiles a server that has only `path` and refuses what `refuses` picks. Returns the bodies that it answered.
async fn made_up(
    path: &str,
    fields: &str,
    refuses: fn(&Value) -> bool,
) -> Result<(Vec<Value>, String), String> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let answer = move |body: String| async move {
        let body = serde_json::from_str(&body).expect("a JSON body");
        if refuses(&body) {
            return StatusCode::UNPROCESSABLE_ENTITY;
        }
        log.lock().await.push(body);
        sleep(Duration::from_millis(10)).await;
        StatusCode::OK
    };
    let models = get(|| async { json!({"data": [{"id": "listed"}]}).to_string() });
    let url = serve(Router::new().route("/v1/models", models).route(path, post(answer))).await;
    let capture = Bench::new().run(&format!("class: a\nurl: {url}{fields}"), "a@50").await?;
    Ok((seen.lock().await.clone(), capture.runs.iter().flat_map(|run| &run.warnings).join("\n")))
}

#[tokio::test]
async fn a_server_with_the_api_of_openai_needs_no_body() {
    let (chat, strict, embeddings, other) = tokio::join!(
        made_up("/v1/chat/completions", "/v1/chat/completions\npromptTokens: 40\noutputTokens: 7", |_| false),
        made_up("/v1/completions", "/v1", |body| body.get("ignore_eos").or(body.get("model")).is_some()),
        made_up("/v1/embeddings", "/v1/\nmodel: given", |_| false),
        made_up("/predict", "/v1", |_| false),
    );
    let (bodies, warnings) = chat.unwrap();
    let prompts = bodies.iter().map(|body| body["messages"][0]["content"].as_str().unwrap().split(' '));
    assert!(bodies.len() > 20 && prompts.clone().all(|words| words.count() == 40));
    assert!(prompts.map(|mut words| words.by_ref().take(8).join(" ")).all_unique());
    let rest = ["model", "max_tokens", "stream", "ignore_eos"].map(|field| &bodies[0][field]);
    assert_eq!(json!(rest), json!(["listed", 7, true, true]));
    assert!(!warnings.contains("ignore_eos") && !warnings.contains("again"), "{warnings}");

    let (bodies, warnings) = strict.unwrap();
    assert_eq!(bodies[0]["prompt"].as_str().unwrap().split(' ').count(), 256);
    assert!(warnings.contains("its answers may end before 32 tokens"), "{warnings}");
    let body = &embeddings.unwrap().0[0];
    assert_eq!(*body, json!({"model": "given", "input": body["input"].as_str().unwrap()}));
    assert!(
        other.unwrap_err().ends_with("(404 Not Found): give its path with --url, and --body or --bodies")
    );
}

/// So does `transformers serve` when it cannot list its models.
#[tokio::test]
async fn a_server_may_drop_the_connection_after_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1/embeddings", listener.local_addr().unwrap());
    let answer = |mut connection: tokio::net::TcpStream| async move {
        let (mut request, mut has_failed) = (vec![0; 1 << 16], false);
        while connection.read(&mut request).await.is_ok_and(|read| read > 0) && !has_failed {
            has_failed = request.starts_with(b"GET");
            let status = if has_failed { "500 Internal Server Error" } else { "200 OK" };
            sleep(Duration::from_millis(10)).await;
            connection
                .write_all(format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").as_bytes())
                .await
                .ok();
        }
    };
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(answer(connection));
        }
    });
    let capture = Bench::new().run(&format!("{{class: a, url: '{url}'}}"), "a@50").await.unwrap();
    assert!(!find(&capture, Kind::Solo, "a@max").tenants[0].requests.is_empty());
}

#[tokio::test]
async fn a_stream_of_an_unknown_format_is_not_waited_for() {
    let answer = || async { ([("content-type", "text/event-stream")], "data: {\"piece\": 1}\n\n") };
    let url = serve(Router::new().route("/", get(answer))).await;
    let error = Bench::new().run(&format!("{{class: a, url: '{url}'}}"), "a").await.unwrap_err();
    assert!(error.starts_with("a: its stream is in an unknown format"), "{error}");
}

#[tokio::test]
async fn failed_requests_are_counted_and_never_timed() {
    let answer = |headers: HeaderMap, body: String| async move {
        assert_eq!(
            (&headers["x-key"], &headers["content-type"]),
            (&"1".parse().unwrap(), &"application/json".parse().unwrap())
        );
        if body.contains("bad") {
            return (StatusCode::SERVICE_UNAVAILABLE, "out of\nmemory");
        }
        sleep(Duration::from_millis(10)).await;
        (StatusCode::OK, "")
    };
    let url = serve(Router::new().route("/", post(answer))).await;
    let bench = Bench::new();
    fs::write(bench.path("bodies.jsonl"), "\"good\"\n\"bad\"\n").unwrap();
    let yaml = format!("{{class: flaky, url: '{url}', headers: {{X-Key: '1'}}, bodies: bodies.jsonl}}");
    let capture = bench.run(&yaml, "flaky").await.unwrap();
    let run = find(&capture, Kind::Solo, "flaky@max");
    let tenant = &run.tenants[0];
    assert!(tenant.failed > 0 && tenant.failed.abs_diff(tenant.requests.len() as u64) <= 2);
    assert!(tenant.requests.iter().all(|request| request.response_ms() >= 10.0));
    // The server's own words may repeat a key, so the capture has only its status.
    assert!(run.warnings[0].ends_with("failed, the first with: 503 Service Unavailable"));
}

#[tokio::test]
async fn a_stream_has_a_time_for_each_token() {
    let answer = || async {
        let token = r#"{"choices":[{"delta":{"content":"a"}}]}"#;
        let events = [r#"{"choices":[{"delta":{"role":"assistant"}}]}"#, token, token, token, "[DONE]"];
        let events = stream::iter(events).then(|data| async move {
            sleep(Duration::from_millis(5)).await;
            Ok::<_, Infallible>(format!("data: {data}\n\n"))
        });
        ([("content-type", "text/event-stream; charset=utf-8")], Body::from_stream(events))
    };
    let url = serve(Router::new().route("/", post(answer))).await;
    let capture = Bench::new()
        .run(&format!("{{class: llm, url: '{url}', body: {{stream: true}}}}"), "llm")
        .await
        .unwrap();
    let requests = &find(&capture, Kind::Solo, "llm@max").tenants[0].requests;
    assert!(
        requests.iter().all(|request| request.tokens_ms.len() == 3 && request.first_token_ms() >= Some(10.0))
    );
    assert_eq!(Summary::of(&capture).rows[..3].iter().map(|row| row.metric).collect::<Vec<_>>(), Metric::ALL);
}

#[tokio::test]
async fn a_server_is_waited_for_but_a_refusal_is_final() {
    let asked = Arc::new(AtomicUsize::new(0));
    let health = move || async move {
        if asked.fetch_add(1, Ordering::Relaxed) < 3 { StatusCode::NOT_FOUND } else { StatusCode::OK }
    };
    let refuse = || async { (StatusCode::UNAUTHORIZED, "no key") };
    let url = serve(Router::new().route("/health", get(health)).route("/", get(refuse))).await;
    let error =
        Bench::new().run(&format!("{{class: a, url: '{url}/', ready: /health}}"), "a").await.unwrap_err();
    assert_eq!(error, "a: the server refuses the request: 401 Unauthorized no key");

    let yaml = "{class: a, url: 'http://127.0.0.1:{port}', command: 'echo on {port}; sleep 60', readyTimeout: 300ms}";
    let error = Bench::new().run(yaml, "a").await.unwrap_err();
    assert!(error.starts_with("a: not ready after 300ms") && error.contains("Connection refused"), "{error}");
    assert!(error.rsplit_once("| on ").unwrap().1.parse::<u16>().is_ok(), "{error}");
}

#[tokio::test]
async fn dcgm_exporter_fills_in_the_activity() {
    let page = "DCGM_FI_PROF_SM_ACTIVE{gpu=\"0\",UUID=\"GPU-a\",pod=\"one\"} 0.25\n";
    let url = serve(Router::new().route("/metrics", get(move || async move { page }))).await;
    let bench = Bench::new();
    let mut site = bench.local();
    site.dcgm_exporter = Some(format!("{url}/metrics"));
    bench.run_at(&mut site, bench.plan("", "fft"), drop).await.unwrap();
    let capture = bench.capture();
    assert!(
        capture.runs.iter().flat_map(|run| &run.samples).any(|sample| sample.sm_active_percent == Some(25.0))
    );
}
