//! The dashboard: pages that are drawn here, on the service layer, and a little script that keeps
//! them fresh. All text goes through `maud`, which escapes it.

mod archive;
mod audit;
mod benchmarks;
mod compare;
mod error_page;
mod export;
mod format;
mod history;
mod job;
mod job_actions;
mod jobs;
mod layout;
mod overview;
mod report;
mod session;
mod single_sign_on;
mod submit;
mod workers;

use axum::http::header;
use axum::routing::{get, post};

use crate::oidc;
use crate::web::Routes;
pub(crate) use error_page::error_page;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const SHEET: &str = "text/css; charset=utf-8";
const ASSETS: [(&str, &str, &str); 10] = [
    ("/assets/shared.css", SHEET, kiln_report::STYLE),
    (
        "/assets/dashboard.css",
        SHEET,
        include_str!("dashboard/assets/dashboard.css"),
    ),
    (
        "/assets/icon.svg",
        "image/svg+xml",
        include_str!("dashboard/assets/icon.svg"),
    ),
    (
        "/assets/actions.js",
        SCRIPT,
        include_str!("dashboard/assets/actions.js"),
    ),
    (
        "/assets/focus.js",
        SCRIPT,
        include_str!("dashboard/assets/focus.js"),
    ),
    (
        "/assets/live.js",
        SCRIPT,
        include_str!("dashboard/assets/live.js"),
    ),
    (
        "/assets/job.js",
        SCRIPT,
        include_str!("dashboard/assets/job.js"),
    ),
    (
        "/assets/files.js",
        SCRIPT,
        include_str!("dashboard/assets/files.js"),
    ),
    (
        "/assets/sign-in.js",
        SCRIPT,
        include_str!("dashboard/assets/sign-in.js"),
    ),
    (
        "/assets/submit.js",
        SCRIPT,
        include_str!("dashboard/assets/submit.js"),
    ),
];

pub(crate) fn routes() -> Routes {
    let pages = Routes::new()
        .route("/", get(overview::page))
        .route("/queues", post(overview::set_paused))
        .route("/sign-in", get(session::page).post(session::sign_in))
        .route(oidc::START, get(single_sign_on::start))
        .route(oidc::CALLBACK, get(single_sign_on::finish))
        .route(
            "/login/{hash}",
            get(single_sign_on::login_page).post(single_sign_on::approve_login),
        )
        .route("/audit", get(audit::page))
        .route("/sign-out", post(session::sign_out))
        .route("/jobs", get(jobs::page).post(job_actions::act))
        .route("/jobs.csv", get(export::jobs))
        .route("/jobs/{id}", get(job::page))
        .route("/jobs/{id}/log.txt", get(export::log))
        .route("/jobs/{id}/report", get(report::sandboxed))
        .route("/jobs/{id}/files.zip", get(archive::download))
        .route("/jobs/{id}/{folder}/{page}", get(report::linked))
        .route("/compare", get(compare::page))
        .route("/new", get(submit::page))
        .route("/workers", get(workers::page).post(workers::set_draining))
        .route("/benchmarks", get(benchmarks::list))
        .route("/benchmarks/history", get(history::page));
    ASSETS
        .into_iter()
        .fold(pages, |routes, (path, media_type, text)| {
            routes.route(
                path,
                get(async move || ([(header::CONTENT_TYPE, media_type)], text)),
            )
        })
}
