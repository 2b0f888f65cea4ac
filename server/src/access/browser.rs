//! What a browser adds to a request: its session cookie, and the site that made it.

use axum::http::request::Parts;
use axum::http::{HeaderName, header};
use cookie::{Cookie, SameSite, time};

use crate::tokens::sessions::{LIFETIME, is_session};
use crate::{Error, Result};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

fn text(head: &Parts, name: HeaderName) -> Option<&str> {
    head.headers.get(name)?.to_str().ok()
}

fn host(head: &Parts) -> &str {
    let authority = head.uri.authority().map(|authority| authority.as_str());
    authority.or(text(head, header::HOST)).unwrap_or_default()
}

/// It has the port in it, so that two farms on one host keep their sessions apart.
fn cookie_name(head: &Parts) -> String {
    let port = host(head).rsplit_once(':');
    let port = port.and_then(|(_, port)| port.parse::<u16>().ok());
    port.map_or("kiln".into(), |port| format!("kiln_{port}"))
}

/// The values of those with this name.
pub(crate) fn cookies(head: &Parts, name: String) -> impl Iterator<Item = &str> {
    let lines = head.headers.get_all(header::COOKIE).into_iter();
    let cookies = lines
        .flat_map(|line| line.to_str())
        .flat_map(Cookie::split_parse)
        .flatten();
    let named = cookies.filter(move |cookie| cookie.name() == name);
    named.filter_map(|cookie| cookie.value_raw())
}

pub(crate) fn session(head: &Parts) -> Option<&str> {
    cookies(head, cookie_name(head)).find(|secret| is_session(secret))
}

/// Whether a form was sent over TLS. The page's own address tells, even where a proxy ends the TLS.
pub(crate) fn is_secure_form(head: &Parts) -> bool {
    text(head, header::ORIGIN).is_some_and(|origin| origin.starts_with("https://"))
}

/// The `set-cookie` that stores a session, or with none removes it.
pub(crate) fn cookie(head: &Parts, session: Option<&str>, secure: bool) -> String {
    let seconds = session.map_or(0, |_| LIFETIME.as_secs().cast_signed());
    let cookie = Cookie::build((cookie_name(head), session.unwrap_or_default()));
    let cookie = cookie.path("/").max_age(time::Duration::seconds(seconds));
    let cookie = cookie.http_only(true).same_site(SameSite::Lax);
    cookie.secure(secure).to_string()
}

/// A browser sends the cookie whichever page asks, so a request that changes something must show that
/// it comes from one of ours. Another port of the same host is another origin.
pub(crate) fn refuse_other_sites(head: &Parts) -> Result<()> {
    let ours = match (text(head, FETCH_SITE), text(head, header::ORIGIN)) {
        (Some(site), _) => site == "same-origin",
        // Browsers leave that header out on plain HTTP to other hosts.
        (None, Some(origin)) => origin.split_once("://").map(|(_, at)| at) == Some(host(head)),
        (None, None) => session(head).is_none(),
    };
    match ours || head.method.is_safe() {
        true => Ok(()),
        false => Err(Error::Denied(
            "this request does not come from Kiln's own pages; from elsewhere, send a bearer token"
                .into(),
        )),
    }
}
