//! Turns the fields of `PipelineOptions` into the table from which flags, the keys of job and sweep
//! files, and the dashboard's form are made.

use std::error::Error;
use std::fmt::Write;

use heck::ToShoutySnakeCase;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

/// Users set these through `--dim`, `--limits` and `--calibration`.
const INDIRECT: [&str; 3] = ["dims", "limits", "seeded_calibration"];

pub(crate) fn code(options: &MessageDescriptor) -> Result<String, Box<dyn Error>> {
    let mut fields = Vec::from_iter(options.fields());
    fields.retain(|field| !INDIRECT.contains(&field.name()));
    fields.sort_by(|a, b| a.path().cmp(b.path()));
    let mut rows = String::new();
    for field in fields {
        let name = field.name();
        let comment = comment(&field).ok_or(format!("{name} needs a comment, for its help"))?;
        let comment = comment.trim_end_matches('.');
        let (help, default) = match comment.split_once(". Default: ") {
            Some((help, default)) => (help, Some(default)),
            None => (comment, None),
        };
        let place = format!("|options| &mut options.{name}");
        let value = match (field.kind(), field.supports_presence(), default) {
            _ if field.is_list() => return Err(format!("{name}: no option is a list yet").into()),
            (Kind::Bool, false, None) => format!("Switch({place})"),
            (Kind::Uint32, true, Some("auto")) => format!("CountOrAuto({place})"),
            (Kind::Uint32, true, _) if help.contains("auto, or 0") => {
                format!("CountOrZero({place})")
            }
            (Kind::Uint32, true, _) => format!("Count({place})"),
            (Kind::Double, true, _) => format!("Number({place})"),
            (Kind::Message(it), _, None) if it.name() == "Duration" => format!("Duration({place})"),
            (Kind::Enum(choices), false, Some(_)) => {
                let prefix = choices.name().to_shouty_snake_case() + "_";
                let values = choices.values().filter(|value| value.number() > 0);
                let names = values.map(|value| value.name().replace(&prefix, "").to_lowercase());
                let (names, parsed) = (Vec::from_iter(names), choices.name());
                format!(
                    "Choice {{ names: &{names:?}, set: |options, text| {{
                        options.{name} = text.parse::<crate::v1::{parsed}>()?.into();
                        Ok(())
                    }} }}"
                )
            }
            _ => {
                let forms =
                    "a bool, an optional uint32 or double, a duration, or an enum with a default";
                return Err(format!("{name}: an option is {forms}").into());
            }
        };
        write!(
            rows,
            "PipelineOption {{
                name: {name:?}, help: {help:?}, default: {default:?}, value: OptionValue::{value}
            }},"
        )?;
    }
    Ok(format!("&[{rows}]"))
}

/// The comment above the field, on one line.
fn comment(field: &FieldDescriptor) -> Option<String> {
    let file = field.parent_file();
    let places = &file
        .file_descriptor_proto()
        .source_code_info
        .as_ref()?
        .location;
    let place = places.iter().find(|place| place.path == field.path())?;
    let words = place.leading_comments.as_ref()?.split_whitespace();
    Some(Vec::from_iter(words).join(" "))
}
