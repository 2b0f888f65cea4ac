//! Fills a job template's `{{placeholders}}` with one row's values.

use std::collections::BTreeMap;

use serde_json::Value;

use super::check;
use super::error::MatrixError;
use super::file::{MatrixFile, Scalar};
use super::plan::{Row, Trigger};

/// What the matrix decides for all its rows, and where.
const NOT_FOR_A_TEMPLATE: [(&str, &str); 4] = [
    ("timeout", "the matrix's own `timeout` or an override"),
    ("queue", "--queue"),
    ("priority", "--priority"),
    ("idempotency_key", "--idempotency-key"),
];

type Names = BTreeMap<String, Scalar>;

/// The content of a job file.
pub(crate) fn job(file: &MatrixFile, trigger: &Trigger, row: &Row) -> Result<Value, MatrixError> {
    let only = file.jobs.keys().next().filter(|_| file.jobs.len() == 1);
    let Some((name, template)) = row
        .job
        .as_ref()
        .or(only)
        .and_then(|name| file.jobs.get_key_value(name))
    else {
        return Err(MatrixError::NoJob);
    };
    if let Some(&(key, instead)) = NOT_FOR_A_TEMPLATE
        .iter()
        .find(|(key, _)| template.contains_key(*key))
    {
        return Err(MatrixError::NotForTemplate {
            job: name.clone(),
            key,
            instead,
        });
    }
    let mut job = Value::Object(template.clone());
    fill(
        &mut job,
        &names(file, trigger, row),
        &format!("jobs.{name}"),
    )?;
    Ok(job)
}

fn names(file: &MatrixFile, trigger: &Trigger, row: &Row) -> Names {
    let setting = [
        ("os", &trigger.os),
        ("event", &trigger.event),
        ("runner", &row.runner.value),
    ];
    let mut names =
        Names::from(setting.map(|(name, value)| (name.to_owned(), Scalar(value.as_str().into()))));
    for flag in file.options.iter().flat_map(|options| &options.flags.0) {
        names.insert(flag.clone(), Scalar(row.flags.contains(flag).into()));
    }
    for (index, axis) in file.axes.iter().enumerate() {
        names.insert(axis.name.clone(), row.values[index].clone());
        names.insert(format!("{}.base", axis.name), row.bases[index].clone());
    }
    names
}

/// A string that is one placeholder and nothing else takes its value's type.
fn fill(value: &mut Value, names: &Names, at: &str) -> Result<(), MatrixError> {
    let text = match value {
        Value::Array(items) => return items.iter_mut().try_for_each(|item| fill(item, names, at)),
        Value::Object(fields) => {
            return fields
                .values_mut()
                .try_for_each(|field| fill(field, names, at));
        }
        Value::String(text) => text.clone(),
        _ => return Ok(()),
    };
    let (mut filled, mut rest) = (String::new(), text.as_str());
    while let Some((before, after)) = rest.split_once("{{")
        && let Some((name, after)) = after.split_once("}}")
    {
        check::known(at, "placeholder", name.trim(), names.keys())?;
        let found = &names[name.trim()];
        if text.len() == name.len() + "{{}}".len() {
            *value = found.0.clone();
            return Ok(());
        }
        filled += &format!("{before}{found}");
        rest = after;
    }
    *value = (filled + rest).into();
    Ok(())
}
