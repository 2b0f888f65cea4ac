//! The calls to the provider.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kiln_proto::Invalid;
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::{Certificate, Client, redirect};

use super::explain;
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The crate's own adapter is for an older reqwest than Kiln's.
pub(super) struct Http(Client);

impl Http {
    /// It follows no redirect, which could take the client's secret elsewhere.
    pub(super) fn new(authorities: Option<&[u8]>) -> Result<Self> {
        crate::install_crypto();
        let mut client = Client::builder()
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none());
        if let Some(pem) = authorities {
            let authorities = Certificate::from_pem_bundle(pem).unwrap_or_default();
            if authorities.is_empty() {
                return Err(Invalid::new("oidc_ca_cert", "holds no PEM certificate").into());
            }
            client = client.tls_certs_only(authorities);
        }
        let unusable = |error| Error::Provider(format!("cannot be used: {}", explain(&error)));
        client.build().map(Self).map_err(unusable)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = reqwest::Error;
    type Future = BoxFuture<'c, reqwest::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let exchange = async move {
            let mut answer = self.0.execute(request.try_into()?).await?;
            let mut response = HttpResponse::default();
            *response.status_mut() = answer.status();
            *response.headers_mut() = std::mem::take(answer.headers_mut());
            *response.body_mut() = answer.bytes().await?.into();
            Ok(response)
        };
        exchange.boxed()
    }
}
