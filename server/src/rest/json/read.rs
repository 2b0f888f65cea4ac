//! JSON into messages. It takes just what the schemas allow, and an error names its place.

use base64::Engine;
pub(crate) use base64::engine::general_purpose::STANDARD as BASE64;
use kiln_proto::Invalid;
use prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, Value as Field,
};
use serde_json::Value;

use super::{DURATION, TIMESTAMP, element_kind, holds_json, key, nearest, short_names};

fn wrong(place: &str, expected: &str) -> Invalid {
    let place = place.strip_prefix('.').unwrap_or("the body");
    Invalid::new(place, format!("must be {expected}"))
}

pub(crate) fn message(
    value: &Value,
    shape: &MessageDescriptor,
    place: &str,
) -> Result<DynamicMessage, Invalid> {
    let object = value.as_object().ok_or_else(|| wrong(place, "an object"))?;
    let (fields, mut message) = (
        Vec::from_iter(shape.fields()),
        DynamicMessage::new(shape.clone()),
    );
    for (name, value) in object {
        let place = format!("{place}.{name:.60}");
        let refuse = |problem| Invalid::new(&place[1..], problem);
        let Some(field) = fields.iter().find(|field| key(field) == name) else {
            return Err(refuse(format!(
                "is not a field{}",
                nearest(name, fields.iter().map(key))
            )));
        };
        let choices = field.containing_oneof();
        let mut alternatives = choices.iter().flat_map(|choices| choices.fields());
        if let Some(other) = alternatives.find(|other| message.has_field(other)) {
            return Err(refuse(format!(
                "cannot be given together with {}",
                key(&other)
            )));
        }
        message.set_field(field, whole_field(value, field, &place)?);
    }
    Ok(message)
}

fn whole_field(value: &Value, field: &FieldDescriptor, place: &str) -> Result<Field, Invalid> {
    let kind = element_kind(field);
    if field.is_map() {
        let entries = value.as_object().ok_or_else(|| wrong(place, "an object"))?;
        let entry = |(name, item): (&String, _)| {
            let item = element(item, &kind, &format!("{place}.{name:.60}"))?;
            Ok((MapKey::String(name.clone()), item))
        };
        entries
            .iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Field::Map)
    } else if field.is_list() {
        let items = value.as_array().ok_or_else(|| wrong(place, "a list"))?;
        let item = |(index, item)| element(item, &kind, &format!("{place}[{index}]"));
        items
            .iter()
            .enumerate()
            .map(item)
            .collect::<Result<_, _>>()
            .map(Field::List)
    } else if holds_json(field) {
        Ok(Field::String(
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned),
        ))
    } else {
        element(value, &kind, place)
    }
}

fn element(value: &Value, kind: &Kind, place: &str) -> Result<Field, Invalid> {
    let text = value.as_str();
    let (field, expected) = match kind {
        Kind::Message(shape) if shape.full_name() == DURATION => (
            parse_text::<prost_types::Duration>(text, shape),
            "seconds with an s, such as \"90s\"",
        ),
        Kind::Message(shape) if shape.full_name() == TIMESTAMP => (
            parse_text::<prost_types::Timestamp>(text, shape),
            "a time in RFC 3339's form",
        ),
        Kind::Message(shape) => return message(value, shape, place).map(Field::Message),
        Kind::Enum(values) => {
            let (numbers, names): (Vec<_>, Vec<_>) = short_names(values).into_iter().unzip();
            let found = names.iter().position(|name| Some(name.as_str()) == text);
            let choice = || wrong(place, &format!("one of {}", names[1..].join(", ")));
            return found
                .map(|at| Field::EnumNumber(numbers[at]))
                .ok_or_else(choice);
        }
        Kind::Bool => (value.as_bool().map(Field::Bool), "true or false"),
        Kind::String => (text.map(|text| Field::String(text.into())), "a string"),
        Kind::Bytes => {
            let bytes = text.and_then(|text| BASE64.decode(text).ok());
            (bytes.map(|bytes| Field::Bytes(bytes.into())), "Base64")
        }
        Kind::Double => (value.as_f64().map(Field::F64), "a number"),
        Kind::Float => (
            value.as_f64().map(|number| Field::F32(number as f32)),
            "a number",
        ),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => {
            (whole(value).map(Field::I32), "a 32-bit whole number")
        }
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => {
            (whole(value).map(Field::I64), "a 64-bit whole number")
        }
        Kind::Uint32 | Kind::Fixed32 => (
            whole(value).map(Field::U32),
            "a whole number from 0 to 2^32 - 1",
        ),
        Kind::Uint64 | Kind::Fixed64 => (
            whole(value).map(Field::U64),
            "a whole number from 0 to 2^64 - 1",
        ),
    };
    field.ok_or_else(|| wrong(place, expected))
}

/// `64.0` is one too.
fn whole<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    let number = value.as_number()?;
    let float = || kiln_config_reader::whole(number.as_f64()?).map(i128::from);
    number.as_i128().or_else(float)?.try_into().ok()
}

fn parse_text<M: Message + std::str::FromStr>(
    text: Option<&str>,
    shape: &MessageDescriptor,
) -> Option<Field> {
    let encoded = text?.parse::<M>().ok()?.encode_to_vec();
    let message = DynamicMessage::decode(shape.clone(), encoded.as_slice());
    message.ok().map(Field::Message)
}
