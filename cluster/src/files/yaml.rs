//! The limits under which YAML is read, and the line of a field, which takes a second reading with positions.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

/// Limits on aliases and depth stay. Those on size go, because the file's own size is limited.
pub(super) fn options(duplicate_keys: DuplicateKeyPolicy) -> serde_saphyr::Options {
    serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        emit_comments: false,
        duplicate_keys: duplicate_keys,
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_buffered_comment_events: usize::MAX,
            max_total_comment_bytes: usize::MAX,
            max_events: 200_000_000,
            max_nodes: 100_000_000,
            max_total_scalar_bytes: 512 << 20,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// The line of the deepest step of the path that exists.
pub(super) fn line_of<'p>(text: &str, path: impl Iterator<Item = &'p str>) -> Option<u64> {
    let documents: Vec<Spanned<Outline>> =
        serde_saphyr::from_multiple_with_options(text, options(DuplicateKeyPolicy::LastWins)).ok()?;
    let (mut outline, mut line) = (&Outline::of_list(documents), None);
    for step in path {
        let Some((_, at, inner)) = outline.0.iter().find(|(name, ..)| name == step) else { break };
        (outline, line) = (inner, Some(*at));
    }
    line
}

/// The keys or positions of a YAML node, each with its line.
#[derive(Default)]
struct Outline(Vec<(String, u64, Outline)>);

impl Outline {
    fn of_list(items: Vec<Spanned<Self>>) -> Self {
        Self(
            items
                .into_iter()
                .enumerate()
                .map(|(i, item)| (i.to_string(), item.referenced.line(), item.value))
                .collect(),
        )
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($visit:ident($($scalar:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> de::Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any YAML")
    }

    leaves!(
        visit_str(&str),
        visit_bool(bool),
        visit_u64(u64),
        visit_i64(i64),
        visit_f64(f64),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        Ok(Self::of_list(std::iter::from_fn(|| items.next_element().transpose()).try_collect()?))
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, Self>()? {
            self.0.push((key.value, key.referenced.line(), value));
        }
        Ok(self)
    }
}
