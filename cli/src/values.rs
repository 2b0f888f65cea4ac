//! Values that people write the same way in flags and in files.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::path::Path;
use std::str::FromStr;

use kiln_proto::v1::DatasetFile;
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde_json::Value;

use crate::config_file;

/// `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

/// A file's value that is read as a flag's would be, such as `"90s"` or `"2 GiB"`.
#[derive(Clone, Copy, Debug)]
pub struct Parsed<T>(pub T);

impl<T: FromStr> FromStr for Parsed<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        text.trim().parse().map(Self)
    }
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor(PhantomData))
    }
}

struct Visitor<T>(PhantomData<T>);

impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Visitor<T> {
    type Value = Parsed<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or a whole number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        let whole = text.trim().parse().ok().and_then(config_file::whole);
        let parsed = text.parse().or_else(|error| match whole {
            Some(number) => number.to_string().parse(),
            None => Err(error),
        });
        parsed.map_err(E::custom)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        match config_file::whole(number) {
            Some(number) => self.visit_i64(number),
            None => Err(E::invalid_type(de::Unexpected::Float(number), &self)),
        }
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }
}

/// One value, or a list.
pub(crate) struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = match Value::deserialize(deserializer)? {
            Value::Array(values) => serde_json::from_value(values.into()),
            one => serde_json::from_value(vec![one].into()),
        };
        values.map(Self).map_err(de::Error::custom)
    }
}

/// A [`Many`] in a field that is also a repeatable flag.
pub(crate) fn one_or_more<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Many::deserialize(deserializer)?.0)
}

/// A count, or none for `auto`.
#[derive(Clone, Copy, Debug)]
pub struct CountOrAuto(pub Option<NonZeroU32>);

impl FromStr for CountOrAuto {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self(None)),
            _ => Ok(Self(Some(
                text.parse()
                    .map_err(|_| "write auto, or a number from 1 up")?,
            ))),
        }
    }
}

/// The one of `known` that is given, in any letter case.
pub fn one_of<'a>(known: &[&'a str], given: &str) -> Option<&'a str> {
    known
        .iter()
        .copied()
        .find(|name| name.eq_ignore_ascii_case(given.trim()))
}

/// What follows a prefix such as `zoo:`, in any letter case.
pub fn after<'a>(prefix: &str, given: &'a Path) -> Option<&'a str> {
    let (start, rest) = given.to_str()?.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// For a `--target` that is none of the `built_in` names.
pub fn require_target_file(path: &Path, built_in: &[&str]) -> kiln_client::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let names = built_in.join(", ");
    let problem =
        format!("there is no such target file; check the path, or name a built-in one: {names}");
    Err(kiln_client::Error::file(path, problem))
}

pub(crate) fn wire_duration(
    value: Option<Parsed<humantime::Duration>>,
) -> Option<prost_types::Duration> {
    value.map(|value| kiln_proto::time::to_wire(value.0.into()))
}

pub fn bytes(size: Option<Parsed<bytesize::ByteSize>>) -> Option<u64> {
    size.map(|size| size.0.as_u64())
}

/// As in `--dim NAME=N`.
pub(crate) fn dimension(text: &str) -> Result<(String, u32), &'static str> {
    let (name, size) = pair(text)?;
    Ok((
        name,
        size.parse()
            .map_err(|_| "the size must be a whole number")?,
    ))
}

/// A table in a file, for a field that is also a repeatable `NAME=VALUE` flag.
pub(crate) fn table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<(String, T)>, D::Error> {
    Ok(Vec::from_iter(BTreeMap::deserialize(deserializer)?))
}

pub(crate) fn distinct_dimensions(
    given: Vec<(String, u32)>,
) -> kiln_client::Result<BTreeMap<String, u32>> {
    let mut dims = BTreeMap::new();
    for (name, size) in given {
        if dims
            .insert(name.clone(), size)
            .is_some_and(|other| other != size)
        {
            return Err(kiln_client::Error::BadInput(format!(
                "--dim gives `{name}` two sizes; give it one"
            )));
        }
    }
    Ok(dims)
}

/// The file that `dataset:NAME/PATH` names, or None for any other path.
pub(crate) fn dataset(given: &Path) -> kiln_client::Result<Option<DatasetFile>> {
    let Some(rest) = given
        .to_str()
        .and_then(|text| text.strip_prefix("dataset:"))
    else {
        return Ok(None);
    };
    let advice = "name a file in the dataset, as in dataset:NAME/PATH";
    let (name, path) = rest
        .split_once('/')
        .ok_or_else(|| kiln_client::Error::file(given, advice))?;
    Ok(Some(DatasetFile {
        name: name.to_owned(),
        path: path.trim_end_matches('/').to_owned(),
    }))
}
