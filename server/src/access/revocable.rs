//! A response that is cut off when its caller's token stops being valid.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use futures::FutureExt;
use futures::future::BoxFuture;
use http_body::{Body as HttpBody, Frame, SizeHint};
use tonic::Status;

use crate::Error;

pub(crate) struct Revocable {
    /// The body, and what ends it early. Nothing, once that has happened.
    open: Option<(Body, BoxFuture<'static, Error>)>,
    is_grpc: bool,
}

impl Revocable {
    pub(crate) fn wrap(body: Body, revoked: BoxFuture<'static, Error>, is_grpc: bool) -> Body {
        let open = Some((body, revoked));
        Body::new(Self { open, is_grpc })
    }

    /// A gRPC stream can end with a status; any other body can only break off.
    fn last_frame(&self, error: Error) -> Result<Frame<Bytes>, axum::Error> {
        if !self.is_grpc {
            return Err(axum::Error::new(error));
        }
        let mut trailers = HeaderMap::new();
        Status::from(error)
            .add_header(&mut trailers)
            .map_err(axum::Error::new)?;
        Ok(Frame::trailers(trailers))
    }
}

impl HttpBody for Revocable {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Some((body, revoked)) = &mut self.open else {
            return Poll::Ready(None);
        };
        let Poll::Ready(error) = revoked.poll_unpin(context) else {
            return Pin::new(body).poll_frame(context);
        };
        self.open = None;
        Poll::Ready(Some(self.last_frame(error)))
    }

    fn is_end_stream(&self) -> bool {
        self.open
            .as_ref()
            .is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let open = self.open.as_ref();
        open.map_or_else(SizeHint::default, |(body, _)| body.size_hint())
    }
}
