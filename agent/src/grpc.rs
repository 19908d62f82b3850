//! gRPC over Unix sockets, with no generated code.

use std::{
    convert::Infallible,
    error::Error,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use futures::{FutureExt, stream};
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{UnixListener, UnixStream},
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Response, Status,
    body::Body,
    client::Grpc,
    codegen::http::{self, uri::PathAndQuery},
    transport::{Channel, Endpoint, Server, server::Connected},
};
use tonic_prost::ProstCodec;
use tower::service_fn;

const LARGEST_ANSWER: usize = 16 << 20;

pub(crate) async fn connect(socket: &Path) -> Result<Channel, Status> {
    let socket = PathBuf::from(socket);
    let connector = service_fn(move |_| UnixStream::connect(socket.clone()).map(|s| s.map(TokioIo::new)));
    let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await;
    channel.map_err(|error| unavailable(&error))
}

pub(crate) async fn client(channel: Channel) -> Result<Grpc<Channel>, Status> {
    let mut client = Grpc::new(channel).max_decoding_message_size(LARGEST_ANSWER);
    client.ready().await.map_err(|error| unavailable(&error))?;
    Ok(client)
}

pub(crate) async fn call<Answer: Message + Default + 'static>(
    channel: Channel,
    method: &'static str,
    request: impl Message + 'static,
) -> Result<Answer, Status> {
    let (mut client, method) = (client(channel).await?, PathAndQuery::from_static(method));
    Ok(client.unary(Request::new(request), method, ProstCodec::default()).await?.into_inner())
}

/// An error status with the innermost cause, since the outer ones say only "transport error".
pub(crate) fn unavailable(error: &(dyn Error + 'static)) -> Status {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    Status::unavailable(causes.last().unwrap_or(error).to_string())
}

/// Makes the socket anew, and takes connections through `wrap` until the handle is dropped.
pub(crate) fn serve<Stream, Answer>(
    socket: &Path,
    wrap: fn(UnixStream) -> Stream,
    answer: impl Fn(http::Request<Body>) -> Answer + Clone + Send + 'static,
) -> io::Result<AbortOnDropHandle<()>>
where
    Stream: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    Answer: Future<Output = http::Response<Body>> + Send + 'static,
{
    std::fs::remove_file(socket).ok();
    let listener = UnixListener::bind(socket)
        .map_err(|error| io::Error::other(format!("cannot listen at {}: {error}", socket.display())))?;
    let connections = stream::poll_fn(move |context| {
        listener.poll_accept(context).map_ok(|(stream, _)| wrap(stream)).map(Some)
    });
    let service = service_fn(move |request| answer(request).map(Ok::<_, Infallible>));
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        if let Err(error) = Server::builder().serve_with_incoming(service, connections).await {
            tracing::error!(%error, "a socket takes no more connections");
        }
    })))
}

/// Decodes one request, and encodes its answer.
pub(crate) async fn unary<Asked, Answer, Answering>(
    request: http::Request<Body>,
    answer: impl Fn(Asked) -> Answering,
) -> http::Response<Body>
where
    Asked: Message + Default + 'static,
    Answer: Message + 'static,
    Answering: Future<Output = Result<Answer, Status>>,
{
    let method = service_fn(|asked: Request<Asked>| answer(asked.into_inner()).map(|a| a.map(Response::new)));
    tonic::server::Grpc::new(ProstCodec::default()).unary(method, request).await
}

/// Tells a socket from its successor at the same path. An inode's number alone is soon used again.
pub(crate) fn identity(socket: &Path) -> Option<(u64, i64, i64)> {
    std::fs::metadata(socket).ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}
