//! Stored files, whole or in part. Whatever a file holds, a browser only saves it.

use std::ops::Range;
use std::path::PathBuf;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse};
use kiln_proto::v1::Job;
use kiln_proto::{BlobRef, Digest, FileKind, link_destination};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{HttpResult, Problem};
use crate::access::Scope;
use crate::artifacts::Artifacts;
use crate::{Error, Result};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Follows the result's links, to files or to folders.
pub(crate) fn file_of(job: &Job, name: &str) -> Result<BlobRef> {
    let missing = || Error::NotFound(format!("file {name:?} in job {}", job.id));
    let mut path = PathBuf::from(name);
    for _ in 0..=MAX_LINKS {
        let mut files = job.result.iter().flat_map(|result| &result.files);
        let found = files.find_map(|file| Some((file, path.strip_prefix(&file.name).ok()?)));
        let (file, rest) = found.ok_or_else(missing)?;
        path = match file.kind()? {
            FileKind::Regular { blob, .. } if rest.as_os_str().is_empty() => return Ok(blob),
            FileKind::Link(target) => {
                let destination = link_destination(file.name.as_ref(), target);
                destination.ok_or_else(missing)?.join(rest)
            }
            _ => break,
        };
    }
    Err(missing())
}

/// A `content-disposition` for the last part of `name`.
pub(crate) fn attachment(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name);
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || "._-".contains(c) {
            c
        } else {
            '_'
        }
    };
    let (plain, exact) = (
        name.chars().map(plain),
        utf8_percent_encode(name, NON_ALPHANUMERIC),
    );
    format!(
        "attachment; filename=\"{}\"; filename*=UTF-8''{exact}",
        String::from_iter(plain)
    )
}

pub(crate) async fn answer(
    artifacts: &Artifacts,
    scope: &Scope,
    digest: Digest,
    name: &str,
    asked: &HeaderMap,
) -> HttpResult {
    let (size, tag) = (
        artifacts.size(scope, digest).await?,
        format!("\"{digest}\""),
    );
    let text = |name| asked.get(name).and_then(|value| value.to_str().ok());
    let unchanged = text(header::IF_RANGE).is_none_or(|known| known == tag);
    let range = text(header::RANGE).filter(|_| unchanged);
    let (status, length, body, part) = match range.and_then(|range| one_range(range, size)) {
        None => (
            StatusCode::OK,
            size,
            Body::from_stream(artifacts.get(scope, digest).await?),
            None,
        ),
        Some(range) if range.is_empty() => {
            let detail = format!("the file has {size} bytes");
            let problem = Problem::new(StatusCode::RANGE_NOT_SATISFIABLE, detail);
            return Ok((
                [(header::CONTENT_RANGE, format!("bytes */{size}"))],
                problem,
            )
                .into_response());
        }
        Some(Range { start, end }) => {
            let body = Body::from_stream(artifacts.get_range(scope, digest, start..end).await?);
            let part = (
                header::CONTENT_RANGE,
                format!("bytes {start}-{}/{size}", end - 1),
            );
            (StatusCode::PARTIAL_CONTENT, end - start, body, Some(part))
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, length.to_string()),
        (header::CONTENT_DISPOSITION, attachment(name)),
        (
            header::CONTENT_SECURITY_POLICY,
            "sandbox; default-src 'none'".into(),
        ),
        (header::ACCEPT_RANGES, "bytes".into()),
        (header::ETAG, tag),
    ];
    Ok((status, headers, AppendHeaders(part), body).into_response())
}

/// The bytes that a `range` header asks for, which are none if they all lie beyond the end. HTTP lets
/// a server ignore the header, and this does so unless it holds one well-formed range.
///
/// The `headers` crate would drop a suffix that is longer than the file, which readers of zip files
/// ask for.
pub(crate) fn one_range(header: &str, size: u64) -> Option<Range<u64>> {
    let number = |digits: &str| digits.parse::<u64>().ok();
    Some(
        match header.trim().strip_prefix("bytes=")?.split_once('-')? {
            ("", last_bytes) => size.saturating_sub(number(last_bytes)?)..size,
            (first, "") => number(first)?..size,
            (first, last) => {
                let (first, last) = (number(first)?, number(last)?);
                (first <= last).then(|| first..size.min(last.saturating_add(1)))?
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::one_range;

    #[test]
    fn a_suffix_that_is_longer_than_the_file_is_the_whole_file() {
        assert_eq!(one_range("bytes=-65536", 100), Some(0..100));
    }
}
