//! Reads reviews within a fixed amount of memory, however large they are and however many come at once.
//!
//! The two bytes `{}` become a struct of hundreds. So a review's values are counted before it is parsed, and it waits
//! until the memory that it may take is free. An ordinary review is far too small to wait at all.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures::TryStreamExt;
use http::StatusCode;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::review::{Request, Review};

/// An update carries two objects, each of at most 3 MiB.
const MOST_BYTES: usize = 7 << 20;
/// A pod with ten thousand variables has a third of these.
const MOST_OBJECTS: usize = 100_000;
const MOST_VALUES: usize = 300_000;
const TIMEOUT: Duration = Duration::from_secs(5);
/// A review that takes no more memory than this waits for no other.
const SMALL: usize = 256 << 10;
/// How many larger reviews are received at once.
const RECEIVERS: usize = 2;
/// The memory that the larger reviews share while they are judged.
const MEMORY: usize = 48 << 20;

pub struct Reader {
    receivers: Semaphore,
    memory: Semaphore,
}

impl Default for Reader {
    fn default() -> Self {
        Self { receivers: Semaphore::new(RECEIVERS), memory: Semaphore::new(MEMORY) }
    }
}

pub enum Unread {
    /// It gets an HTTP error.
    Malformed(StatusCode, String),
    /// The review with this UID gets an answer, with this reason.
    TooComplex { uid: String, reason: String },
}

impl Reader {
    /// The review keeps its memory until the permit is dropped.
    pub async fn read<T: DeserializeOwned>(
        &self,
        body: Body,
    ) -> Result<(Request<T>, Option<SemaphorePermit<'_>>), Unread> {
        let read = async {
            let (bytes, _receiver) = self.receive(body).await?;
            let (objects, values) = count(&bytes);
            if objects > MOST_OBJECTS || values > MOST_VALUES {
                let reason = format!(
                    "rejected: tailgate reads at most {MOST_OBJECTS} objects and {MOST_VALUES} values of a pod, and \
                     this request has {objects} and {values}."
                );
                return Err(Unread::TooComplex { uid: parse::<IgnoredAny>(&bytes)?.uid, reason });
            }
            let memory = 2 * bytes.len() + 256 * objects + 64 * values;
            let permit = match memory {
                ..=SMALL => None,
                _ => self.memory.acquire_many(memory.min(MEMORY) as u32).await.ok(),
            };
            Ok((Request { memory, ..parse(&bytes)? }, permit))
        };
        let too_slow =
            |_| Unread::Malformed(StatusCode::REQUEST_TIMEOUT, "the review was not read in time".into());
        tokio::time::timeout(TIMEOUT, read).await.map_err(too_slow)?
    }

    async fn receive(&self, body: Body) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Unread> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let (mut chunks, mut bytes, mut permit) = (body.into_data_stream(), Vec::new(), None);
        loop {
            let size = announced.max(bytes.len());
            if size > MOST_BYTES {
                let limit = format!("a review has at most {} MiB", MOST_BYTES >> 20);
                return Err(Unread::Malformed(StatusCode::PAYLOAD_TOO_LARGE, limit));
            }
            if size > SMALL && permit.is_none() {
                permit = self.receivers.acquire().await.ok();
            }
            bytes.reserve(size - bytes.len());
            match chunks.try_next().await {
                Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
                Ok(None) => return Ok((bytes, permit)),
                Err(error) => return Err(Unread::Malformed(StatusCode::BAD_REQUEST, error.to_string())),
            }
        }
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<Request<T>, Unread> {
    let malformed =
        |error| Unread::Malformed(StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}"));
    Ok(serde_json::from_slice::<Review<T>>(bytes).map_err(malformed)?.request)
}

/// How many objects some JSON has, and about how many values in all.
fn count(json: &[u8]) -> (usize, usize) {
    let (mut objects, mut values, mut is_in_text) = (0, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_text = !is_in_text,
            b'\\' => _ = bytes.next(),
            b'{' if !is_in_text => (objects, values) = (objects + 1, values + 1),
            b'[' | b',' if !is_in_text => values += 1,
            _ => {}
        }
    }
    (objects, values)
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_hides_no_value_and_adds_none() {
        assert_eq!(super::count(br#"{"a": "{,[\"", "b\\": [{"c": 1}, 2]}"#), (2, 5));
    }
}
