//! The flags of `tailgate profile`, and the plan that they describe.

use std::{num::NonZeroU16, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use tailgate_api::units::{Class, SharingMode, Span};
use tailgate_profiler::{
    experiment::{Member, Plan, Timing},
    jobs::copy::{Original, Target},
    workload::{Catalogue, CommandLine, Description, Prompts},
};

use crate::output::Format;

const USUAL_RUN: Duration = Duration::from_secs(10);
const MAIN_RUN: Duration = Duration::from_secs(30);

const EXAMPLES: &str = "\
Examples:
  tailgate profile deployment/router@200 -n agents --apply
  tailgate profile fft gemm
  tailgate profile search@100 big=gemm:size=8192,precision=bf16
  tailgate profile fft@200 --ladder 10
  tailgate profile fft@200 gemm,yield
  tailgate profile fft@200 gemm --sharing mps:2
  tailgate profile embed@50 --url 'http://127.0.0.1:{port}/embed' --bodies texts.jsonl -- ./serve --port {port}
  tailgate profile llm@2 --url 'http://127.0.0.1:{port}/v1' --prompt-tokens 1000 -- vllm serve MODEL --port {port}
  tailgate profile train -- python train.py
  tailgate profile -f workloads.yaml --mix 'embed@50 train' --mix 'embed@50 chat@5'
  tailgate profile fft@200 gemm --node gpu-1 --apply";

const DETAILS: &str = "\
The runs:
  Each tenant is a process of its own. A probe is a kernel that records when it is switched out. Probes run \
  together; then each class runs alone, and beside one probe and three; then the mixes. To show how it batches, \
  a server also runs at loads that double until it falls behind: up to three above its named rate, or else up to \
  six. If the last that it kept up with is far under its limit, one just under that follows. A batch command \
  has to keep running, and is paused (SIGSTOP) between its runs. \
  If its phases take more than 30s to come round, raise --max-time.

  After 0.5s of warm-up, a run lasts from 3s to --max-time. Ctrl-C ends every worker and command, keeps the \
  finished runs, and exits 2.

The figures:
  With a rate, requests arrive as a Poisson stream, and a mix replays the arrivals of the runs alone. Latency \
  counts from the planned arrival, and a slow answer delays no other request, up to 900 at once. Failed requests \
  are counted, and never timed. An answer that is streamed as server-sent events also gives the time to first \
  token and between tokens. A batch command's speed is its rate of launches, against that alone.

  Copies of a tenant share a row, whose REQ/S is for each copy. `too few` means that a p99 has fewer than the \
  368 requests that its interval takes. `saturated` means that the queue grew through the run.

  Captures and profiles keep a command's program, scripts and option names. They keep no value, variable, URL, \
  header, body or answer, since any may hold a secret.";

/// Measure workloads on a GPU, alone and sharing it, and write a capture, a report and profiles.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{DETAILS}\n\n{EXAMPLES}"))]
pub struct Args {
    /// Tenants to run alone, then together: [CLASS=]WORKLOAD[:SETTINGS][@RATE][,burst=N][,yield]. The built-in workloads are fft,
    /// gemm, gemm8k, search and decode. Without a rate, requests go back to back. With burst=N, they come N at a time on
    /// average. With yield, it runs as under `tailgate run --yield`, and the others are its servers. KIND/NAME[@RATE] runs a copy of a
    /// cluster's deployment, statefulset, job or pod, alone on an idle GPU.
    #[arg(value_name = "TENANT")]
    tenants: Vec<String>,
    /// A YAML file that describes your own workloads. With no tenant or mix named, each is profiled alone.
    ///
    /// Each YAML document is one workload. Its fields are class, command (a list of words, or a line for the shell;
    /// it runs in the file's folder), and, as the flags below describe them, url, method, headers (a map), body,
    /// bodies, model, promptTokens, outputTokens, ready, readyTimeout, timeout and image. With --node it needs a
    /// command and an image, or the field template: a pod template whose first container is the workload.
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// One more mix to measure, as tenants with spaces between them.
    #[arg(long = "mix", value_name = "TENANTS")]
    mixes: Vec<String>,
    /// Do not run the TENANTs together.
    #[arg(long)]
    alone: bool,
    /// Run each TENANT as 1 to N copies, in place of running them together.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=10))]
    ladder: Option<u8>,
    /// time-slicing, or mps:N to measure under the caps of the device plugin's MPS with N replicas. Here that starts
    /// an MPS daemon of its own, and in a cluster it uses the node's.
    #[arg(long, value_name = "MODE", default_value_t, conflicts_with = "from")]
    pub sharing: SharingMode,
    /// The longest that one run may take [default: 10s, but 30s for a server alone at its named rate, and for a
    /// batch command beside the probe].
    #[arg(long, value_name = "TIME")]
    max_time: Option<Span>,
    /// End a run once the 95% interval of every p99 is within this percentage. 0 always runs for --max-time.
    #[arg(long, value_name = "PERCENT", default_value_t = 5, value_parser = clap::value_parser!(u8).range(..=50))]
    tolerance: u8,
    /// The folder for the capture, its report and its profiles [default: capture-DATE-TIME].
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
    /// Measure nothing: print the figures of this capture, and write its report and profiles.
    #[arg(long, value_name = "CAPTURE", conflicts_with_all = ["tenants", "files", "mixes", "node"])]
    pub from: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value_t)]
    pub output: Format,
    /// The GPU, by its index in `nvidia-smi -L` or its UUID. Of a list, the first. A MIG instance cannot be profiled.
    #[arg(long, env = "CUDA_VISIBLE_DEVICES", default_value = "0")]
    pub device: String,
    /// dcgm-exporter's metrics page, for SM and DRAM activity. In a cluster it is looked for on the node.
    ///
    /// Add DCGM_FI_PROF_SM_ACTIVE to the exporter's counters, and set DCGM_EXPORTER_INTERVAL=1000.
    #[arg(long, value_name = "URL")]
    pub dcgm_exporter: Option<String>,
    #[command(flatten, next_help_heading = "Your own workload, as the first TENANT")]
    own: Own,
    #[command(flatten, next_help_heading = "In a cluster")]
    pub cluster: super::cluster::Args,
}

#[derive(clap::Args)]
struct Own {
    /// Where to send requests. {port}, here and in the command, stands for a free port. If it ends in /v1,
    /// /completions or /embeddings and there is no body, tailgate makes requests for OpenAI's API. For KIND/NAME a
    /// path will do [default: /v1, or / with a body].
    ///
    /// For /v1, tailgate takes the first of /chat/completions, /completions and /embeddings that answers. Its
    /// prompts are random words, one for each token. Answers are streamed, and held to their length by ignore_eos
    /// where the server allows it.
    #[arg(long)]
    url: Option<String>,
    /// The HTTP method [default: POST with a body, else GET]
    #[arg(short = 'X', long)]
    method: Option<String>,
    /// A header of every request. May be repeated.
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The body of every request.
    #[arg(long)]
    body: Option<String>,
    /// A JSON Lines file of bodies, sent in turn.
    ///
    /// It may have 64 MiB, or 1 MiB in a cluster. A prefix cache answers a repeated prompt too fast, so give enough
    /// for all the runs, or turn the cache off (vLLM: --no-enable-prefix-caching).
    #[arg(long, value_name = "FILE")]
    bodies: Option<PathBuf>,
    /// The model that tailgate's own requests name [default: the first that the server lists].
    #[arg(long)]
    model: Option<String>,
    /// The length of their prompts [default: 256].
    #[arg(long, value_name = "N")]
    prompt_tokens: Option<NonZeroU16>,
    /// The length of their answers [default: 32].
    #[arg(long, value_name = "N")]
    output_tokens: Option<NonZeroU16>,
    /// A URL or path that answers a GET once the server is ready [default: wait until a request succeeds].
    #[arg(long, value_name = "URL")]
    ready: Option<String>,
    /// How long the command may take to become ready [default: 10m].
    #[arg(long, value_name = "TIME")]
    ready_timeout: Option<Span>,
    /// After this long a request counts as failed [default: 30s].
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// The image that this workload ships in. A pod of its class with another image gets a warning.
    #[arg(long)]
    image: Option<String>,
    /// Starts the server. Without --url, it is a batch command.
    #[arg(last = true)]
    command: Vec<String>,
}

impl Own {
    fn prompts(&self) -> Prompts {
        let mut prompts = Prompts::default();
        prompts.model.clone_from(&self.model);
        (prompts.prompt_tokens, prompts.output_tokens) = (self.prompt_tokens, self.output_tokens);
        prompts
    }

    fn has_request(&self) -> bool {
        [&self.method, &self.body, &self.ready].into_iter().any(Option::is_some)
            || (self.bodies.is_some() || self.timeout.is_some() || !self.headers.is_empty())
            || self.prompts() != Prompts::default()
    }

    fn describe(&self, class: Class) -> anyhow::Result<Description> {
        let header = |text: &String| {
            let (name, value) = text.split_once(':').context("--header: write it as 'Name: value'")?;
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        };
        Ok(Description {
            class: Some(class),
            command: (!self.command.is_empty()).then(|| CommandLine::Words(self.command.clone())),
            url: self.url.clone(),
            method: self.method.clone(),
            headers: self.headers.iter().map(header).collect::<anyhow::Result<_>>()?,
            body: self.body.clone().map(Into::into),
            bodies: self.bodies.clone(),
            ready: self.ready.clone(),
            ready_timeout: self.ready_timeout,
            timeout: self.timeout,
            image: self.image.clone(),
            template: None,
        })
    }
}

impl Args {
    /// The workload of the cluster, if one is named.
    pub fn target(&self) -> anyhow::Result<Option<Target>> {
        let names_kind =
            |text: &&String| text.split(['@', ':']).next().is_some_and(|name| name.contains('/'));
        let Some(target) = self.tenants.iter().find(names_kind) else { return Ok(None) };
        let has_more = self.tenants.len() > 1 || !self.mixes.is_empty() || !self.files.is_empty();
        ensure!(
            !has_more && self.ladder.is_none() && self.own.command.is_empty() && self.own.image.is_none(),
            "{target} is profiled alone, and as the cluster has it: give no other tenant, mix, ladder, file, image or \
             command"
        );
        Ok(Some(target.parse()?))
    }

    pub fn plan_for(&self, original: &Original) -> anyhow::Result<Plan> {
        let definition = original.define(self.own.describe(original.class.clone())?, &self.own.prompts())?;
        self.timed(&[Member::new(definition, original.target.rate)], &[])
    }

    pub fn plan(&self) -> anyhow::Result<Plan> {
        let mut catalogue = self.catalogue()?;
        let names = match self.tenants.is_empty() && self.mixes.is_empty() {
            true => catalogue.classes().map(ToString::to_string).collect(),
            false => self.tenants.clone(),
        };
        let tenants: Vec<Member> = names.iter().map(|name| catalogue.member(name)).try_collect()?;
        let mut mixes: Vec<Vec<Member>> = match self.ladder {
            Some(height) => tenants.iter().flat_map(|tenant| Plan::ladder(tenant, height.into())).collect(),
            None if self.tenants.len() > 1 && !self.alone => vec![tenants.clone()],
            None => Vec::new(),
        };
        for mix in &self.mixes {
            let names = mix.split_whitespace().filter(|name| *name != "+");
            mixes.push(names.map(|name| catalogue.member(name)).try_collect()?);
        }
        if tenants.is_empty() && mixes.is_empty() {
            bail!("name what to profile, as in `tailgate profile fft gemm`; --help has more examples");
        }
        self.timed(&tenants, &mixes)
    }

    fn timed(&self, tenants: &[Member], mixes: &[Vec<Member>]) -> anyhow::Result<Plan> {
        let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
        let longest = self.max_time.map_or(USUAL_RUN, |time| time.0);
        ensure!(allowed.contains(&longest), "--max-time must be from 100ms to 1h");
        let tolerance = f64::from(self.tolerance) / 100.0;
        let plan = Plan::new(tenants, mixes, Timing { warm_up: Timing::WARM_UP, longest, tolerance })?;
        let plan = if self.max_time.is_none() { plan.with_main_runs_of(MAIN_RUN) } else { plan };
        let plan = plan.under(self.sharing)?;
        if self.cluster.node.is_some() {
            plan.refuse_yielding("with --node; run this on the GPU's machine")?;
        }
        if let Some(replicas) =
            self.sharing.mps_replicas().filter(|&replicas| plan.width() > replicas as usize)
        {
            bail!(
                "a mix has {} tenants, and {} has room for {replicas}; see --alone",
                plan.width(),
                self.sharing
            );
        }
        Ok(plan)
    }

    fn catalogue(&self) -> anyhow::Result<Catalogue> {
        let mut catalogue = Catalogue::default();
        for file in &self.files {
            for definition in Description::read(file)? {
                catalogue.define(definition)?;
            }
        }
        ensure!(
            self.own.url.is_some() || !self.own.has_request(),
            "the flags describe a request, which needs --url"
        );
        if self.own.url.is_some() || !self.own.command.is_empty() {
            let tenant = self.tenants.first();
            let tenant =
                tenant.context("name your workload's class first, as in `tailgate profile embed@50 ...`")?;
            let description =
                self.own.describe(tenant.split(['@', ',']).next().unwrap_or_default().parse()?)?;
            catalogue.define(description.define_with(&self.own.prompts(), None, "the flags")?)?;
        }
        Ok(catalogue)
    }
}
