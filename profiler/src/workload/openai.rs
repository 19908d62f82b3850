//! Requests that tailgate makes up for a server with OpenAI's API.

use std::num::NonZeroU16;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};
use serde_json::json;

const PROMPT_TOKENS: u16 = 256;
const OUTPUT_TOKENS: u16 = 32;

/// Each is one token to the usual tokenizers.
const WORDS: [&str; 64] = [
    "air", "back", "book", "car", "case", "city", "day", "door", "end", "eye", "face", "fact", "fire",
    "food", "form", "game", "group", "hand", "head", "home", "hour", "house", "idea", "job", "key", "kind",
    "land", "law", "level", "life", "light", "line", "list", "map", "mind", "money", "month", "music",
    "name", "night", "paper", "part", "place", "plan", "point", "power", "road", "room", "school", "side",
    "story", "table", "team", "thing", "time", "town", "tree", "view", "water", "way", "week", "word",
    "work", "year",
];

/// What the user may say about the requests.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompts {
    /// Without it, the server is asked.
    pub model: Option<String>,
    pub prompt_tokens: Option<NonZeroU16>,
    pub output_tokens: Option<NonZeroU16>,
}

/// How [`Prompts`] reach a worker: as the server's one body.
#[derive(Serialize, Deserialize)]
enum Envelope {
    #[serde(rename = "tailgate.dev/prompts")]
    Prompts(Prompts),
}

impl Prompts {
    pub(crate) fn to_body(&self) -> String {
        json!(Envelope::Prompts(self.clone())).to_string()
    }

    pub(crate) fn from_body(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok().map(|Envelope::Prompts(prompts)| prompts)
    }

    /// The requests to try, best first. `listed` is the model that the server names.
    pub(crate) fn recipes(&self, endpoints: &[Endpoint], listed: Option<String>) -> Vec<Recipe> {
        // A server that is pinned to one model may list others, and needs no name.
        let models = self.model.clone().map_or(vec![listed, None], |given| vec![Some(given)]);
        itertools::iproduct!(endpoints, models, [true, false])
            .map(|(endpoint, model, ignore_eos)| Recipe {
                ignore_eos: ignore_eos && endpoint.api != Api::Embeddings,
                endpoint: endpoint.clone(),
                model,
                prompt_tokens: self.prompt_tokens.map_or(PROMPT_TOKENS, NonZeroU16::get),
                output_tokens: self.output_tokens.map_or(OUTPUT_TOKENS, NonZeroU16::get),
            })
            .unique()
            .collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Api {
    Chat,
    Completions,
    Embeddings,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Endpoint {
    api: Api,
    pub url: String,
    /// Where the server lists its models.
    pub models: String,
}

impl Endpoint {
    /// The one that `url` names, or all of them if it ends in `/v1`. None if it is not of OpenAI's API.
    pub fn at(url: &str) -> Vec<Self> {
        const PATHS: [(Api, &str); 3] = [
            (Api::Chat, "/chat/completions"),
            (Api::Completions, "/completions"),
            (Api::Embeddings, "/embeddings"),
        ];
        let (url, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let url = url.trim_end_matches('/');
        let under = |base: &str, (api, path)| Self {
            api,
            url: format!("{base}{path}{query}"),
            models: format!("{base}/models{query}"),
        };
        if url.ends_with("/v1") {
            return PATHS.map(|path| under(url, path)).into();
        }
        PATHS.into_iter().find_map(|path| Some(under(url.strip_suffix(path.1)?, path))).into_iter().collect()
    }
}

/// One way to make requests.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub endpoint: Endpoint,
    model: Option<String>,
    prompt_tokens: u16,
    pub output_tokens: u16,
    /// Makes every answer as long as was asked. vLLM, SGLang and llama.cpp know it, and others refuse it.
    ignore_eos: bool,
}

impl Recipe {
    /// The prompt is random from its first word on, so that no cache of prefixes can answer for it.
    pub fn body(&self) -> String {
        let mut random = rand::rng();
        let prompt = (0..self.prompt_tokens).filter_map(|_| WORDS.choose(&mut random)).join(" ");
        let mut body = match self.endpoint.api {
            Api::Chat => json!({"messages": [{"role": "user", "content": prompt}]}),
            Api::Completions => json!({"prompt": prompt}),
            Api::Embeddings => json!({"input": prompt}),
        };
        if self.endpoint.api != Api::Embeddings {
            (body["max_tokens"], body["stream"]) = (self.output_tokens.into(), true.into());
        }
        if self.ignore_eos {
            body["ignore_eos"] = true.into();
        }
        if let Some(model) = &self.model {
            body["model"] = model.as_str().into();
        }
        body.to_string()
    }

    /// TGI and Ollama drop `ignore_eos` without a word, so only their answers tell that they `are_short`.
    pub fn warning(&self, are_short: bool) -> Option<String> {
        if are_short {
            let asked = self.output_tokens;
            return Some(format!(
                "its answers end long before {asked} tokens, so it is measured too fast. Give real prompts with --bodies"
            ));
        }
        (!self.ignore_eos && self.endpoint.api != Api::Embeddings).then(|| {
            format!("it refuses ignore_eos, so its answers may end before {} tokens", self.output_tokens)
        })
    }
}
