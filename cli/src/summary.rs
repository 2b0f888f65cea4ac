//! A job's summary, whatever its kind.

use kiln_proto::each_kind;
use kiln_proto::v1::Job;
use serde_json::Value;

use crate::command::{Command, Presentation};

/// One that this version cannot read, as a later worker's may be, is shown key by key.
pub(crate) fn present(job: &Job) -> Presentation {
    let by_kind = each_kind!(K => job.summary::<K>().map(K::present));
    let known = by_kind.into_iter().flatten().next();
    known.unwrap_or_else(|| Presentation::of(kiln_config_reader::flatten(&as_stored(job))))
}

/// Null if the job has none.
pub(crate) fn as_stored(job: &Job) -> Value {
    let parsed = job
        .result
        .as_ref()
        .map(|result| serde_json::from_str(&result.summary_json));
    parsed.and_then(Result::ok).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use kiln_proto::v1::JobResult;
    use serde_json::json;

    use super::*;

    fn job(kind: &str, summary: &Value) -> Job {
        Job {
            kind: kind.into(),
            result: Some(JobResult {
                summary_json: summary.to_string(),
                ..JobResult::default()
            }),
            ..Job::default()
        }
    }

    #[test]
    fn a_summary_of_an_unknown_shape_loses_no_figure() {
        for kind in ["gather", "a_later_kind"] {
            let shown = present(&job(kind, &json!({ "new": { "figure": 3 } })));
            assert_eq!(shown.rows, [("new figure".to_owned(), "3".to_owned())]);
        }
    }

    #[test]
    fn the_first_releases_summaries_are_read_as_their_kinds() {
        let answers = include_str!("../../tests/stored/0.1.0/answers.json");
        let answers: serde_json::Map<_, _> = serde_json::from_str(answers).unwrap();
        let mut kinds = std::collections::BTreeSet::new();
        for stored in answers.values() {
            let (Some(kind), summary) = (stored["kind"].as_str(), &stored["result"]["summary"])
            else {
                continue;
            };
            if summary.as_object().is_some_and(|keys| !keys.is_empty()) {
                let read = each_kind!(K => job(kind, summary).summary::<K>().is_some());
                assert!(read.contains(&true), "{kind}: {summary}");
                kinds.insert(kind);
            }
        }
        assert_eq!(
            Vec::from_iter(kinds),
            ["model", "noop", "pipeline", "sweep"]
        );
    }
}
