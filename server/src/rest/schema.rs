//! The JSON Schema of each message, with the comments of its `.proto` file.

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

use super::json::{DURATION, TIMESTAMP, element_kind, holds_json, key, short_names};

/// Those that have been referred to, by name.
#[derive(Default)]
pub(crate) struct Schemas(Map<String, Value>);

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

impl Schemas {
    pub(crate) fn problem() -> Value {
        reference("Problem")
    }

    pub(crate) fn finish(mut self) -> Value {
        let text = json!({ "type": "string" });
        let problem = json!({
            "type": "object",
            "description": "RFC 9457. `detail` names the cause and the fix.",
            "properties": { "type": text, "title": text, "status": { "type": "integer" }, "detail": text },
            "required": ["type", "title", "status", "detail"],
        });
        self.0.insert("Problem".into(), problem);
        self.0.into()
    }

    pub(crate) fn refer(&mut self, message: &MessageDescriptor) -> Value {
        let name = message.name();
        if !self.0.contains_key(name) {
            // A message may hold itself.
            self.0.insert(name.into(), Value::Null);
            let mut schema =
                json!({ "type": "object", "properties": {}, "additionalProperties": false });
            for field in message.fields() {
                schema["properties"][key(&field)] = self.field(&field);
            }
            describe(&mut schema, &message.parent_file(), message.path());
            self.0.insert(name.into(), schema);
        }
        reference(name)
    }

    fn field(&mut self, field: &FieldDescriptor) -> Value {
        let element = self.element(&element_kind(field));
        let mut schema = match () {
            () if holds_json(field) => json!({}),
            () if field.is_map() => json!({ "type": "object", "additionalProperties": element }),
            () if field.is_list() => json!({ "type": "array", "items": element }),
            () => element,
        };
        describe(&mut schema, &field.parent_file(), field.path());
        schema
    }

    fn element(&mut self, kind: &Kind) -> Value {
        let between =
            |least: i64, most: u64| json!({ "type": "integer", "minimum": least, "maximum": most });
        match kind {
            Kind::Message(message) => match message.full_name() {
                TIMESTAMP => json!({ "type": "string", "format": "date-time" }),
                DURATION => {
                    json!({ "type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?s$", "examples": ["90s"] })
                }
                _ => self.refer(message),
            },
            Kind::Enum(values) => {
                let names = short_names(values).into_iter().map(|(_, name)| name);
                json!({ "type": "string", "enum": Vec::from_iter(names) })
            }
            Kind::Bool => json!({ "type": "boolean" }),
            Kind::String => json!({ "type": "string" }),
            Kind::Bytes => json!({ "type": "string", "contentEncoding": "base64" }),
            Kind::Double | Kind::Float => json!({ "type": "number" }),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => {
                between(i32::MIN.into(), i32::MAX as u64)
            }
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => {
                json!({ "type": "integer", "format": "int64" })
            }
            Kind::Uint32 | Kind::Fixed32 => between(0, u32::MAX.into()),
            Kind::Uint64 | Kind::Fixed64 => json!({ "type": "integer", "minimum": 0 }),
        }
    }
}

fn describe(schema: &mut Value, file: &FileDescriptor, path: &[i32]) {
    let source = file.file_descriptor_proto().source_code_info.as_ref();
    let mut places = source.into_iter().flat_map(|source| &source.location);
    let place = places.find(|place| place.path == path);
    if let Some(comment) = place.and_then(|place| place.leading_comments.as_ref()) {
        schema["description"] = Vec::from_iter(comment.split_whitespace()).join(" ").into();
    }
}
