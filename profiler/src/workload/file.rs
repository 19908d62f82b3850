//! The user's own workload as they describe it, in a YAML file or with flags.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    num::NonZeroU16,
    path::{Path, PathBuf},
    time::Duration,
};

use k8s_openapi::api::core::v1::PodTemplateSpec;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use tailgate_api::units::{Class, Span};

use super::{Definition, Endpoint, PORT, Program, Prompts, Server, Workload, WorkloadError};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Large models take minutes to load.
const READY_TIMEOUT: Duration = Duration::from_secs(600);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Description {
    pub class: Option<Class>,
    pub command: Option<CommandLine>,
    pub url: Option<String>,
    pub method: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is, and anything else as JSON.
    pub body: Option<Value>,
    /// A JSON Lines file.
    pub bodies: Option<PathBuf>,
    pub ready: Option<String>,
    pub ready_timeout: Option<Span>,
    pub timeout: Option<Span>,
    pub image: Option<String>,
    pub template: Option<Box<PodTemplateSpec>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a line for the shell, or a list of words (put numbers in quotes)")]
pub enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

/// A document of a file: a [`Description`] and its [`Prompts`]. With `serde(flatten)`, errors would lose their lines.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    class: Option<Class>,
    command: Option<CommandLine>,
    url: Option<String>,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Option<Value>,
    bodies: Option<PathBuf>,
    model: Option<String>,
    prompt_tokens: Option<NonZeroU16>,
    output_tokens: Option<NonZeroU16>,
    ready: Option<String>,
    ready_timeout: Option<Span>,
    timeout: Option<Span>,
    image: Option<String>,
    template: Option<Box<PodTemplateSpec>>,
}

impl Document {
    fn define(self, folder: Option<&Path>, origin: &str) -> Result<Definition, WorkloadError> {
        let Self { class, command, url, method, headers, body, bodies, ready, image, template, .. } = self;
        let Self { ready_timeout, timeout, model, prompt_tokens, output_tokens, .. } = self;
        Description {
            class,
            command,
            url,
            method,
            headers,
            body,
            bodies,
            ready,
            ready_timeout,
            timeout,
            image,
            template,
        }
        .define_with(&Prompts { model, prompt_tokens, output_tokens }, folder, origin)
    }
}

impl Description {
    /// Reads a file of one document for each class. Its commands run in its folder.
    pub fn read(path: &Path) -> Result<Vec<Definition>, WorkloadError> {
        let invalid = |problem: String| WorkloadError::invalid(path.display(), problem);
        let documents: Vec<Document> =
            serde_saphyr::from_multiple(&read_text(path)?).map_err(|error| invalid(error.to_string()))?;
        if documents.is_empty() {
            return Err(invalid("describes no workload".into()));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let define = |(index, document): (usize, Document)| {
            document.define(folder, &format!("{}: document {}", path.display(), index + 1))
        };
        documents.into_iter().enumerate().map(define).collect()
    }

    /// Checks everything that can be checked before a GPU is touched. Errors begin with `origin`.
    pub fn define(self, folder: Option<&Path>, origin: &str) -> Result<Definition, WorkloadError> {
        self.define_with(&Prompts::default(), folder, origin)
    }

    /// The same. A URL of OpenAI's API that has no body gets requests as `prompts` describes them.
    pub fn define_with(
        mut self,
        prompts: &Prompts,
        folder: Option<&Path>,
        origin: &str,
    ) -> Result<Definition, WorkloadError> {
        let invalid = |problem: String| WorkloadError::invalid(origin, problem);
        let is_openai = self.url.as_ref().is_some_and(|url| !Endpoint::at(url).is_empty());
        let posts = self.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case("POST"));
        if is_openai && posts && self.body.is_none() && self.bodies.is_none() {
            self.body = Some(prompts.to_body().into());
        } else if *prompts != Prompts::default() {
            return Err(invalid(
                "a model and lengths are for the requests that tailgate makes. Give no body, and a url that ends \
                 in /v1, /completions or /embeddings"
                    .into(),
            ));
        }
        let class = self.class.take().ok_or_else(|| invalid("class: is missing".into()))?;
        let program = self.program(folder).map_err(invalid)?;
        let workload = match (self.url.take(), program) {
            (Some(url), program) => {
                let bodies = self.bodies(folder, origin)?;
                Workload::Server(self.server(url, bodies, program).map_err(invalid)?)
            }
            (None, _) if self.body.is_some() || self.bodies.is_some() || self.ready.is_some() => {
                return Err(invalid("url: is missing".into()));
            }
            (None, Some(program)) => Workload::Batch(program),
            (None, None) => return Err(invalid("needs a url, a command, or both".into())),
        };
        Ok(Definition { class, workload, image: self.image, template: self.template })
    }

    fn program(&mut self, folder: Option<&Path>) -> Result<Option<Program>, String> {
        let mut command = self.command.take().map(|command| match command {
            CommandLine::Shell(line) => vec!["sh".into(), "-c".into(), line],
            CommandLine::Words(words) => words,
        });
        if let Some(template) = &self.template {
            let container = (template.spec.iter().flat_map(|spec| &spec.containers).next())
                .ok_or("template.spec.containers: is empty")?;
            let own = container
                .command
                .clone()
                .map(|own| [own, container.args.clone().unwrap_or_default()].concat());
            command = Some(command.or(own).ok_or(
                "template.spec.containers[0].command: is missing. tailgate starts the command itself, \
                 and cannot see the image's entrypoint",
            )?);
            self.image = container.image.clone();
        }
        if command.as_ref().is_some_and(Vec::is_empty) {
            return Err("command: is empty".into());
        }
        Ok(command.map(|command| Program {
            command,
            folder: folder.filter(|_| self.template.is_none()).map(Path::to_owned),
            ready_timeout: self.ready_timeout.map_or(READY_TIMEOUT, |span| span.0),
        }))
    }

    fn bodies(&mut self, folder: Option<&Path>, origin: &str) -> Result<Vec<String>, WorkloadError> {
        match (self.body.take(), self.bodies.take()) {
            (Some(_), Some(_)) => Err(WorkloadError::invalid(origin, "give body or bodies, not both")),
            (None, Some(file)) => read_json_lines(&folder.unwrap_or(Path::new("")).join(file)),
            (Some(Value::String(text)), None) => Ok(vec![text]),
            (Some(json), None) => Ok(vec![json.to_string()]),
            (None, None) => Ok(vec![String::new()]),
        }
    }

    fn server(&self, url: String, bodies: Vec<String>, program: Option<Program>) -> Result<Server, String> {
        let parsed = check_url("url", &url, program.is_some())?;
        // A path alone is on the same server.
        let ready = self.ready.as_ref().map(|ready| match url.split('/').nth(2) {
            Some(host) if ready.starts_with('/') => format!("{}://{host}{ready}", parsed.scheme()),
            _ => ready.clone(),
        });
        if let Some(ready) = &ready {
            check_url("ready", ready, program.is_some())?;
        }
        let usual = if bodies[0].is_empty() { "GET" } else { "POST" };
        let method = self.method.as_deref().unwrap_or(usual).to_ascii_uppercase();
        method.parse::<reqwest::Method>().map_err(|_| format!("method: {method:?} is not an HTTP method"))?;

        let mut headers: Vec<_> = self.headers.clone().into_iter().collect();
        for (name, value) in &headers {
            if name.parse::<HeaderName>().is_err() || value.parse::<HeaderValue>().is_err() {
                return Err(format!("headers: {name:?} has a character that HTTP does not allow"));
            }
        }
        let has_type = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if !has_type && serde_json::from_str::<Value>(&bodies[0]).is_ok() {
            headers.push(("content-type".into(), "application/json".into()));
        }
        let timeout = self.timeout.map_or(REQUEST_TIMEOUT, |span| span.0);
        Ok(Server { program, url, method, headers, bodies, ready, timeout })
    }
}

fn check_url(field: &str, text: &str, has_command: bool) -> Result<url::Url, String> {
    if text.contains(PORT) && !has_command {
        return Err(format!("{field}: {PORT} needs a command to start the server with"));
    }
    (url::Url::parse(&text.replace(PORT, "1")).ok().filter(|url| ["http", "https"].contains(&url.scheme())))
        .ok_or_else(|| format!("{field}: {text:?} is not a URL such as http://127.0.0.1:8000/embed"))
}

fn read_json_lines(path: &Path) -> Result<Vec<String>, WorkloadError> {
    let text = read_text(path)?;
    let mut bodies = Vec::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        serde_json::from_str::<serde::de::IgnoredAny>(line).map_err(|error| {
            let problem = format!("line {}, column {}: is not one JSON value", index + 1, error.column());
            WorkloadError::invalid(path.display(), problem)
        })?;
        bodies.push(line.to_owned());
    }
    if bodies.is_empty() {
        return Err(WorkloadError::invalid(path.display(), "holds no request body"));
    }
    Ok(bodies)
}

fn read_text(path: &Path) -> Result<String, WorkloadError> {
    let read = || {
        let mut bytes = Vec::new();
        if fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other("it is larger than 64 MiB"));
        }
        // A byte order mark overrides the encoding, and is dropped.
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
            (_, _, true) => Err(io::Error::other("it is not UTF-8 text")),
        }
    };
    read().map_err(|source| WorkloadError::Open { path: path.to_owned(), source })
}
