//! Carries the kubelet's calls to one device plugin.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::{Stream, TryStreamExt};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tonic::{
    Request, Response, Status,
    body::Body,
    codegen::http::{self, uri::PathAndQuery},
    transport::Channel,
};
use tonic_prost::ProstCodec;
use tower::{ServiceExt, service_fn};

use super::{
    Chooser, KUBELET_SOCKET, ProxyStatus,
    api::{self, ContainerPreference, DeviceList, Preference, PreferenceRequest, Registration},
    status::Connection,
};
use crate::{grpc, kubelet::gpu_of};

/// How long the kubelet may take to answer a registration, and then to ask for the devices.
const REGISTER_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(super) struct Relay {
    plugin: PathBuf,
    own: PathBuf,
    kubelet: PathBuf,
    /// The plugin's registration, with the relay's own socket as the endpoint.
    registration: Registration,
    chooser: Arc<Chooser>,
    status: watch::Sender<ProxyStatus>,
}

impl Relay {
    pub fn new(
        folder: &Path,
        registration: Registration,
        chooser: Arc<Chooser>,
        status: watch::Sender<ProxyStatus>,
    ) -> Arc<Self> {
        let endpoint = format!("tailgate-{}", registration.endpoint);
        Arc::new(Self {
            plugin: folder.join(&registration.endpoint),
            own: folder.join(&endpoint),
            kubelet: folder.join(KUBELET_SOCKET),
            registration: Registration { endpoint, ..registration },
            chooser,
            status,
        })
    }

    /// Keeps the kubelet connected for as long as the plugin that registered listens.
    pub async fn run(self: Arc<Self>) {
        let (first, mut last_error) = (grpc::identity(&self.plugin), None);
        while grpc::identity(&self.plugin) == first
            && let Ok(plugin) = grpc::connect(&self.plugin).await
        {
            // When a stream ends, the kubelet hangs up on whoever has that resource by then, even on a successor.
            let error = self.clone().register(plugin).await.err().map(|error| error.message().to_owned());
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!(error, "cannot register with the kubelet; retrying");
            }
            last_error = error;
            sleep(RETRY_AFTER).await;
        }
        tracing::info!(resource = self.registration.resource, "the device plugin has stopped");
    }

    /// Returns when the kubelet no longer watches the devices.
    async fn register(self: Arc<Self>, plugin: Channel) -> Result<(), Status> {
        let relay = self.clone();
        let _server = grpc::serve(&self.own, std::convert::identity, move |request| {
            relay.clone().answer(plugin.clone(), request)
        })?;
        let mut status = self.status.subscribe();
        let is_watched = |status: &ProxyStatus| status.serves(&self.registration.resource);
        let register = async {
            let kubelet = grpc::connect(&self.kubelet).await?;
            grpc::call::<()>(kubelet, api::REGISTER, self.registration.clone()).await?;
            status.wait_for(is_watched).await.ok();
            Ok::<_, Status>(())
        };
        timeout(REGISTER_TIMEOUT, register)
            .await
            .map_err(|_| Status::unavailable("it does not answer"))??;
        status.wait_for(|status| !is_watched(status)).await.ok();
        Ok(())
    }

    async fn answer(self: Arc<Self>, plugin: Channel, request: http::Request<Body>) -> http::Response<Body> {
        match request.uri().path() {
            api::GET_PREFERRED_ALLOCATION => {
                grpc::unary(request, |asked| self.prefer(plugin.clone(), asked)).await
            }
            api::LIST_AND_WATCH => {
                let watch = service_fn(|_: Request<()>| self.clone().watch_devices(plugin.clone()));
                tonic::server::Grpc::new(ProstCodec::default()).server_streaming(watch, request).await
            }
            _ => plugin.oneshot(request).await.unwrap_or_else(|error| grpc::unavailable(&error).into_http()),
        }
    }

    async fn prefer(&self, plugin: Channel, asked: PreferenceRequest) -> Result<Preference, Status> {
        // The kubelet asks for one container at a time.
        if let [container] = &asked.containers[..]
            && let Some(ids) = self.chooser.choose(&self.registration.resource, container).await
        {
            return Ok(Preference { containers: vec![ContainerPreference { ids }] });
        }
        grpc::call(plugin, api::GET_PREFERRED_ALLOCATION, asked).await
    }

    /// Reads the health on its way to the kubelet. NVIDIA's plugin tells a failure to only one of its watchers, so
    /// the agent must not be a second.
    async fn watch_devices(
        self: Arc<Self>,
        plugin: Channel,
    ) -> Result<Response<impl Stream<Item = Result<DeviceList, Status>>>, Status> {
        let (mut client, method) =
            (grpc::client(plugin).await?, PathAndQuery::from_static(api::LIST_AND_WATCH));
        let lists = client.server_streaming(Request::new(()), method, ProstCodec::default()).await?;
        let connection = Connection::new(self.status.clone(), &self.registration.resource);
        Ok(Response::new(lists.into_inner().inspect_ok(move |list: &DeviceList| {
            let healthy = list.devices.iter().filter(|device| device.health == "Healthy");
            connection.offers(healthy.map(|device| gpu_of(&device.id).into()).collect());
        })))
    }
}
