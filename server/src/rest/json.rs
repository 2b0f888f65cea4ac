//! The API's messages as JSON. It is protobuf's own mapping, with the fields' own names, but for
//! three changes that suit `jq`: all integers are numbers, enums have their short names, and a
//! string `x_json` appears as the value `x` that it holds.

mod read;

use std::sync::LazyLock;

use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prost::Name;
use prost_reflect::{
    DescriptorError, DescriptorPool, DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, MapKey,
    MessageDescriptor, ReflectMessage, Value as Field,
};
use serde_json::{Map, Value, json};

use crate::web::Problem;
use crate::{Error, Result};

pub(crate) const MEDIA_TYPE: &str = "application/json";
pub(crate) const TIMESTAMP: &str = "google.protobuf.Timestamp";
pub(crate) const DURATION: &str = "google.protobuf.Duration";
const MAX_BODY_BYTES: usize = 16 << 20;

static POOL: LazyLock<Result<DescriptorPool, DescriptorError>> =
    LazyLock::new(|| DescriptorPool::decode(kiln_proto::DESCRIPTORS));

pub(crate) fn descriptor(name: &str) -> Result<MessageDescriptor> {
    let pool = POOL.as_ref().ok();
    let found = pool.and_then(|pool| pool.get_message_by_name(name));
    found.ok_or_else(|| Error::Internal(format!("the API does not describe {name}")))
}

/// A message in a request's body, or in an answer's.
pub(crate) struct Json<M>(pub M);

impl<S: Sync, M: Name + Default> FromRequest<S> for Json<M> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let body = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await;
        let body = body.map_err(|_| {
            Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the body broke off, or is over 16 MiB",
            )
        })?;
        Self::parse(&body)
    }
}

impl<M: Name + Default> Json<M> {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Problem> {
        let unreadable = |error: &dyn std::fmt::Display| {
            Problem::new(
                StatusCode::BAD_REQUEST,
                format!("the body cannot be read: {error}"),
            )
        };
        let text = kiln_config_reader::decode(body).ok_or_else(|| unreadable(&"it is not text"))?;
        let value = serde_json::from_str(&text).map_err(|error| unreadable(&error))?;
        let message = read::message(&value, &descriptor(&M::full_name())?, "")?;
        Ok(Self(
            message.transcode_to().map_err(|error| unreadable(&error))?,
        ))
    }
}

impl<M: Name> IntoResponse for Json<M> {
    fn into_response(self) -> Response {
        let body = to_json(&self.0).map(|value| value.to_string() + "\n");
        let answer = body.map(|body| ([(header::CONTENT_TYPE, MEDIA_TYPE)], body));
        answer.map_err(Problem::from).into_response()
    }
}

pub(crate) fn to_json<M: Name>(message: &M) -> Result<Value> {
    let encoded = message.encode_to_vec();
    let dynamic = DynamicMessage::decode(descriptor(&M::full_name())?, encoded.as_slice())?;
    write_message(&dynamic)
}

fn write_message(message: &DynamicMessage) -> Result<Value> {
    let descriptor = message.descriptor();
    match descriptor.full_name() {
        TIMESTAMP => {
            return Ok(message
                .transcode_to::<prost_types::Timestamp>()?
                .to_string()
                .into());
        }
        DURATION => {
            return Ok(message
                .transcode_to::<prost_types::Duration>()?
                .to_string()
                .into());
        }
        _ => {}
    }
    let mut object = Map::new();
    for field in descriptor.fields() {
        if message.has_field(&field) || !field.supports_presence() {
            let value = match write(&message.get_field(&field), &element_kind(&field))? {
                Value::String(text) if holds_json(&field) && text.is_empty() => Value::Null,
                Value::String(text) if holds_json(&field) => {
                    serde_json::from_str(&text).unwrap_or(text.into())
                }
                value => value,
            };
            object.insert(key(&field).to_owned(), value);
        }
    }
    Ok(object.into())
}

fn write(field: &Field, kind: &Kind) -> Result<Value> {
    Ok(match field {
        Field::Bool(value) => json!(value),
        Field::I32(number) => json!(number),
        Field::I64(number) => json!(number),
        Field::U32(number) => json!(number),
        Field::U64(number) => json!(number),
        Field::F32(number) => json!(number),
        Field::F64(number) => json!(number),
        Field::String(text) => json!(text),
        Field::Bytes(bytes) => json!(base64::Engine::encode(&read::BASE64, bytes)),
        Field::EnumNumber(number) => {
            let mut names = kind.as_enum().into_iter().flat_map(short_names);
            let name = names.find(|(known, _)| known == number);
            json!(name.map_or("unspecified".into(), |(_, name)| name))
        }
        Field::Message(message) => write_message(message)?,
        Field::List(items) => items
            .iter()
            .map(|item| write(item, kind))
            .collect::<Result<_>>()?,
        Field::Map(entries) => {
            let entry = |(key, item): (&MapKey, _)| {
                Ok((
                    key.as_str().unwrap_or_default().to_owned(),
                    write(item, kind)?,
                ))
            };
            Value::Object(entries.iter().map(entry).collect::<Result<_>>()?)
        }
    })
}

pub(crate) fn holds_json(field: &FieldDescriptor) -> bool {
    field.name().ends_with("_json")
}

pub(crate) fn key(field: &FieldDescriptor) -> &str {
    field.name().trim_end_matches("_json")
}

/// Of the field itself, of a list's items, or of a map's values.
pub(crate) fn element_kind(field: &FieldDescriptor) -> Kind {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
        kind => kind,
    }
}

/// Each value's number and name, without the prefix that its first value shows.
pub(crate) fn short_names(values: &EnumDescriptor) -> Vec<(i32, String)> {
    let first = values.default_value();
    let prefix = first.name().trim_end_matches("UNSPECIFIED");
    let short = |name: &str| name.strip_prefix(prefix).unwrap_or(name).to_lowercase();
    values
        .values()
        .map(|value| (value.number(), short(value.name())))
        .collect()
}

/// The end of a message about a name that is not among `known`.
pub(crate) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let nearest = kiln_config_reader::nearest(name, known);
    nearest.map_or(String::new(), |known| format!("; did you mean {known:?}?"))
}
