//! The bodies of a server's requests, sent in turn through the whole experiment.
//!
//! An LLM server that has seen a prompt skips its prefill, so a body that is sent again may be answered too fast.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::workload::Recipe;

/// The fields that hold a prompt, in the APIs of LLM servers.
const PROMPTS: [&str; 4] = ["prompt", "messages", "input", "inputs"];

pub struct Bodies {
    all: Vec<String>,
    sent: AtomicUsize,
    /// How many streamed answers ended long before the length that the recipe asks for.
    cut_short: AtomicUsize,
    /// Makes each body anew, in place of `all`.
    recipe: Option<Recipe>,
}

impl Bodies {
    pub fn new(all: Vec<String>) -> Self {
        Self { all, sent: AtomicUsize::new(0), cut_short: AtomicUsize::new(0), recipe: None }
    }

    pub fn made_by(recipe: Recipe) -> Self {
        Self { recipe: Some(recipe), ..Self::new(Vec::new()) }
    }

    /// The next body, without using it up. It is for asking a server that may not be ready yet.
    pub fn peek(&self) -> String {
        self.numbered(self.sent.load(Ordering::Relaxed))
    }

    pub fn take(&self) -> String {
        self.numbered(self.sent.fetch_add(1, Ordering::Relaxed))
    }

    /// An event may carry two tokens, so only an answer of less than half the length counts as short.
    pub fn note_answer(&self, tokens: usize) {
        let asked = self.recipe.as_ref().map_or(0, |recipe| recipe.output_tokens.into());
        self.cut_short.fetch_add((1..asked / 2).contains(&tokens).into(), Ordering::Relaxed);
    }

    fn numbered(&self, number: usize) -> String {
        let given = || self.all.get(number % self.all.len().max(1)).cloned().unwrap_or_default();
        self.recipe.as_ref().map_or_else(given, Recipe::body)
    }

    /// A warning once any was sent twice. One body with no prompt in it is meant to be repeated.
    pub fn warning(&self) -> Option<String> {
        let has_prompt = |body: &String| {
            serde_json::from_str(body)
                .is_ok_and(|body: Value| PROMPTS.iter().any(|key| body.get(key).is_some()))
        };
        let repeated = match &self.all[..] {
            [only] if has_prompt(only) => "its one body is sent again and again".into(),
            [] | [_] => {
                let is_short =
                    10 * self.cut_short.load(Ordering::Relaxed) > self.sent.load(Ordering::Relaxed);
                return self.recipe.as_ref()?.warning(is_short);
            }
            all => format!("its {} bodies ran out, and are sent again", all.len()),
        };
        (self.sent.load(Ordering::Relaxed) > self.all.len()).then(|| {
            format!(
                "{repeated}, so a server that caches prompts is measured too fast. Give more with --bodies, or turn \
                 its cache off (vLLM: --no-enable-prefix-caching)"
            )
        })
    }
}
