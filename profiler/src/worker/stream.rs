//! Finds the tokens in a streamed answer. OpenAI's completions and responses come as server-sent events, as does the
//! `/generate_stream` of TGI and Triton. Ollama sends a line of JSON for each event.
//!
//! A token is an event with text in it. Events that only name the role, or count usage, are none.

use serde_json::Value;

const MAX_LINE_BYTES: usize = 1 << 20;
/// Where a choice has its text: in completions, then in the kinds of chat completion.
const TEXT: [&str; 5] =
    ["/text", "/delta/content", "/delta/reasoning_content", "/delta/reasoning", "/delta/tool_calls/0"];
/// vLLM ends a request that it gave up with one of these reasons, and otherwise as if all were well.
const FAILED_REASONS: [&str; 2] = ["abort", "error"];

#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    /// The next answer may be fine.
    #[error("{0}")]
    Failed(String),
    /// No later answer will be any better.
    #[error(
        "its stream is in an unknown format, beginning {0:?}. The known ones are those of /v1/completions, \
         /v1/chat/completions, /v1/responses, /generate_stream, /api/generate and /api/chat; or ask for an answer that is not streamed"
    )]
    Unknown(String),
}

#[derive(Debug, Default)]
pub struct TokenStream {
    line: Vec<u8>,
    event: Vec<u8>,
    after_carriage_return: bool,
    tokens_ms: Vec<f64>,
    finished: bool,
    /// Whether any event was in a known format. Beside such events, others are pings and the like.
    recognised: bool,
    first_unknown: Option<String>,
}

impl TokenStream {
    /// Takes the bytes that came at `now_ms`. They may end anywhere, also inside a character.
    pub fn feed(&mut self, bytes: &[u8], now_ms: f64) -> Result<(), StreamError> {
        for &byte in bytes {
            let after_carriage_return = std::mem::replace(&mut self.after_carriage_return, byte == b'\r');
            match byte {
                b'\n' if after_carriage_return => {}
                b'\n' | b'\r' => self.end_line(now_ms)?,
                _ => self.line.push(byte),
            }
        }
        if self.line.len() + self.event.len() > MAX_LINE_BYTES {
            return Err(StreamError::Failed("the stream has an event of more than 1 MiB".into()));
        }
        Ok(())
    }

    /// When each token came. A stream that broke off is a failure, however quick.
    pub fn finish(mut self, now_ms: f64) -> Result<Vec<f64>, StreamError> {
        self.feed(b"\n\n\n", now_ms)?;
        match self.first_unknown.filter(|_| !self.recognised) {
            Some(event) => Err(StreamError::Unknown(event)),
            None if self.finished => Ok(self.tokens_ms),
            None => Err(StreamError::Failed("the stream ended before its answer did".into())),
        }
    }

    fn end_line(&mut self, now_ms: f64) -> Result<(), StreamError> {
        let line = std::mem::take(&mut self.line);
        if let Some(data) = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).strip_prefix(b"data:") {
            self.event.extend(data.iter().chain(b"\n"));
        } else if line.starts_with(b"{") {
            self.end_event(&line, now_ms)?;
        } else if line.is_empty() {
            let event = std::mem::take(&mut self.event);
            self.end_event(event.trim_ascii(), now_ms)?;
        }
        Ok(())
    }

    fn end_event(&mut self, data: &[u8], now_ms: f64) -> Result<(), StreamError> {
        if data.is_empty() || data == b"[DONE]" {
            self.finished |= !data.is_empty();
            return Ok(());
        }
        let event: Value = match serde_json::from_slice(data) {
            Ok(event) => event,
            Err(_) if self.recognised => {
                return Err(StreamError::Failed("the stream has an event that is not JSON".into()));
            }
            Err(_) => Value::Null,
        };
        if let Some(failure) = failure(&event) {
            let text = format!("the stream reported an error: {:.200}", failure.to_string());
            return Err(StreamError::Failed(text));
        }
        let Some(Event { token, last }) =
            [completion, response, tgi, triton, ollama].iter().find_map(|read| read(&event))
        else {
            self.first_unknown.get_or_insert_with(|| format!("{:.80}", String::from_utf8_lossy(data)));
            return Ok(());
        };
        self.tokens_ms.extend(token.then_some(now_ms));
        (self.recognised, self.finished) = (true, self.finished || last);
        Ok(())
    }
}

struct Event {
    token: bool,
    last: bool,
}

/// The part of an event that says why the request failed.
fn failure(event: &Value) -> Option<&Value> {
    let mut reasons =
        event["choices"].as_array().into_iter().flatten().map(|choice| &choice["finish_reason"]);
    match event["type"].as_str() {
        _ if !event["error"].is_null() => Some(&event["error"]),
        Some("error") => Some(event.get("message").unwrap_or(event)),
        Some("response.failed") => Some(event.pointer("/response/error").unwrap_or(event)),
        _ => reasons.find(|reason| reason.as_str().is_some_and(|reason| FAILED_REASONS.contains(&reason))),
    }
}

fn completion(event: &Value) -> Option<Event> {
    let choices = event["choices"].as_array()?;
    let mut texts = choices.iter().flat_map(|choice| TEXT.iter().filter_map(|path| choice.pointer(path)));
    Some(Event {
        token: texts.any(is_text),
        last: choices.iter().any(|choice| choice["finish_reason"].is_string()),
    })
}

fn response(event: &Value) -> Option<Event> {
    let kind = event["type"].as_str()?.strip_prefix("response.")?;
    Some(Event {
        token: kind.ends_with(".delta") && is_text(&event["delta"]),
        last: ["completed", "incomplete"].contains(&kind),
    })
}

fn tgi(event: &Value) -> Option<Event> {
    Some(Event { token: is_text(event.pointer("/token/text")?), last: !event["generated_text"].is_null() })
}

/// Its stream has no mark at its end.
fn triton(event: &Value) -> Option<Event> {
    Some(Event { token: is_text(event.get("text_output")?), last: true })
}

fn ollama(event: &Value) -> Option<Event> {
    let texts = ["/response", "/thinking", "/message/content", "/message/thinking"];
    Some(Event {
        token: texts.iter().filter_map(|path| event.pointer(path)).any(is_text),
        last: event["done"].as_bool()?,
    })
}

fn is_text(value: &Value) -> bool {
    !value.is_null() && value != ""
}
