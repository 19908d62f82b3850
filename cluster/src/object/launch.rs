//! How a container is started: its command line as words, and its environment.

use std::collections::HashMap;

use serde::Deserialize;

use super::meta::Text;

/// How deep shell lines are followed into shell lines.
const MOST_DEPTH: u32 = 8;
/// Variables may refer to each other, and so grow without bound. No line that sets a share is this long.
const MOST_BYTES: usize = 1 << 18;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Variable {
    pub name: Text,
    value: Text,
    value_from: Option<serde::de::IgnoredAny>,
}

impl Variable {
    /// `None` where it comes from a Secret or a ConfigMap.
    pub fn text(&self) -> Option<&str> {
        self.value_from.is_none().then_some(&*self.value.0)
    }
}

#[derive(Default)]
pub(super) struct Launch {
    /// The command and its arguments. A shell line among them is split into its own words.
    pub words: Vec<String>,
    /// The container's variables, and those that its shell lines assign. A value from a Secret or a ConfigMap stays a
    /// reference.
    pub env: HashMap<String, String>,
    /// The words of the container's variables that hold flags.
    pub words_in_env: Vec<String>,
    /// `envFrom` may set any variable that `env` lacks.
    pub has_more_env: bool,
    /// How many more bytes variables may expand to.
    room: usize,
}

impl Launch {
    pub fn new<'a>(line: impl Iterator<Item = &'a Text>, env: &[Variable], has_more_env: bool) -> Self {
        let mut launch = Self { has_more_env, room: MOST_BYTES, ..Self::default() };
        for Variable { name, value, value_from } in env {
            let value = if value_from.is_some() { format!("$({})", name.0) } else { launch.expand(&value.0) };
            if value.contains("--") {
                launch
                    .words_in_env
                    .extend(value.split_whitespace().map(|word| word.trim_matches(['"', '\'']).into()));
            }
            launch.env.insert(name.0.clone(), value);
        }
        line.for_each(|argument| launch.add(&argument.0, 0));
        launch
    }

    fn add(&mut self, text: &str, depth: u32) {
        // The first word of an array comes with the array's name: `FLAGS+=(--a 1)`.
        let array =
            text.split_once("=(").filter(|(name, _)| name.trim_end_matches('+').chars().all(is_in_name));
        let text = array.filter(|_| depth > 0).map_or(text, |(_, first)| first);
        // Inside a shell line, `FLAGS="--a 1"` is one assignment.
        let is_quoted_flags = depth > 0
            && assignment(text).is_some_and(|(_, value)| value.trim_start().starts_with(['-', '$']));
        if depth < MOST_DEPTH && !is_quoted_flags && text.trim().contains(char::is_whitespace) {
            // A here-document may hold a lone quote.
            let plain = || text.split_whitespace().map(String::from).collect();
            let words = shlex::split(text).unwrap_or_else(plain);
            return words.iter().for_each(|word| self.add(word, depth + 1));
        }
        let word = self.expand(text.trim().trim_end_matches(';'));
        if let Some((name, value)) = assignment(&word) {
            let earlier = name.strip_suffix('+').map(|name| self.expand(&format!("${{{name}:-}}")));
            self.env.insert(name.trim_end_matches('+').into(), earlier.unwrap_or_default() + value);
        } else if depth < MOST_DEPTH && word.contains(char::is_whitespace) {
            self.add(&word, depth + 1);
        } else if !word.is_empty() {
            self.words.push(word);
        }
    }

    /// Fills in `$(NAME)` as the kubelet does, and `$NAME`, `${NAME}` and `${NAME:-default}` as a shell does.
    fn expand(&mut self, text: &str) -> String {
        let mut parts = text.split('$');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let between = |open, close| part.strip_prefix(open)?.split_once(close);
            let bare = part.split_at(part.find(|c| !is_in_name(c)).unwrap_or(part.len()));
            let (reference, rest) = between('(', ')').or(between('{', '}')).unwrap_or(bare);
            let (name, default) = reference.split_once(":-").map_or((reference, None), |(n, d)| (n, Some(d)));
            let default = default.filter(|_| !self.has_more_env);
            match self.env.get(name).map(String::as_str).or(default).filter(|value| value.len() <= self.room)
            {
                Some(value) => {
                    self.room -= value.len();
                    expanded.extend([value, rest]);
                }
                None => expanded.extend(["$", part]),
            }
        }
        expanded
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| name.trim_end_matches('+').chars().all(is_in_name))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
