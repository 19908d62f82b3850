//! What must hold for any input to the parsers, one function for each fuzz target. None may panic, and each returns
//! whether the input was accepted. `tests/cli/fuzz.rs` compiles this file too, and runs the seeds through it.

// These two are private to their crates.
#[path = "../../src/args/named.rs"]
mod named;
#[path = "../../profiler/src/worker/stream.rs"]
mod stream;

use std::{
    fmt::{Debug, Display},
    fs,
    str::FromStr,
    sync::LazyLock,
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tailgate_api::{
    pod::{Gpus, Template},
    profile::{Histogram, command_outline},
    units::{
        Burst, Class, Df, GpuSetup, MemoryNeed, Metric, Percentile, Rate, SharingMode, Span, Wait,
        parse_quantity,
    },
};
use tailgate_cluster::{Cluster, object::PodObject};
use tailgate_model::Predictor;
use tailgate_plan::DryRun;
use tailgate_profiler::{
    capture::Capture,
    fit::fit,
    summary::Summary,
    workload::{Builtin, Catalogue},
};
use tailgate_verdict::judge::Judge;
use tailgate_yield::Pages;

/// Values are stored as the text that they print as, so that text must read as the same value.
fn reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) -> bool {
    let Ok(value) = text.parse::<T>() else { return false };
    let printed = value.to_string();
    assert_eq!(printed.parse().ok(), Some(value), "{text:?} prints as {printed:?}");
    true
}

/// One value, read as each unit.
pub fn units(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let readers: [fn(&str) -> bool; 14] = [
        reads_back::<Burst>,
        reads_back::<Class>,
        reads_back::<Df>,
        reads_back::<GpuSetup>,
        reads_back::<Gpus>,
        reads_back::<Histogram>,
        reads_back::<MemoryNeed>,
        reads_back::<Percentile>,
        reads_back::<Rate>,
        reads_back::<SharingMode>,
        reads_back::<Span>,
        reads_back::<Wait>,
        |text| text.parse::<Metric>().is_ok(),
        |text| parse_quantity(text).is_some(),
    ];
    readers.map(|read| read(text.trim_end_matches('\n'))).contains(&true)
}

/// Tenants of `predict` or `profile`, one on each line.
pub fn tenants(input: &[u8]) -> bool {
    let (mut catalogue, mut accepted) = (Catalogue::default(), true);
    for text in String::from_utf8_lossy(input).lines() {
        reads_back::<Builtin>(text);
        let (named, member) = (text.parse::<named::Named>().ok(), catalogue.member(text).ok());
        if let Some(member) = &member {
            let printed = member.to_string();
            assert_eq!(catalogue.member(&printed).ok().as_ref(), Some(member));
            let again = printed.parse::<named::Named>().expect("`predict` takes what `profile` prints");
            assert_eq!((&again.class, again.rate), (member.class(), Some(member.rate)));
        }
        accepted &= named.is_some() || member.is_some();
    }
    accepted
}

/// `capture.json`, then `1.csv`, `2.csv` and so on, with a `~` between them.
pub fn captures(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().expect("a scratch folder");
    for (number, content) in input.split(|&byte| byte == b'~').take(8).enumerate() {
        let name = if number == 0 { "capture.json".into() } else { format!("{number}.csv") };
        fs::write(folder.path().join(name), content).expect("a scratch file");
    }
    let Ok(capture) = Capture::read(folder.path()) else { return false };
    Summary::of(&capture).write_csv(std::io::sink()).expect("a summary can be written");
    if let Ok(profiles) = fit(&capture) {
        let yaml = profiles.to_yaml().expect("profiles can be written");
        Cluster::parse("profiles", &yaml).expect("what `fit` writes can be read");
    }
    true
}

/// A server's answer. Where the network cuts it must not matter.
pub fn streams(input: &[u8]) -> bool {
    let read = |size: usize| {
        let mut stream = stream::TokenStream::default();
        let fed = input.chunks(size).try_for_each(|chunk| stream.feed(chunk, 0.0));
        fed.and_then(|()| stream.finish(0.0)).map_err(|error| error.to_string())
    };
    let whole = read(usize::MAX);
    assert_eq!(read(1), whole);
    whole.is_ok()
}

/// The annotations and limits of HAMi and KAI, one on each line in the order below. An empty line leaves one out.
pub fn stacks(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let mut map = |keys: &[&str]| -> Value {
        let given = keys.iter().zip(&mut lines).filter(|(_, value)| !value.is_empty());
        given.map(|(key, value)| (*key, value)).collect()
    };
    let of_node = map(&["hami.io/node-nvidia-register"]);
    let of_pod = map(&[
        "hami.io/vgpu-devices-allocated",
        "nvidia.com/use-gpuuuid",
        "nvidia.com/nouse-gpuuuid",
        "gpu-fraction",
        "gpu-memory",
        "gpu-fraction-num-devices",
        "gpu-fraction-container-name",
    ]);
    let limits =
        map(&["nvidia.com/gpu", "nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores"]);
    let pod = |name: &str, node: Option<&str>| {
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "annotations": of_pod, "labels": {"kai.scheduler/queue": "team"}},
            "spec": {
                "nodeName": node,
                "initContainers": [{"name": "init"}],
                "containers": [{"name": "main", "resources": {"limits": limits}}],
            },
        })
    };
    let labels = json!({"nvidia.com/gpu.product": "NVIDIA-H200", "nvidia.com/gpu.count": "2"});
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "gpu", "annotations": of_node, "labels": labels},
        "status": {"allocatable": {"nvidia.com/gpu": if of_node == json!({}) { "2" } else { "20" }}},
    });
    manifests(json!([node, pod("bound", Some("gpu")), pod("new", None)]).to_string().as_bytes())
}

/// What `check` does with a file.
pub fn manifests(input: &[u8]) -> bool {
    static PREDICTOR: LazyLock<Predictor> = LazyLock::new(Predictor::default);
    let Ok(cluster) = Cluster::parse("input", &String::from_utf8_lossy(input)) else { return false };
    let world = cluster.world();
    let judge = Judge::thorough(&world.rules, &PREDICTOR);
    !DryRun::of(&judge, &world).place_all(&world.waiting).is_empty()
}

/// A container: its image, then `NAME=value` for each variable, then an empty line, then each argument on a line.
pub fn engines(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let image = lines.next();
    let variables = lines.by_ref().map_while(|line| line.split_once('='));
    let env: Vec<_> = variables.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let args: Vec<_> = lines.collect();
    command_outline(&args.join(" "));
    let resources = json!({"limits": {"nvidia.com/gpu": 1}});
    let container = json!({"image": image, "env": env, "args": args, "resources": resources});
    let object = PodObject::deserialize(json!({"spec": {"containers": [container]}})).expect("a valid pod");
    let (pod, _) = object.gpu_pod().expect("it asks for a GPU");
    let stored = serde_json::to_string(&pod.template).expect("a ledger can hold it");
    let read: Template = serde_json::from_str(&stored).expect("a ledger can be read");
    assert_eq!(read.engines, pod.template.engines);
    pod.template.engines.as_ref().inspect(|engines| assert!(engines.share > 0)).is_some()
}

/// A page's name on a line, and then two contents of equal length, which a reader sees one after the other.
pub fn pages(input: &[u8]) -> bool {
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return false };
    let (name, contents) = (String::from_utf8_lossy(&input[..end]).replace('/', ""), &input[end + 1..]);
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let read = |content: &[u8]| {
        fs::write(folder.path().join(&name), content).ok()?;
        // A page counts only while its writer holds a lock on it.
        let page = fs::File::options().write(true).open(folder.path().join(&name)).ok()?;
        let lock = libc::flock { l_type: libc::F_WRLCK as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        fcntl(&page, FcntlArg::F_OFD_SETLK(&lock)).ok()?;
        Pages::at(folder.path().to_string_lossy()).processes().expect("the folder can be read").pop()
    };
    let (earlier, later) = contents.split_at(contents.len() / 2);
    let Some((earlier, later)) = read(earlier).zip(read(later)) else { return false };
    assert!(later.busy_share(&earlier).is_none_or(|share| (0.0..=1.0).contains(&share)));
    assert!(later.launches_per_second(&earlier).is_none_or(f64::is_finite));
    std::hint::black_box((later.is_stopped(), later.time_to_yield(), later.memory()));
    true
}
