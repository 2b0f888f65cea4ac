//! Requests' bodies, queries and headers, and the database's URL, of any content.

use kiln_fuzz::{check, for_reader, reader_of};
use kiln_proto::trace::Span;
use kiln_proto::v1::JobRequest;
use kiln_proto::{Digest, JobId, version};
use prost::Message;

use crate::database::url;
use crate::rest::json::{Json, to_json};
use crate::web::Query;
use crate::web::download::{attachment, one_range};

fn from_json(body: &[u8]) -> Option<JobRequest> {
    Some(Json::parse(body).ok()?.0)
}

/// A job that is admitted is admitted again as the API shows it, and is then shown the same.
fn admits(request: Option<JobRequest>) -> bool {
    let Some(Ok(request)) = request.map(JobRequest::normalized) else {
        return false;
    };
    request.required_spec().unwrap().inputs().unwrap();
    let shown = to_json(&request).unwrap();
    let again = from_json(shown.to_string().as_bytes()).unwrap();
    assert_eq!(to_json(&again.normalized().unwrap()).unwrap(), shown);
    true
}

fn is_query(encoded: &[u8]) -> bool {
    let query = Query::parse(encoded);
    let shown = query.to_string();
    let again = Query::parse(shown.trim_start_matches('?').as_bytes());
    assert_eq!(again.to_string(), shown);
    query.job_filter().is_ok()
        | query.window().is_ok()
        | query.series().is_ok()
        | query.audit_filter().is_ok()
}

fn is_short_value(text: &str) -> bool {
    assert!(
        attachment(text)
            .bytes()
            .all(|byte| matches!(byte, b' '..=b'~'))
    );
    let range = one_range(text, 100);
    assert!(
        range
            .iter()
            .all(|range| range.is_empty() || range.end <= 100)
    );
    Span::remote(text).traceparent();
    range.is_some()
        | text.parse::<JobId>().is_ok()
        | text.parse::<Digest>().is_ok()
        | version::parse(text).is_some()
        | url::parse(text).is_ok()
}

#[test]
fn api_requests() {
    let file = format!(
        r#"{{"name": "a", "blob": {{"sha256": "{}", "size": 3}}}}"#,
        Digest::of("")
    );
    let bodies = [
        r#"{"name": "n", "labels": {"a": "b"}, "timeout": "1.5s", "priority": -1,
            "estimated_cost": 2.5000000670552254, "requirements": {"memory_bytes": 1024, "tools": ["t"]},
            "retry": {"max_attempts": 2},
            "spec": {"noop": {"fail": "crash", "children": [{"count": 2, "spec": {}}]}}}"#.to_owned(),
        format!(r#"{{"spec": {{"tool": {{"tool": "t", "args": ["x"], "inputs": [{file}], "outputs": ["o"]}}}}}}"#),
        format!(r#"{{"spec": {{"rollout": {{"mjcf": "a", "files": [{file}], "nstep": 5, "solver": "cg"}}}}}}"#),
    ];
    let encoded = |body: &String| from_json(body.as_bytes()).unwrap().encode_to_vec();
    let mut samples = Vec::from_iter(bodies.iter().map(|body| for_reader(0, body)));
    samples.extend(bodies.iter().map(|body| for_reader(1, encoded(body))));
    samples.push(for_reader(
        2,
        "state=failed&label=a%3Db&search=x+y&page_size=5&window=7d",
    ));
    let values = [
        "bytes=3-20",
        "0.1.0",
        "postgres://u:p@localhost:1/d?sslmode=require",
    ];
    samples.extend(values.map(|value| for_reader(3, value)));
    check(&samples, |input| match reader_of(input, 4) {
        (0, body) => admits(from_json(body)),
        (1, message) => admits(JobRequest::decode(message).ok()),
        (2, query) => is_query(query),
        (_, value) => is_short_value(&String::from_utf8_lossy(value)),
    });
}
