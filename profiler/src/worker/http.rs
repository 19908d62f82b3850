//! Sends requests to the user's server, open loop: one thread keeps the pace, and never waits for an answer.
//!
//! A request fails on a status other than 2xx, on a timeout, or on a stream that breaks off or reports an error.
//! Failures are counted, and never timed.

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};

use itertools::Itertools;
use reqwest::{
    Client, Method, Response, StatusCode,
    header::{CONNECTION, CONTENT_TYPE},
};
use tokio::task::JoinSet;

use super::{
    Context, Done, Log, WorkerError,
    bodies::Bodies,
    pace::{Clock, Pace},
    program::Running,
    stream::{StreamError, TokenStream},
};
use crate::{
    capture::Request,
    workload::{Endpoint, PORT, Prompts, Server},
};

/// Past this, a request counts as failed without being sent. It is below the usual limit on open files.
const MAX_IN_FLIGHT: usize = 900;
/// How long a server that we did not start has to answer.
const RUNNING_SERVER_LIMIT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(100);

/// A client that goes straight to `url`. A proxy or a redirect would be timed as if it were the server.
pub fn client(url: &str, timeout: Duration) -> reqwest::Result<Client> {
    // An error only says that a provider is installed already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(timeout);
    // Servers close idle connections after a few seconds, and a request that meets such a close fails.
    let builder = builder.pool_idle_timeout(Duration::from_secs(2));
    // A server's certificate seldom names this address, and loopback traffic cannot be intercepted.
    let builder = builder.tls_danger_accept_invalid_certs(url.starts_with("https://127.0.0.1:"));
    // Plain HTTP must also work in an image that has no CA certificates.
    if url.starts_with("http:") { builder.tls_certs_only([]) } else { builder }.build()
}

/// An error with its causes. The URL is left out, because it may hold a key.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).join(": ")
}

struct Failure {
    cause: Cause,
    text: String,
    /// For the capture, where `text` has the server's own words. Those may repeat a key.
    brief: Option<String>,
}

enum Cause {
    /// Asking again may succeed.
    Transient,
    /// Status 500. Asking again may succeed, or the server may be unable to handle this request.
    ServerError,
    /// The server has no such path or method.
    NotFound,
    Refused,
    Unreadable,
}

impl From<StreamError> for Failure {
    fn from(error: StreamError) -> Self {
        let cause =
            if matches!(error, StreamError::Unknown(_)) { Cause::Unreadable } else { Cause::Transient };
        Self {
            cause,
            text: error.to_string(),
            brief: Some("a stream that broke off or reported an error".into()),
        }
    }
}

impl From<String> for Failure {
    fn from(text: String) -> Self {
        Self { cause: Cause::Transient, text, brief: None }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        describe(error).into()
    }
}

pub struct Caller {
    client: Client,
    method: Method,
    server: Server,
    bodies: Bodies,
    /// What to make requests from, and the endpoints that may take them.
    prompts: Option<(Prompts, Vec<Endpoint>)>,
}

impl Caller {
    pub fn new(mut server: Server, port: &str) -> Result<Self, WorkerError> {
        server.url = server.url.replace(PORT, port);
        server.ready = server.ready.map(|url| url.replace(PORT, port));
        let client =
            client(&server.url, server.timeout).map_err(|error| WorkerError::Refused(describe(error)))?;
        let method = server.method.parse().map_err(|_| WorkerError::Refused(server.method.clone()))?;
        let prompts = server.bodies.first().and_then(|body| Prompts::from_body(body));
        let prompts = prompts.map(|prompts| (prompts, Endpoint::at(&server.url)));
        Ok(Self { client, method, bodies: Bodies::new(std::mem::take(&mut server.bodies)), server, prompts })
    }

    /// Waits until the server has answered a real request.
    pub fn wait_ready(
        &mut self,
        context: &Context<'_>,
        program: Option<&mut Running>,
    ) -> Result<(), WorkerError> {
        // After an error, a server may drop the connection unannounced, and so fail the next try too.
        self.server.headers.push((CONNECTION.to_string(), "close".into()));
        let waited = self.try_until_ready(context, program);
        self.server.headers.pop();
        waited
    }

    fn try_until_ready(
        &mut self,
        context: &Context<'_>,
        mut program: Option<&mut Running>,
    ) -> Result<(), WorkerError> {
        let limit =
            self.server.program.as_ref().map_or(RUNNING_SERVER_LIMIT, |program| program.ready_timeout);
        let began = Instant::now();
        loop {
            let Err(failure) = context.until_quit(self.try_once())? else { return Ok(()) };
            program.as_mut().map_or(Ok(()), |program| program.check_alive())?;
            match failure.cause {
                Cause::Transient | Cause::ServerError => {}
                Cause::NotFound if self.prompts.is_some() => {
                    return Err(WorkerError::NotOpenAi(failure.text));
                }
                Cause::NotFound | Cause::Refused => return Err(WorkerError::Refused(failure.text)),
                Cause::Unreadable => return Err(WorkerError::Unreadable(failure.text)),
            }
            if began.elapsed() > limit {
                let output = program.map(|program| program.output()).unwrap_or_default();
                return Err(WorkerError::NotReady { waited: limit, why: failure.text, output });
            }
            context.sleep(POLL)?;
        }
    }

    async fn try_once(&mut self) -> Result<(), Failure> {
        if let Some(url) = &self.server.ready {
            // Until it is ready, a server may answer this with any status.
            successful(self.with_headers(self.client.get(url)).send().await?)
                .await
                .map_err(|failure| failure.text)?;
        }
        if let Some((prompts, endpoints)) = self.prompts.clone() {
            return self.find_recipe(&prompts, &endpoints).await;
        }
        self.call(self.bodies.peek(), || 0.0).await?;
        self.bodies.take();
        Ok(())
    }

    /// Settles on the first kind of request that the server answers.
    async fn find_recipe(&mut self, prompts: &Prompts, endpoints: &[Endpoint]) -> Result<(), Failure> {
        let mut listed = None;
        if let (Some(endpoint), None) = (endpoints.first(), &prompts.model) {
            let list = self.with_headers(self.client.get(&endpoint.models)).send().await?.bytes().await?;
            let list: serde_json::Value = serde_json::from_slice(&list).unwrap_or_default();
            listed = list["data"][0]["id"].as_str().map(str::to_owned);
        }
        let (mut failures, is_a_guess) =
            (Vec::new(), endpoints.len() > 1 && listed.is_none() && prompts.model.is_none());
        for recipe in prompts.recipes(endpoints, listed) {
            self.server.url.clone_from(&recipe.endpoint.url);
            self.bodies = Bodies::made_by(recipe);
            match self.call(self.bodies.take(), || 0.0).await {
                Ok(_) => return Ok(()),
                Err(failure @ Failure { cause: Cause::Transient, .. }) => return Err(failure),
                Err(failure) => failures.push(failure),
            }
        }
        // Each says something else of what is wrong: an unknown model, say, and then a missing one.
        let is_not_found = |failure: &Failure| matches!(failure.cause, Cause::NotFound);
        if !failures.iter().all(is_not_found) {
            failures.retain(|failure| !is_not_found(failure));
        }
        let text = failures.iter().map(|failure| &failure.text).unique().take(3).join("; ");
        let cause = match failures.pop().map(|last| last.cause) {
            // Some servers, such as Triton, answer 400 to a path that they do not know.
            Some(Cause::Refused) if is_a_guess && text.starts_with("400") => Cause::NotFound,
            last => last.unwrap_or(Cause::NotFound),
        };
        Err(Failure { text, cause, brief: None })
    }

    pub fn run(
        self: &Arc<Self>,
        context: &Context<'_>,
        pace: &mut Pace<'_>,
        log: &Log,
    ) -> Result<Done, WorkerError> {
        let (mut in_flight, mut done) = (JoinSet::new(), Done::default());
        let mut count = |failure: Option<String>| {
            done.failed += u64::from(failure.is_some());
            done.first_failure = done.first_failure.take().or(failure);
        };
        while let Some(arrival_ms) = pace.next_arrival() {
            let request = self.clone().request(arrival_ms, pace.clock, log.clone());
            if in_flight.len() < MAX_IN_FLIGHT {
                in_flight.spawn_on(request, context.runtime.handle());
            } else {
                count(Some(format!("{MAX_IN_FLIGHT} requests were waiting for an answer already")));
            }
            if pace.is_back_to_back() {
                count(context.until_quit(in_flight.join_next())?.and_then(|ended| ended.ok()?));
            }
            while let Some(ended) = in_flight.try_join_next() {
                count(ended.ok().flatten());
            }
        }
        let ran_ms = pace.ran_ms();
        // The next run must find the server idle.
        context.until_quit(in_flight.join_all())?.into_iter().for_each(count);
        self.bodies.warning().into_iter().for_each(|warning| context.warn(warning));
        Ok(Done { ran_ms, ..done })
    }

    /// Logs the request if it succeeds, and otherwise returns why it failed. The warm-up counts for neither.
    async fn request(self: Arc<Self>, arrival_ms: f64, clock: Clock, log: Log) -> Option<String> {
        let start_ms = clock.now_ms();
        match self.call(self.bodies.take(), || clock.now_ms()).await {
            Ok(tokens_ms) => {
                self.bodies.note_answer(tokens_ms.len());
                log.add(Request { arrival_ms, start_ms, end_ms: clock.now_ms(), gpu_ms: None, tokens_ms });
                None
            }
            Err(failure) => (arrival_ms >= 0.0).then(|| failure.brief.unwrap_or(failure.text)),
        }
    }

    /// Reads a whole answer. If it is a stream, returns when each token came.
    async fn call(&self, body: String, now_ms: impl Fn() -> f64) -> Result<Vec<f64>, Failure> {
        let request = self.with_headers(self.client.request(self.method.clone(), &self.server.url));
        let mut response = successful(request.body(body).send().await?).await?;
        let kind = response.headers().get(CONTENT_TYPE).map_or(&[][..], |kind| kind.as_bytes());
        let streams = ["text/event-stream", "application/x-ndjson"];
        let mut stream =
            streams.iter().any(|stream| kind.starts_with(stream.as_bytes())).then(TokenStream::default);
        while let Some(bytes) = response.chunk().await? {
            stream.as_mut().map_or(Ok(()), |stream| stream.feed(&bytes, now_ms()))?;
        }
        Ok(stream.map_or(Ok(Vec::new()), |stream| stream.finish(now_ms()))?)
    }

    fn with_headers(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        self.server.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

async fn successful(mut response: Response) -> Result<Response, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    let body = String::from_utf8_lossy(&body).split(char::is_control).join(" ");
    let cause = match status {
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED => {
            Cause::NotFound
        }
        StatusCode::INTERNAL_SERVER_ERROR => Cause::ServerError,
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Cause::Transient,
        _ if status.is_server_error() => Cause::Transient,
        _ => Cause::Refused,
    };
    let text = format!("{status} {body:.200}").trim_end().to_owned();
    Err(Failure { cause, text, brief: Some(status.to_string()) })
}
