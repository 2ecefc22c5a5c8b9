//! gRPC: messages with a length before them, and a status in the trailers.

use std::convert::Infallible;
use std::fmt::Write;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use pintle_runtime::serve::Incoming;

use super::exchange::Exchange;
use super::{Reply, reply, with_body};
use crate::call::Call;
use crate::methods::{self, Messages, PREFIX_BYTES};
use crate::status::{Code, Result, Status};

const CONTENT_TYPE: &str = "application/grpc";

pub async fn answer(call: Call, request: Request<Incoming>) -> Reply {
    let Some(method) = methods::by_grpc_path(request.uri().path()) else {
        return refuse(&Code::Unimplemented.says(format!("unknown method {:.200}", request.uri().path())));
    };
    let most_bytes = call.server.settings.max_message_bytes();
    let reader = Reader { body: request.into_body(), buffer: BytesMut::new(), most_bytes };
    let mut replies = Exchange::begin(method, call, reader.messages());
    let first = match replies.try_next().await {
        Ok(first) => first,
        Err(status) => return refuse(&status),
    };
    // An exchange gives nothing after an error, so the first trailers are the only ones that are read.
    let end = stream::once(async { Err(Code::Ok.says("")) });
    let frames = stream::iter(first.map(Ok)).chain(replies).chain(end).map(|message| {
        Ok::<_, Infallible>(message.map_or_else(|status| Frame::trailers(trailers(&status)), Frame::data))
    });
    with_body(StatusCode::OK, CONTENT_TYPE, StreamBody::new(frames).boxed_unsync())
}

/// A call that fails before its first reply has its status in the headers.
fn refuse(status: &Status) -> Reply {
    let mut reply = reply(StatusCode::OK, CONTENT_TYPE, "");
    reply.headers_mut().extend(trailers(status));
    reply
}

fn trailers(status: &Status) -> HeaderMap {
    let mut trailers = HeaderMap::with_capacity(2);
    trailers.insert("grpc-status", HeaderValue::from(status.code as u16));
    let mut message = String::new();
    for byte in status.message.bytes() {
        match byte {
            b' '..=b'~' if byte != b'%' => message.push(byte.into()),
            _ => _ = write!(message, "%{byte:02X}"),
        }
    }
    if let (false, Ok(message)) = (message.is_empty(), HeaderValue::try_from(message)) {
        trailers.insert("grpc-message", message);
    }
    trailers
}

struct Reader {
    body: Incoming,
    /// Grows with what has arrived, never with what a prefix claims.
    buffer: BytesMut,
    most_bytes: usize,
}

impl Reader {
    fn messages(self) -> Messages<Bytes> {
        let next = |mut reader: Self| async { Ok(reader.next().await?.map(|message| (message, reader))) };
        stream::try_unfold(self, next).fuse().boxed()
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            if let Some(length) = self.length()?.filter(|length| self.buffer.len() >= PREFIX_BYTES + length) {
                self.buffer.advance(PREFIX_BYTES);
                return Ok(Some(self.buffer.split_to(length).freeze()));
            }
            match self.body.frame().await {
                Some(Ok(frame)) => self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Some(Err(_)) => return Err(Code::Canceled.says("context canceled")),
                None if self.buffer.is_empty() => return Ok(None),
                None => return Err(Code::Internal.says("grpc: the request ends within a message")),
            }
        }
    }

    /// The length of the next message, if its prefix has arrived.
    fn length(&self) -> Result<Option<usize>> {
        let Some(mut prefix) = self.buffer.get(..PREFIX_BYTES) else { return Ok(None) };
        match (prefix.get_u8(), prefix.get_u32() as usize, self.most_bytes) {
            (1.., ..) => Err(Code::Unimplemented.says("grpc: compressed messages are not supported")),
            (_, length, most) if length > most => {
                Err(Code::ResourceExhausted
                    .says(format!("grpc: received message larger than max ({length} vs. {most})")))
            }
            (_, length, _) => Ok(Some(length)),
        }
    }
}
