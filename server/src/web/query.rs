//! The pairs in a URL's query or in a form, and the requests that they stand for.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use kiln_proto::v1::{
    AuditAction, GetStatisticsRequest, JobState, ListAuditEventsRequest, ListJobsRequest,
    ReadBenchmarkRequest,
};
use kiln_proto::{Invalid, time};

/// An empty value counts as none, since a form sends all its fields.
#[derive(Clone, Default)]
pub(crate) struct Query(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::parse(head.uri.query().unwrap_or_default().as_bytes()))
    }
}

/// With its `?`, unless it is empty.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut encoded = form_urlencoded::Serializer::new(String::new());
        match encoded.extend_pairs(&self.0).finish().as_str() {
            "" => Ok(()),
            pairs => write!(f, "?{pairs}"),
        }
    }
}

impl Query {
    pub(crate) fn parse(encoded: &[u8]) -> Self {
        let pairs = form_urlencoded::parse(encoded).into_owned();
        Self(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub(crate) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let pairs = self.0.iter().filter(move |(key, _)| key == name);
        pairs.map(|(_, value)| value.as_str())
    }

    pub(crate) fn text<'a>(&'a self, name: &'a str) -> &'a str {
        self.all(name).last().unwrap_or_default()
    }

    pub(crate) fn parsed<T: FromStr<Err: fmt::Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Invalid> {
        let parse = |text: &str| {
            let explain = |error| {
                Invalid::new(
                    name,
                    format!("cannot be {:?}: {error}", format!("{text:.60}")),
                )
            };
            text.parse().map_err(explain)
        };
        self.all(name).last().map(parse).transpose()
    }

    /// The same with one value replaced or, if it is empty, removed.
    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut pairs = self.0.clone();
        pairs.retain(|(key, _)| key != name);
        pairs.extend(Some((name.into(), value.to_string())).filter(|(_, value)| !value.is_empty()));
        Self(pairs)
    }

    pub(crate) fn job_filter(&self) -> Result<ListJobsRequest, Invalid> {
        let label = |pair: &str| match pair.split_once('=') {
            Some((key, value)) => Ok((key.trim().to_owned(), value.trim().to_owned())),
            None => Err(Invalid::new(
                "label",
                format!("is {:?}; write KEY=VALUE", format!("{pair:.60}")),
            )),
        };
        let state = self.all("state").last().map(JobState::from_str);
        Ok(ListJobsRequest {
            state: state.transpose()?.unwrap_or_default().into(),
            kind: self.text("kind").trim().into(),
            queue: self.text("queue").trim().into(),
            labels: self.all("label").map(label).collect::<Result<_, _>>()?,
            parent_id: self.text("parent").into(),
            page_size: self.parsed("page_size")?.unwrap_or(0),
            page_token: self.text("page_token").into(),
            search: self.text("search").into(),
        })
    }

    pub(crate) fn audit_filter(&self) -> Result<ListAuditEventsRequest, Invalid> {
        let action = self.all("action").last().map(AuditAction::from_str);
        Ok(ListAuditEventsRequest {
            page_size: self.parsed("page_size")?.unwrap_or(0),
            page_token: self.text("page_token").into(),
            action: action.transpose()?.unwrap_or_default().into(),
            actor: self.text("actor").trim().into(),
        })
    }

    pub(crate) fn window(&self) -> Result<GetStatisticsRequest, Invalid> {
        let window = self.parsed::<humantime::Duration>("window")?;
        let window = window.map(|window| time::to_wire(window.into()));
        Ok(GetStatisticsRequest { window })
    }

    pub(crate) fn series(&self) -> Result<ReadBenchmarkRequest, Invalid> {
        Ok(ReadBenchmarkRequest {
            benchmark: self.text("benchmark").into(),
            machine_class: self.text("machine_class").into(),
            metric: self.text("metric").into(),
            limit: self.parsed("limit")?.unwrap_or(0),
            page_token: self.text("page_token").into(),
            ..ReadBenchmarkRequest::default()
        })
    }
}
