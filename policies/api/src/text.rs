//! Helpers for text that people read.

use std::borrow::Cow;

use itertools::Itertools;

/// The text with each character that could steer a terminal written as `\u001b`, which JSON and YAML read back as
/// that character. Line breaks and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    // The ranges break lines and reorder text without being control characters.
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// `a, b, c and 4 more`.
pub fn list(items: &[impl std::fmt::Display]) -> String {
    match items.len() {
        ..=4 => items.iter().join(", "),
        count => format!("{} and {} more", items[..3].iter().join(", "), count - 3),
    }
}

/// The known name that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distances = known.into_iter().map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= 1 + typed.len() / 4).map(|(_, name)| name)
}

/// Whether it may be the name of an object, and so is safe in the path of a request to the API server.
pub fn is_object_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 253 && name.starts_with(plain) && name.chars().all(|c| plain(c) || c == '-' || c == '.')
}
