//! What is kept of a command line. Any of its words may be a secret, so the line itself never is.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Stands for a word that is left out.
const HIDDEN: &str = "***";
/// An option or a variable whose name ends in one of these holds a secret.
const SECRETS: [&str; 9] =
    ["auth", "credential", "credentials", "key", "pass", "passwd", "password", "secret", "token"];

/// Tells one container's command and arguments from another's. It is stored, so how it is worked out is fixed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CommandDigest(u64);

impl CommandDigest {
    /// Of a container's `command` and then its `args`, as its spec has them. Both may be empty.
    ///
    /// Spaces and line breaks do not count. Nor does the value of an option such as `--api-key`: a new key is no new
    /// workload, and a digest would let a weak one be guessed.
    pub fn of(line: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut digest, mut is_secret) = (Sha256::new(), false);
        for part in line {
            for word in part.as_ref().split_whitespace().filter(|word| *word != "\\") {
                let kept = match word.split_once('=') {
                    _ if is_secret && !word.starts_with("--") => HIDDEN,
                    Some((name, _)) if names_secret(name) => name,
                    _ => word,
                };
                digest.update(kept);
                digest.update(" ");
                is_secret = takes_secret(word);
            }
        }
        Self(digest.finalize()[..8].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }
}

impl TryFrom<String> for CommandDigest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let digest = u64::from_str_radix(&text, 16).ok().filter(|_| text.len() == 16);
        digest.map(Self).ok_or_else(|| format!("the digest {text:?} is not 16 hexadecimal digits"))
    }
}

impl From<CommandDigest> for String {
    fn from(digest: CommandDigest) -> Self {
        format!("{:016x}", digest.0)
    }
}

/// A command line for people to recognise: its program, its scripts and the names of its options, and no value.
pub fn command_outline(line: &str) -> String {
    let (mut outline, mut is_program, mut is_secret) = (Vec::<String>::new(), true, false);
    for word in line.split_whitespace() {
        let name = word.split_once('=').map_or(word, |(name, _)| name);
        let is_script = word.ends_with(".py") || word.ends_with(".sh");
        let shown = match word {
            _ if is_option(name) && name != word => format!("{name}={HIDDEN}"),
            _ if is_option(word) || word == "{port}" => word.into(),
            _ if (is_program || is_script) && !is_secret && is_path(word) => word.into(),
            _ => HIDDEN.into(),
        };
        if shown != HIDDEN || outline.last() != Some(&shown) {
            outline.push(shown);
        }
        is_program = outline == ["sh", "-c"];
        is_secret = takes_secret(word);
    }
    outline.join(" ")
}

/// `--max-model-len` or `-m`, but not `-pVALUE`.
fn is_option(word: &str) -> bool {
    match word.strip_prefix("--") {
        Some(name) => name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c)),
        None => matches!(word.as_bytes(), [b'-', letter] if letter.is_ascii_alphabetic()),
    }
}

fn is_path(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

/// The next word is a secret.
fn takes_secret(word: &str) -> bool {
    word.starts_with('-') && !word.contains('=') && names_secret(word)
}

fn names_secret(name: &str) -> bool {
    let last = name.rsplit(['-', '_', '.']).next().unwrap_or(name);
    SECRETS.iter().any(|secret| last.eq_ignore_ascii_case(secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_has_no_value() {
        for (line, outline) in [
            ("python3 embed.py --port {port}", "python3 embed.py --port {port}"),
            ("vllm serve hush --api-key hush.py --seed=hush", "vllm *** --api-key *** --seed=***"),
            ("sh -c serve -phush -H Authorization: Bearer hush", "sh -c serve *** -H ***"),
            ("sh -c ANY=hush serve https://me:hush@host/a.py", "sh -c ***"),
            ("env A=hush.sh /opt/run.sh {\"a\": \"hush\"}", "env *** /opt/run.sh ***"),
        ] {
            assert_eq!(command_outline(line), outline);
            assert_eq!(command_outline(outline), outline);
        }
    }

    #[test]
    fn a_digest_follows_the_work_and_not_the_keys() {
        let digest = |line: &str| CommandDigest::of([line]);
        let base = digest("HF_TOKEN=a serve --api-key a --max-tokens 8");
        assert_eq!(
            base,
            CommandDigest::of(["HF_TOKEN=b", "serve \\\n", "--api-key", "b", "--max-tokens", "8"])
        );
        assert_ne!(base, digest("HF_TOKEN=a serve --api-key a --max-tokens 9"));
        assert_ne!(digest("--use-auth --small"), digest("--use-auth --large"));
        assert_ne!(digest("--key=a small"), digest("--key=a large"));
        // printf 'serve --api-key *** ' | sha256sum
        assert_eq!(String::from(digest("serve --api-key a")), "34ada4ed50fe19cd");
    }
}
