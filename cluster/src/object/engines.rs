//! Recognises the engines that take a share of the GPU's memory at their start, and reads that share.

use itertools::Itertools;
use tailgate_api::{pod::Engines, units::MemoryNeed};

use super::launch::Launch;

struct Engine {
    name: &'static str,
    /// Words of a command that start it. A space stands between two words.
    programs: &'static [&'static str],
    /// Words in the names of its images.
    images: &'static [&'static str],
    /// The flags that set its share, spelt with `-`. Some engines take `_` as well.
    flags: &'static [&'static str],
    /// Flags that other programs have too, and so do not tell that it is this one.
    shared_flags: &'static [&'static str],
    variables: &'static [&'static str],
    /// Variables that the engine does not read, and that the start scripts of some images turn into its flag.
    script_variables: &'static [&'static str],
    /// Each variable, with the values at which the engine allocates only as it goes.
    grows_with: &'static [(&'static str, &'static [&'static str])],
    /// The share that it takes by default, in percent.
    default: u32,
    insists: bool,
    /// It counts what its neighbours take against its own share, so any neighbour shrinks it.
    takes_all: bool,
}

const NONE: Engine = Engine {
    name: "",
    programs: &[],
    images: &[],
    flags: &[],
    shared_flags: &[],
    variables: &[],
    script_variables: &[],
    grows_with: &[],
    default: 100,
    insists: false,
    takes_all: false,
};

/// Words in the names of the NIMs that serve no language model, and take only what they need.
const OTHER_NIMS: [&str; 10] =
    ["embed", "rerank", "asr", "tts", "riva", "parakeet", "ocr", "elements", "structure", "clip"];

const ENGINES: [Engine; 8] = [
    Engine {
        name: "NIM",
        images: &["nim/"],
        shared_flags: &["--gpu-memory-utilization"],
        variables: &["NIM_GPU_MEMORY_UTILIZATION", "NIM_KVCACHE_PERCENT"],
        default: 90,
        insists: true,
        ..NONE
    },
    Engine {
        name: "vLLM",
        programs: &[
            "vllm serve",
            "vllm run-batch",
            "vllm.entrypoints",
            "dynamo.vllm",
            "vllm_tgis_adapter",
            "huggingfaceserver",
        ],
        images: &["vllm", "huggingfaceserver"],
        flags: &["--gpu-memory-utilization"],
        shared_flags: &["--device-memory-utilization"],
        script_variables: &[
            "GPU_MEMORY_UTILIZATION",
            "VLLM_GPU_MEMORY_UTILIZATION",
            "OPTION_GPU_MEMORY_UTILIZATION",
            "SM_VLLM_GPU_MEMORY_UTILIZATION",
        ],
        default: 92,
        insists: true,
        ..NONE
    },
    // This engine works its default out from the GPU and the model. The figure is about what that comes to.
    Engine {
        name: "SGLang",
        programs: &["sglang serve", "sglang.launch_server", "dynamo.sglang"],
        images: &["sglang"],
        flags: &["--mem-fraction-static"],
        script_variables: &["MEM_FRACTION_STATIC", "SM_SGLANG_MEM_FRACTION_STATIC"],
        default: 90,
        ..NONE
    },
    Engine {
        name: "TGI",
        programs: &["text-generation-launcher"],
        images: &["text-generation-inference", "tgi"],
        flags: &["--cuda-memory-fraction"],
        variables: &["CUDA_MEMORY_FRACTION"],
        takes_all: true,
        ..NONE
    },
    Engine {
        name: "LMDeploy's KV cache",
        programs: &["lmdeploy serve"],
        images: &["lmdeploy"],
        flags: &["--cache-max-entry-count"],
        default: 80,
        ..NONE
    },
    Engine {
        name: "TensorRT-LLM's KV cache",
        programs: &["trtllm-serve", "dynamo.trtllm"],
        images: &["tensorrt-llm", "tensorrt-llm/release", "tensorrtllm", "trtllm"],
        flags: &[
            "--kv-cache-free-gpu-memory-fraction",
            "--kv-cache-free-gpu-mem-fraction",
            "--free-gpu-memory-fraction",
        ],
        default: 90,
        ..NONE
    },
    Engine {
        name: "JAX",
        images: &["jax"],
        variables: &["XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"],
        grows_with: &[
            ("XLA_PYTHON_CLIENT_PREALLOCATE", &["false", "False", "0"]),
            ("XLA_PYTHON_CLIENT_ALLOCATOR", &["platform", "Platform", "PLATFORM"]),
        ],
        default: 75,
        ..NONE
    },
    // This engine takes all the free memory, but for a reserve.
    Engine {
        name: "TensorFlow",
        programs: &["tensorflow_model_server"],
        images: &["tensorflow", "tensorflow/serving", "tf2-gpu", "tf-gpu"],
        flags: &["--per-process-gpu-memory-fraction"],
        grows_with: &[("TF_FORCE_GPU_ALLOW_GROWTH", &["true"])],
        default: 95,
        ..NONE
    },
];

/// Adds what a GPU container takes to the engines of its pod.
pub(super) fn add(engines: &mut Engines, image: &str, launch: &Launch) {
    // The surest sign comes first, since an image may hold several engines.
    let signs: [&dyn Fn(&Engine) -> bool; 4] = [
        &|engine| !engine.starts(&launch.words).is_empty() || flag(engine.flags, &launch.words).is_some(),
        &|engine| engine.is_set_up_in(launch),
        &|engine| engine.is_in(image),
        &|engine| flag(engine.flags, &launch.words_in_env).is_some(),
    ];
    let engine = signs.iter().find_map(|sign| ENGINES.iter().find(|engine| sign(engine)));
    let Some(engine) = engine.filter(|engine| !engine.grows(launch)) else {
        engines.other_containers += 1;
        return;
    };
    let starts = engine.starts(&launch.words);
    let bounds = [0].into_iter().chain(starts.iter().skip(1).copied()).chain([launch.words.len()]);
    let runs = bounds.tuple_windows().map(|(from, to)| engine.share(&launch.words[from..to], launch, image));
    // A script may start two servers side by side, or choose one of them.
    let runs = match launch.words.iter().any(|word| word == "&") {
        true if starts.iter().any(|&start| is_in_a_loop(&launch.words, start)) => {
            vec![(Engines::WHOLE, "at most: a loop starts it several times".into())]
        }
        true => runs.collect_vec(),
        false => runs.max().into_iter().collect(),
    };
    for (share, source) in runs {
        engines.share = engines.share.saturating_add(share);
        let share = MemoryNeed::Share(share as u16);
        engines
            .sources
            .push(format!("{} takes {share} of the GPU's memory at its start ({source})", engine.name));
    }
    // The sources go into the ledger, which must stay small.
    engines.sources.truncate(4);
    engines.insists |= engine.insists;
}

/// Whether the command at `start` is put in the background by the body of a shell's loop.
fn is_in_a_loop(words: &[String], start: usize) -> bool {
    let is_bound = |word: &&String| *word == "do" || *word == "done";
    words[..start].iter().rfind(is_bound).is_some_and(|word| word == "do")
        && words[start..].iter().take_while(|word| *word != "done").any(|word| word == "&")
}

/// The last of the flags among the words, with the value. Python's parsers also take the start of a flag.
fn flag<'w>(flags: &[&'static str], words: &'w [String]) -> Option<(&'static str, &'w str)> {
    const UNAMBIGUOUS: usize = "--mem-fraction".len();
    words.iter().enumerate().rev().filter(|(_, word)| word.starts_with("--")).find_map(|(at, word)| {
        let next = words.get(at + 1).map_or("", String::as_str);
        let (typed, value) = word.split_once('=').unwrap_or((word, next));
        let typed = typed.replace('_', "-");
        let is_meant = |flag: &&&str| typed.len() >= UNAMBIGUOUS && flag.starts_with(&typed);
        Some((*flags.iter().find(is_meant)?, value))
    })
}

impl Engine {
    /// The positions of the words that start it.
    fn starts(&self, words: &[String]) -> Vec<usize> {
        let is_start = |at: &usize| {
            let word = words[*at].rsplit('/').next().unwrap_or_default();
            self.programs.iter().any(|program| match program.split_once(' ') {
                Some((first, second)) => {
                    word == first && words.get(at + 1).is_some_and(|next| next == second)
                }
                None => {
                    word.strip_prefix(program).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                }
            })
        };
        (0..words.len()).filter(is_start).collect()
    }

    fn is_set_up_in(&self, launch: &Launch) -> bool {
        let switches = self.grows_with.iter().map(|(name, _)| name);
        let mut names = self.variables.iter().chain(self.script_variables).chain(switches);
        // Images set a switch against an engine that they only happen to hold.
        !self.grows(launch) && names.any(|name| launch.env.contains_key(*name))
    }

    fn is_in(&self, image: &str) -> bool {
        let image = image.to_ascii_lowercase().replace('_', "-");
        // The registry and the owner say nothing of what runs.
        let name = image.rsplit('/').next().unwrap_or_default();
        self.images.iter().any(|known| {
            if *known == "nim/" {
                return image.split('/').contains(&"nim")
                    && !OTHER_NIMS.iter().any(|word| name.contains(word));
            }
            let text = if known.contains('/') { &image } else { name };
            let is_apart = |c: Option<char>| c.is_none_or(|c| !c.is_ascii_alphabetic());
            text.match_indices(known).any(|(at, _)| {
                is_apart(text[..at].chars().next_back()) && is_apart(text[at + known.len()..].chars().next())
            })
        })
    }

    fn grows(&self, launch: &Launch) -> bool {
        self.grows_with
            .iter()
            .any(|(name, values)| launch.env.get(*name).is_some_and(|set| values.contains(&set.as_str())))
    }

    /// The share of the run that `words` start, and where it comes from.
    fn share(&self, words: &[String], launch: &Launch, image: &str) -> (u32, String) {
        if self.takes_all {
            return (
                Engines::WHOLE,
                "whatever its fraction, since it counts its neighbours against that".into(),
            );
        }
        let is_upstream = ["vllm/vllm-openai", "lmsysorg/sglang"].iter().any(|name| image.contains(name));
        let may_have_script = !is_upstream && self.starts(words).is_empty();
        let mut names = self.variables.iter().chain(self.script_variables.iter().filter(|_| may_have_script));
        let variable = names.find_map(|name| Some((*name, launch.env.get(*name)?.as_str())));
        let flags = [self.flags, self.shared_flags].concat();
        // A start script that the pod does not show may take its flags from any variable.
        let flag =
            flag(&flags, words).or_else(|| flag(&flags, &launch.words_in_env).filter(|_| may_have_script));
        let unseen = self.variables.last().filter(|_| launch.has_more_env).map(|name| (*name, ""));
        // A variable that the pod does not show may hold any flag.
        let is_hidden =
            |pair: &[String]| pair[1].starts_with('$') && !pair[0].starts_with("--") && launch.has_more_env;
        let hidden =
            self.flags.first().filter(|_| words.windows(2).skip(2).any(is_hidden)).map(|flag| (*flag, ""));
        let Some((setting, value)) = flag.or(variable).or(unseen).or(hidden) else {
            return self.by_default(image);
        };
        match value.split([';', '&', '|', ')']).next().unwrap_or_default().trim().parse::<f64>() {
            // TensorFlow takes 0 to mean its default.
            Ok(0.0) => self.by_default(image),
            Ok(fraction) if fraction > 0.0 => (
                ((fraction * f64::from(Engines::WHOLE)).round() as u32).clamp(1, Engines::WHOLE),
                setting.into(),
            ),
            _ => (Engines::WHOLE, format!("at most: the value of {setting} cannot be read from the pod")),
        }
    }

    fn by_default(&self, image: &str) -> (u32, String) {
        let minor = || image.split_once("vllm-openai:v0.")?.1.split('.').next()?.parse::<u32>().ok();
        let (percent, note) = match (self.name, minor()) {
            ("vLLM", Some(..20)) => (90, ""),
            ("vLLM", Some(34..)) => (100, ""),
            ("vLLM", None) => (self.default, ", which is 90% before v0.20 and 100% from v0.34"),
            _ => (self.default, ""),
        };
        let setting = self.flags.first().or(self.variables.last()).unwrap_or(&"");
        (percent * 100, format!("its default{note}; {setting} lowers it"))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use crate::object::PodObject;

    fn share(containers: &[Value]) -> Option<u32> {
        let with_gpu = |container: &Value| {
            let mut container = container.clone();
            container["resources"] = json!({ "limits": { "nvidia.com/gpu": 1 } });
            container
        };
        let spec = json!({ "containers": containers.iter().map(with_gpu).collect::<Vec<_>>() });
        let (pod, _) = PodObject::deserialize(json!({ "spec": spec })).unwrap().gpu_pod().unwrap();
        let stored = serde_json::to_value(&pod.template).unwrap();
        let read: tailgate_api::pod::Template = serde_json::from_value(stored).unwrap();
        assert_eq!(read.with_scheduling(pod.template.scheduling().clone()), *pod.template);
        pod.template.engines.as_ref().map(|engines| engines.share / 100)
    }

    #[test]
    fn a_share_is_read_however_it_is_set() {
        let env = |name: &str, value: &str| json!([{ "name": name, "value": value }]);
        let sh = |line: &str| json!({ "image": "team/app", "command": ["bash", "-c", line], "env": env("SHARE", "0.3") });
        let secret =
            json!([{ "name": "SHARE", "valueFrom": { "secretKeyRef": { "name": "s", "key": "k" } } }]);
        let (vllm, more) = ("vllm/vllm-openai:v0.11.0", json!([{ "configMapRef": { "name": "c" } }]));
        #[rustfmt::skip]
        let cases = [
            (json!({ "image": vllm }), Some(90)),
            (json!({ "image": "example.com/vllm/vllm-openai:latest" }), Some(92)),
            (json!({ "image": "vllm/vllm-openai:v0.34.0" }), Some(100)),
            (json!({ "image": vllm, "args": ["--gpu_memory_utilization=0.4"] }), Some(40)),
            (json!({ "image": vllm, "args": ["--device-memory-utilization=0.4"] }), Some(40)),
            (sh("max serve --device-memory-utilization 0.4"), None),
            (json!({ "image": vllm, "args": ["--gpu-memory-utilization", 0.2, "--gpu-memory-util", ".35"] }), Some(35)),
            (json!({ "image": vllm, "args": ["--gpu-memory-utilization", "$(SHARE)"], "env": env("SHARE", "0.3") }), Some(30)),
            (json!({ "image": vllm, "args": ["--gpu-memory-utilization=$(SHARE)"], "env": secret }), Some(100)),
            (json!({ "image": vllm, "env": env("GPU_MEMORY_UTILIZATION", "0.3") }), Some(90)),
            (json!({ "image": "runpod/worker-v1-vllm", "env": env("GPU_MEMORY_UTILIZATION", "0.3") }), Some(30)),
            (sh("exec /opt/bin/vllm serve m \\\n  --gpu-memory-utilization \"${SHARE}\"; echo done"), Some(30)),
            (sh("# --gpu-memory-utilization 0.1\npython -m vllm.entrypoints.openai.api_server"), Some(92)),
            (sh("vllm serve m --gpu-memory-utilization ${UNSET:-0.45}"), Some(45)),
            (sh("FLAGS=\"--gpu-memory-utilization 0.25\"\nvllm serve m $FLAGS"), Some(25)),
            (sh("vllm serve a --gpu-memory-utilization 0.2 & vllm serve b --gpu-memory-utilization 0.3"), Some(50)),
            (sh("if true; then vllm serve a --gpu-memory-utilization 0.6; else vllm serve b --gpu-memory-utilization 0.5; fi"), Some(60)),
            (sh("python3 -m sglang.launch_server --model-path m"), Some(90)),
            (sh("trtllm-serve m --kv_cache_free_gpu_memory_fraction 0.4"), Some(40)),
            (sh("export XLA_PYTHON_CLIENT_MEM_FRACTION=.2 && python solve.py"), Some(20)),
            (json!({ "image": "ghcr.io/huggingface/text-generation-inference:3" }), Some(100)),
            (json!({ "image": "team/app", "env": env("CUDA_MEMORY_FRACTION", "0.5") }), Some(100)),
            (json!({ "image": "nvcr.io/nvidia/tensorrt-llm/release:1.2" }), Some(90)),
            (json!({ "image": "nvcr.io/nvidia/jax:25.10-py3" }), Some(75)),
            (json!({ "image": "jax", "envFrom": more }), Some(100)),
            (json!({ "image": "jax", "envFrom": more, "env": env("XLA_CLIENT_MEM_FRACTION", ".2") }), Some(20)),
            (json!({ "image": vllm, "envFrom": more }), Some(90)),
            (json!({ "envFrom": more, "args": ["vllm serve m --gpu-memory-utilization ${U:-0.3}"] }), Some(100)),
            (json!({ "image": "nvcr.io/nvidia/jax", "env": env("XLA_PYTHON_CLIENT_PREALLOCATE", "False") }), None),
            (json!({ "image": "tensorflow/serving:2.19.0-gpu" }), Some(95)),
            (json!({ "image": "tensorflow/serving", "args": ["--per_process_gpu_memory_fraction=0.2"] }), Some(20)),
            (json!({ "image": "tensorflow/tensorflow", "env": env("TF_FORCE_GPU_ALLOW_GROWTH", "true") }), None),
            (json!({ "image": vllm, "env": env("TF_FORCE_GPU_ALLOW_GROWTH", "true") }), Some(90)),
            (json!({ "image": "vllm-project/ajax-router" }), None),
            (sh("pip install vllm && python it's.py"), None),
        ];
        for (container, expected) in cases {
            assert_eq!(share(std::slice::from_ref(&container)), expected, "{container}");
        }
        assert_eq!(share(&[json!({ "image": vllm }), json!({ "image": "jax" })]), Some(165));
    }

    #[test]
    fn variables_that_double_each_other_stay_small() {
        let doubling =
            (1..200).map(|n| json!({ "name": format!("V{n}"), "value": format!("$(V{0}) $(V{0})", n - 1) }));
        let container = json!({ "image": "jax", "args": ["$(V199)"], "env": doubling.collect::<Vec<_>>() });
        assert_eq!(share(&[container]), Some(75));
    }
}
