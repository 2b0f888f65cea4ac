//! Signing in and out.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect};
use maud::html;

use super::layout;
use crate::Error;
use crate::access::browser;
use crate::services::Services;
use crate::tokens::links::is_link;
use crate::web::{Farm, HttpResult, Query};

/// Only a path on this server, so that a link cannot send someone elsewhere.
pub(crate) fn own_page(wanted: &str) -> &str {
    let plain = wanted
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    match plain && wanted.starts_with('/') && !wanted.starts_with("//") {
        true => wanted,
        false => "/",
    }
}

pub(crate) fn form(farm: &Services, next: &str, refusal: Option<&str>) -> Html<String> {
    let content = html! {
        form.panel.narrow #sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if let Some(refusal) = refusal { p.alert role="alert" { (refusal) } }
            @if let Some(provider) = &farm.provider {
                p { a.button #single-sign-on href=(provider.sign_in_url(next)) { "Use single sign-on" } }
            }
            input type="hidden" name="next" value=(next);
            label { "Token" input type="password" name="token" required autofocus[farm.provider.is_none()] autocomplete="current-password"; }
            button.primary { "Sign in" }
            p.note {
                "Or open the link that " code { "kiln dashboard" } " prints. On a farm, an admin makes a token with "
                code { "kiln token create --role viewer" } "."
            }
        }
        script type="module" src="/assets/sign-in.js" {}
    };
    layout::document("Sign in", html! {}, content)
}

pub(crate) async fn page(State(farm): Farm) -> Html<String> {
    form(&farm, "/", None)
}

pub(crate) async fn sign_in(State(farm): Farm, head: Parts, body: Bytes) -> HttpResult {
    let fields = Query::parse(&body);
    let next = own_page(fields.text("next"));
    let secret = fields.text("token").trim();
    match farm.tokens.open_session(secret).await {
        Ok(session) => {
            let cookie = [(
                header::SET_COOKIE,
                browser::cookie(&head, Some(&session), browser::is_secure_form(&head)),
            )];
            Ok((cookie, Redirect::to(next)).into_response())
        }
        Err(Error::Unauthenticated(_)) => {
            let refusal = Some(match is_link(secret) {
                true => "That link has been used, or has expired.",
                false => "That token is unknown, expired or revoked.",
            });
            Ok((StatusCode::UNAUTHORIZED, form(&farm, next, refusal)).into_response())
        }
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn sign_out(State(farm): Farm, head: Parts) -> HttpResult {
    if let Some(session) = browser::session(&head) {
        farm.tokens.close_session(session).await?;
    }
    let cookie = [(
        header::SET_COOKIE,
        browser::cookie(&head, None, browser::is_secure_form(&head)),
    )];
    Ok((cookie, Redirect::to("/sign-in")).into_response())
}
