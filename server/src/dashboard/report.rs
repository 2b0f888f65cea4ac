//! A job's own `report.html`, inside its page. So each kind draws its result once, for download and
//! dashboard alike, and the coordinator needs to know no kind.
//!
//! A worker made the file from a user's input, so it gets an origin of its own and may load nothing.
//! The one script that may run in it is ours, which tells the page how tall the report is, and
//! which of its links was followed.

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use kiln_proto::Digest;
use kiln_proto::v1::Job;
use maud::{Markup, html};

use crate::web::{Farm, HttpResult, download};
use crate::{Caller, Error};

pub(crate) const FILE: &str = "report.html";
const SCRIPT: &str = include_str!("assets/framed.js");

pub(crate) fn frame(job: &Job) -> Markup {
    let link = format!("/jobs/{}/report", job.id);
    html! {
        div.title { h2 { "Result" } a href=(link) { "Open alone" } }
        iframe src=(link) sandbox="allow-scripts" title="The job's report" {}
    }
}

pub(crate) async fn sandboxed(farm: Farm, caller: Caller, Path(id): Path<String>) -> HttpResult {
    serve(farm, &caller, &id, FILE).await
}

/// A page that the report links to, such as a point's or a segment's.
pub(crate) async fn linked(
    farm: Farm,
    caller: Caller,
    Path((id, folder, page)): Path<(String, String, String)>,
) -> HttpResult {
    match page.ends_with(".html") {
        true => serve(farm, &caller, &id, &format!("{folder}/{page}")).await,
        false => Err(Error::NotFound(format!("page {page:?}")).into()),
    }
}

async fn serve(State(farm): Farm, caller: &Caller, id: &str, name: &str) -> HttpResult {
    let blob = download::file_of(&farm.queue.get(caller, id.parse()?).await?, name)?;
    let script = Bytes::from(format!("<script>{SCRIPT}</script>"));
    let page = farm
        .artifacts
        .get(&caller.scope, blob.digest)
        .await?
        .chain(stream::iter([Ok(script)]));
    let policy = format!(
        "sandbox allow-scripts; default-src 'none'; script-src 'sha256-{}'; style-src 'unsafe-inline'; \
         img-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'",
        BASE64_STANDARD.encode(Digest::of(SCRIPT).0)
    );
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8".to_owned()),
        (header::CONTENT_SECURITY_POLICY, policy),
    ];
    Ok((headers, Body::from_stream(page)).into_response())
}
