//! The style, charts and wording of figures that the reports of jobs and the dashboard share.

mod chart;
pub mod comparison;
pub mod figures;
pub mod markdown;
mod scatter;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use chart::{Chart, Column, Series, Shape, Tone, meter};
pub use scatter::{Dot, scatter};

pub const STYLE: &str = include_str!("style.css");

/// A whole `report.html`, which needs no other file and runs no script.
pub fn page(title: &str, own_style: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) (PreEscaped(own_style)) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

/// One of the headline figures in a `dl`.
pub fn card(name: &str, value: impl maud::Render, detail: impl maud::Render) -> Markup {
    html! { div { dt { (name) } dd { (value) small { (detail) } } } }
}

/// Sets what the text has between backticks as code.
pub fn with_code(text: &str) -> Markup {
    html! { @for (index, words) in text.split('`').enumerate() {
        @if index % 2 == 1 { code { (words) } } @else { (words) }
    } }
}

/// A program's output without the codes that colour it on a terminal.
pub fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// Text for a CSV cell. What a spreadsheet would take for a formula gets an apostrophe before it.
pub fn inert_cell(text: &str) -> String {
    match text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
        true => format!("'{text}"),
        false => text.to_owned(),
    }
}
