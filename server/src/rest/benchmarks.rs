//! `/api/v1/benchmarks`: results, their history, and comparisons.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use kiln_proto::v1::comparison_side::Source;
use kiln_proto::v1::*;
use kiln_proto::{Invalid, Threshold};
use serde_json::json;

use super::json::Json;
use super::operation::{Content, Operation, message};
use crate::Caller;
use crate::web::{Farm, HttpResult, Query};

pub(crate) fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/benchmarks", benchmarks)
            .named("listBenchmarks", "List each benchmark's latest result")
            .text_query("page_token", "The `next_page_token` of the page before.")
            .gives(
                200,
                "One for each machine class and metric.",
                message::<ListBenchmarksResponse>(),
            ),
        Operation::get("/benchmarks/history", history)
            .named("readBenchmark", "Read one benchmark's results")
            .text_query("benchmark", "As in the list.")
            .text_query("machine_class", "As in the list.")
            .text_query("metric", "As in the list.")
            .count_query("limit", "Default: 50.")
            .text_query("page_token", "The `next_page_token` of the page before.")
            .gives(200, "Newest first.", message::<ReadBenchmarkResponse>()),
        comparing(Operation::get("/benchmarks/compare", compare))
            .named(
                "compareBenchmarks",
                "Judge the results B against the baseline A",
            )
            .gives(
                200,
                "Its `outcome` says whether B passed.",
                message::<Comparison>(),
            ),
        comparing(Operation::get("/benchmarks/compare.md", markdown))
            .named(
                "compareBenchmarksAsMarkdown",
                "The same, for a pull request",
            )
            .gives(200, "Whether or not B passed.", Content::Markdown),
    ]
}

fn comparing(operation: Operation) -> Operation {
    let list = || json!({ "type": "array", "items": { "type": "string" } });
    let switch = || json!({ "type": "boolean" });
    operation
        .text_query("a", "The baseline: a job's id, or label:KEY=VALUE.")
        .text_query("b", "What to judge against it.")
        .query(
            "threshold",
            list(),
            "Such as 10%, or latency=2% for one metric. Default: 5%.",
        )
        .query("exact", list(), "Metrics that have no noise.")
        .query("metric", list(), "Only these metrics are judged.")
        .query("allow_missing", switch(), "B may lack figures that A has.")
        .query(
            "quartile",
            switch(),
            "Judges the better quartile instead of the median.",
        )
        .query(
            "across",
            switch(),
            "Pairs figures whose back ends, engines or machines differ.",
        )
        .text_query(
            "engines",
            "The same, with only these engines of A and B, as in native,mjx.",
        )
}

fn comparison_request(query: &Query) -> Result<CompareBenchmarksRequest, Invalid> {
    let side = |name| {
        let source = query
            .all(name)
            .last()
            .map(|text| match text.strip_prefix("label:") {
                Some(label) => Source::Label(label.into()),
                None => Source::JobId(text.into()),
            });
        Some(ComparisonSide { source })
    };
    let list = |name| Vec::from_iter(query.all(name).map(str::to_owned));
    let switch = |name| query.parsed::<bool>(name).map(Option::unwrap_or_default);
    let mut rules = RegressionRules {
        exact: list("exact"),
        metrics: list("metric"),
        allow_missing: switch("allow_missing")?,
        ..RegressionRules::default()
    };
    for given in query.all("threshold") {
        let threshold = given.parse::<Threshold>();
        let misspelt = |advice| Invalid::new("threshold", format!("cannot be read; {advice}"));
        rules.add_threshold(threshold.map_err(misspelt)?)?;
    }
    let engines = query.all("engines").flat_map(|names| names.split(','));
    Ok(CompareBenchmarksRequest {
        a: side("a"),
        b: side("b"),
        rules: Some(rules),
        quartile: switch("quartile")?,
        across: switch("across")?,
        engines: engines.map(|name| name.trim().into()).collect(),
    })
}

async fn compare(State(farm): Farm, caller: Caller, query: Query) -> HttpResult<Json<Comparison>> {
    let answer = farm
        .queue
        .compare(&caller, comparison_request(&query)?)
        .await?;
    Ok(Json(answer.comparison.unwrap_or_default()))
}

async fn markdown(State(farm): Farm, caller: Caller, query: Query) -> HttpResult {
    let answer = farm
        .queue
        .compare(&caller, comparison_request(&query)?)
        .await?;
    let media_type = [(header::CONTENT_TYPE, "text/markdown; charset=utf-8")];
    Ok((media_type, answer.markdown).into_response())
}

async fn benchmarks(
    State(farm): Farm,
    caller: Caller,
    query: Query,
) -> HttpResult<Json<ListBenchmarksResponse>> {
    let page = farm
        .queue
        .latest_results(&caller.home_project()?, query.text("page_token"))
        .await?;
    Ok(Json(page))
}

async fn history(
    State(farm): Farm,
    caller: Caller,
    query: Query,
) -> HttpResult<Json<ReadBenchmarkResponse>> {
    let results = farm
        .queue
        .results_of(&caller.home_project()?, &query.series()?)
        .await?;
    Ok(Json(results))
}
