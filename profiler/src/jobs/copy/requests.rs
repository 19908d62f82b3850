//! Where to send a copy's requests, and how to tell that it is ready, from its ports and probes.

use k8s_openapi::{
    api::core::v1::{Container, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::{from_value, json};
use tailgate_api::units::Rate;

use super::{CopyError, Original};
use crate::workload::{CommandLine, Definition, Description, PORT, Prompts};

impl Original {
    /// Adds what the template tells to what the user has said.
    pub fn define(&self, said: Description, prompts: &Prompts) -> Result<Definition, CopyError> {
        let Container { command, args, image, readiness_probe, startup_probe, .. } = &self.container;
        let check =
            [readiness_probe, startup_probe].into_iter().flatten().find_map(|probe| probe.http_get.as_ref());
        let scheme = check.and_then(|check| check.scheme.as_deref()).unwrap_or("http").to_lowercase();
        let base = |port| format!("{scheme}://127.0.0.1:{port}");
        let own_port = || {
            let problem = "it declares no port; give one with --url http://127.0.0.1:PORT/PATH";
            self.port().ok_or_else(|| CopyError::Unfit(self.target.clone(), problem.into()))
        };
        // A worker would fill in a free port, on which nothing listens.
        let with_own_port = |url: String| match url.contains(PORT) {
            true => own_port().map(|port| url.replace(PORT, &port.to_string())),
            false => Ok(url),
        };

        let has_body = said.body.is_some() || said.bodies.is_some();
        let may_be_batch = self.target.rate == Rate::MAX && !has_body;
        let url = match said.url {
            None if may_be_batch && (self.target.kind.group == "batch" || self.port().is_none()) => None,
            None => Some(base(own_port()?) + if has_body { "/" } else { "/v1" }),
            Some(path) if path.starts_with('/') => Some(base(own_port()?) + &path),
            Some(url) => Some(with_own_port(url)?),
        };
        // A probe with headers of its own may fail without them. A real request has to succeed anyway.
        let ready = check.filter(|check| url.is_some() && check.http_headers.is_none()).and_then(|check| {
            let path = check.path.as_deref().unwrap_or_default().trim_start_matches('/');
            Some(format!("{}/{path}", base(self.number(&check.port)?)))
        });
        let (class, ready) = (Some(self.class.clone()), said.ready.map(with_own_port).transpose()?.or(ready));
        let description =
            Description { class, command: Some(CommandLine::Shell(String::new())), ready, url, ..said };
        let mut definition = description.define_with(prompts, None, &self.target.to_string())?;
        // These are only recorded, for pods to be compared with. There are no words where the image has them all.
        if let Some(program) = definition.workload.program_mut() {
            program.command = command.iter().chain(args).flatten().cloned().collect();
        }
        let template = from_value(json!({"spec": {"containers": [self.container]}}))?;
        Ok(Definition { image: image.clone(), template, ..definition })
    }

    /// The port named `http`, else one that a probe asks, else the first that is not for metrics.
    fn port(&self) -> Option<i32> {
        let Container { ports, readiness_probe, startup_probe, liveness_probe, .. } = &self.container;
        let of_probe = |probe: &Probe| {
            let http = probe.http_get.as_ref().map(|get| &get.port);
            self.number(http.or(probe.tcp_socket.as_ref().map(|socket| &socket.port))?)
        };
        let mut others = ports
            .iter()
            .flatten()
            .filter(|port| port.name.as_ref().is_none_or(|name| !name.contains("metrics")));
        self.number(&IntOrString::String("http".into()))
            .or_else(|| {
                [readiness_probe, startup_probe, liveness_probe].into_iter().flatten().find_map(of_probe)
            })
            .or_else(|| Some(others.next()?.container_port))
    }

    fn number(&self, port: &IntOrString) -> Option<i32> {
        let mut ports = self.container.ports.iter().flatten();
        match port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => {
                Some(ports.find(|port| port.name.as_ref() == Some(name))?.container_port)
            }
        }
    }
}
