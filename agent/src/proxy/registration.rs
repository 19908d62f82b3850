//! The socket at which device plugins register.
//!
//! Go's gRPC sends a socket's path as the HTTP/2 `:authority`, and `h2` refuses that as malformed. This socket has
//! only one method, so the headers of every request are replaced by that method's before `h2` sees them.

use std::{io, path::Path};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream},
    net::UnixStream,
    sync::mpsc,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::api::{self, Registration};
use crate::grpc;

/// The length of what a client sends before its first frame.
const PREFACE: usize = 24;
/// HTTP/2's limit, unless the server raises it.
const LARGEST_FRAME: usize = 1 << 14;
// Types of frames.
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
// The flags of those frames.
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// Makes the socket anew, and sends on each registration until the handle is dropped.
pub(super) fn serve(
    socket: &Path,
    sender: mpsc::UnboundedSender<Registration>,
) -> io::Result<AbortOnDropHandle<()>> {
    grpc::serve(socket, with_valid_headers, move |request| {
        let sender = sender.clone();
        grpc::unary(request, move |registration| std::future::ready(accept(registration, &sender)))
    })
}

/// Takes a plugin's registration. It succeeds even while the kubelet is down, because NVIDIA's plugin would wait 30 s
/// after an error.
fn accept(registration: Registration, sender: &mpsc::UnboundedSender<Registration>) -> Result<(), Status> {
    let endpoint = &registration.endpoint;
    if Path::new(endpoint).file_name().is_none_or(|name| *name != **endpoint) {
        return Err(Status::invalid_argument(format!("the endpoint {endpoint:?} is not the name of a file")));
    }
    sender.send(registration).map_err(|_| Status::unavailable("the kubelet is restarting"))
}

fn with_valid_headers(client: UnixStream) -> DuplexStream {
    let (near, far) = tokio::io::duplex(LARGEST_FRAME);
    tokio::spawn(async move {
        let ((from_client, mut to_client), (mut from_server, to_server)) =
            (client.into_split(), tokio::io::split(near));
        tokio::select! {
            _ = replace_headers(from_client, to_server) => {}
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        }
    });
    far
}

/// Copies frames until either side closes.
async fn replace_headers(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut preface = [0; PREFACE];
    from.read_exact(&mut preface).await?;
    to.write_all(&preface).await?;
    loop {
        // Three bytes of length and one of type, then the flags and the stream's number.
        let ([high, middle, low, kind], mut flags, stream) =
            (from.read_u32().await?.to_be_bytes(), from.read_u8().await?, from.read_u32().await?);
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        if length > LARGEST_FRAME {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut payload = vec![0; length];
        from.read_exact(&mut payload).await?;
        match kind {
            HEADERS => (payload, flags) = (register_headers(), flags & END_STREAM | END_HEADERS),
            CONTINUATION => continue,
            _ => {}
        }
        let start = ((payload.len() as u32) << 8 | u32::from(kind)).to_be_bytes();
        to.write_all(&[&start[..], &[flags], &stream.to_be_bytes(), &payload].concat()).await?;
    }
}

/// The headers in HPACK's plainest form: a 0, then the name and the value, each after its length.
fn register_headers() -> Vec<u8> {
    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", api::REGISTER),
        ("content-type", "application/grpc"),
    ];
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    headers.into_iter().flat_map(|(name, value)| [vec![0], text(name), text(value)].concat()).collect()
}
