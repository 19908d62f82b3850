//! Carries the kubelet's calls to one device plugin.

use std::{
    future::ready,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use prost::Message;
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
    api::{
        self, Allocation, Allocations, DeviceList, PreferenceRequest, Registration, Selection, Selections,
    },
    status::Connection,
};
use crate::{grpc, kubelet::gpu_of};

/// How long the kubelet may take to answer a registration, and then to ask for the devices.
const REGISTER_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// `None` until the plugin has listed them.
type Devices = watch::Receiver<Option<DeviceList>>;

#[derive(Clone)]
struct Plugin {
    channel: Channel,
    devices: Devices,
}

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
        let first = grpc::identity(&self.plugin);
        while grpc::identity(&self.plugin) == first
            && let Ok(channel) = grpc::connect(&self.plugin).await
        {
            let (sender, devices) = watch::channel(None);
            tokio::select! {
                _ = follow_devices(channel.clone(), sender) => sleep(RETRY_AFTER).await,
                () = self.clone().keep_registered(Plugin { channel, devices }) => {}
            }
        }
        tracing::info!(resource = self.registration.resource, "the device plugin has stopped");
    }

    async fn keep_registered(self: Arc<Self>, plugin: Plugin) {
        let mut last_error = None;
        loop {
            // When a stream ends, the kubelet hangs up on whoever has that resource by then, even on a successor.
            let error = self.clone().register(plugin.clone()).await.err();
            let error = error.map(|error| error.message().to_owned());
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!(error, "cannot register with the kubelet; retrying");
            }
            last_error = error;
            sleep(RETRY_AFTER).await;
        }
    }

    /// Returns when the kubelet no longer watches the devices.
    async fn register(self: Arc<Self>, plugin: Plugin) -> Result<(), Status> {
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

    async fn answer(self: Arc<Self>, plugin: Plugin, request: http::Request<Body>) -> http::Response<Body> {
        let Plugin { channel, devices } = plugin;
        match request.uri().path() {
            api::GET_PREFERRED_ALLOCATION => {
                grpc::unary(request, |asked| self.prefer(channel.clone(), asked)).await
            }
            api::ALLOCATE if self.chooser.lends() => {
                grpc::unary(request, |asked| self.allocate(channel.clone(), asked)).await
            }
            api::LIST_AND_WATCH => {
                let watch =
                    service_fn(|_: Request<()>| ready(Ok(Response::new(self.replay(devices.clone())))));
                tonic::server::Grpc::new(ProstCodec::default()).server_streaming(watch, request).await
            }
            _ => channel.oneshot(request).await.unwrap_or_else(|error| grpc::unavailable(&error).into_http()),
        }
    }

    async fn prefer(&self, plugin: Channel, asked: PreferenceRequest) -> Result<Selections, Status> {
        // The kubelet asks for one container at a time.
        if let [container] = &asked.containers[..]
            && let Some(ids) = self.chooser.choose(&self.registration.resource, container).await
        {
            return Ok(Selections { containers: vec![Selection { ids }] });
        }
        grpc::call(plugin, api::GET_PREFERRED_ALLOCATION, asked).await
    }

    async fn allocate(&self, plugin: Channel, asked: Selections) -> Result<Allocations, Status> {
        let mut answer: Allocations = grpc::call(plugin, api::ALLOCATE, asked.clone()).await?;
        if let ([Selection { ids }], [allocation]) = (&asked.containers[..], &mut answer.containers[..])
            && let Some(handout) = self.chooser.hand_out(&self.registration.resource, ids).await
        {
            allocation.extend(Allocation::from(handout).encode_to_vec());
        }
        Ok(answer)
    }

    /// The plugin's last list of devices, and then each new one.
    fn replay(&self, mut devices: Devices) -> impl Stream<Item = Result<DeviceList, Status>> + use<> {
        devices.mark_changed();
        let connection = Connection::new(self.status.clone(), &self.registration.resource);
        let lists = stream::unfold(devices, async |mut devices| {
            devices.changed().await.ok()?;
            let list = devices.borrow_and_update().clone();
            Some((list, devices))
        });
        lists.filter_map(ready).map(move |list| {
            let healthy = list.devices.iter().filter(|device| device.health == "Healthy");
            connection.offers(healthy.map(|device| gpu_of(&device.id).into()).collect());
            Ok(list)
        })
    }
}

/// NVIDIA's plugin tells a failure to only one of its watchers, and counts those that have hung up. So it gets one,
/// however often the kubelet comes and goes.
async fn follow_devices(plugin: Channel, lists: watch::Sender<Option<DeviceList>>) -> Result<(), Status> {
    let (mut client, method) = (grpc::client(plugin).await?, PathAndQuery::from_static(api::LIST_AND_WATCH));
    let mut stream =
        client.server_streaming(Request::new(()), method, ProstCodec::default()).await?.into_inner();
    while let Some(list) = stream.message().await? {
        lists.send_replace(Some(list));
    }
    Ok(())
}
