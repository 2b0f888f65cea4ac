//! Signing in through the identity provider, and approving `kiln login`.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use cookie::{Cookie, SameSite, time};
use kiln_proto::Digest;
use maud::html;

use super::format;
use super::layout::{self, Section, SignedIn};
use super::session::own_page;
use crate::Error;
use crate::access::browser;
use crate::oidc::{Pending, Provider};
use crate::web::{Farm, HttpResult, Problem, Query};

/// How long a person has at the provider's pages.
const PENDING_FOR: time::Duration = time::Duration::minutes(15);

/// One for each sign-in under way, since a browser may have several tabs. With the prefix, no other
/// host and no page without TLS can set it.
fn pending_cookie(provider: &Provider, state: &str) -> Cookie<'static> {
    let prefix = if provider.is_https() { "__Host-" } else { "" };
    let name = format!("{prefix}kiln_sign_in_{:.16}", Digest::of(state).to_string());
    let cookie = Cookie::build((name, "")).path("/").max_age(PENDING_FOR);
    let cookie = cookie.http_only(true).same_site(SameSite::Lax);
    cookie.secure(provider.is_https()).build()
}

pub(crate) async fn start(State(farm): Farm, query: Query) -> HttpResult {
    let provider = farm.provider()?;
    let (url, pending) = provider.begin().await?;
    let mut cookie = pending_cookie(provider, &pending.state);
    // A browser drops a cookie of over 4 KiB.
    let next = Some(own_page(query.text("next"))).filter(|next| next.len() < 1000);
    let kept = Query::default()
        .with("state", pending.state)
        .with("nonce", pending.nonce)
        .with("verifier", pending.verifier)
        .with("next", next.unwrap_or("/"));
    cookie.set_value(kept.to_string().split_off(1));
    Ok((
        [(header::SET_COOKIE, cookie.to_string())],
        Redirect::to(&url),
    )
        .into_response())
}

pub(crate) async fn finish(State(farm): Farm, head: Parts, query: Query) -> HttpResult {
    let (provider, state) = (farm.provider()?, query.text("state"));
    let mut cookie = pending_cookie(provider, state);
    let kept =
        browser::cookies(&head, cookie.name().to_owned()).map(|it| Query::parse(it.as_bytes()));
    let kept = kept
        .filter(|kept| !state.is_empty() && kept.text("state") == state)
        .last();
    if let Some(error) = query.all("error").last() {
        // Without the cookie, anyone could have written the link.
        let cause = query.all("error_description").last().unwrap_or(error);
        let cause = kept.map_or(String::new(), |_| format!(": {cause:.300}"));
        return Err(
            Error::Denied(format!("the identity provider refused the sign-in{cause}")).into(),
        );
    }
    let kept = kept.ok_or_else(|| {
        Error::Denied(
            "this sign-in began in another browser, or too long ago; begin it again".into(),
        )
    })?;
    let pending = Pending {
        state: state.to_owned(),
        nonce: kept.text("nonce").to_owned(),
        verifier: kept.text("verifier").to_owned(),
    };
    let person = provider.finish(pending, query.text("code")).await?;
    let session = farm.tokens.sign_in(&person, provider.lifetime()).await?;
    cookie.make_removal();
    let cookies = [
        cookie.to_string(),
        browser::cookie(&head, Some(&session), provider.is_https()),
    ];
    let cookies = AppendHeaders(cookies.map(|cookie| (header::SET_COOKIE, cookie)));
    Ok((cookies, Redirect::to(own_page(kept.text("next")))).into_response())
}

fn login_form(visitor: &SignedIn, refusal: Option<Problem>) -> HttpResult {
    let who = &visitor.principal;
    let content = html! {
        form.panel.narrow #login method="post" {
            h1 { "Sign the command line in" }
            @if let Some(refusal) = &refusal { p.alert role="alert" { (format::sentence(&refusal.detail)) } }
            p { "It will act as " b { (who.token.name) } " (" (who.roles) "). Go on only if you have just run " code { "kiln login" } " yourself." }
            label { "The code that it printed" input name="code" required autofocus autocomplete="off"; }
            button.primary { "Approve" }
        }
    };
    Ok(layout::page(
        visitor,
        Section::None,
        "Sign the command line in",
        content,
    ))
}

pub(crate) async fn login_page(visitor: SignedIn, Path(hash): Path<String>) -> HttpResult {
    hash.parse::<Digest>()?;
    login_form(&visitor, None)
}

pub(crate) async fn approve_login(
    State(farm): Farm,
    visitor: SignedIn,
    Path(hash): Path<String>,
    body: Bytes,
) -> HttpResult {
    let fields = Query::parse(&body);
    match farm
        .tokens
        .approve_login(&visitor, hash.parse()?, fields.text("code"))
        .await
    {
        Err(mistyped @ Error::Invalid(_)) => return login_form(&visitor, Some(mistyped.into())),
        outcome => outcome?,
    }
    let content = html! { h1 { "The command line is signed in" } p { "You can close this page." } };
    Ok(layout::page(&visitor, Section::None, "Signed in", content))
}
