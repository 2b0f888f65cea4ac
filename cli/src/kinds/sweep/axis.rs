//! The values along one axis of a sweep, as people write them.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::str::FromStr;

use kiln_proto::v1::{CrossbarSize, KeyAxis};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer};
use serde_json::Value;

use crate::values::Parsed;

/// A list that is not empty, or one value alone. It is empty only if its key was left out.
pub(crate) struct Axis<T>(pub Vec<T>);

impl<T> Default for Axis<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Axis<T> {
    pub(crate) fn map<U>(self, convert: impl FnMut(T) -> U) -> Vec<U> {
        self.0.into_iter().map(convert).collect()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Axis<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor(PhantomData))
    }
}

struct Visitor<T>(PhantomData<T>);

fn alone<'de, T: Deserialize<'de>, D: Deserializer<'de>>(value: D) -> Result<Axis<T>, D::Error> {
    Ok(Axis(vec![T::deserialize(value)?]))
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
    type Value = Axis<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list, a string or a whole number from 1 up")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        let values = Vec::deserialize(SeqAccessDeserializer::new(list))?;
        if values.is_empty() {
            return Err(de::Error::custom("the list is empty; give it a value"));
        }
        Ok(Axis(values))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        alone(MapAccessDeserializer::new(table))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        alone(text.into_deserializer())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        alone(number.into_deserializer())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        alone(number.into_deserializer())
    }
}

pub(crate) struct Count(pub u32);

impl FromStr for Count {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let count = text.trim().parse::<NonZeroU32>();
        Ok(Self(count.or(Err("write a whole number from 1 up"))?.get()))
    }
}

/// `ROWSxCOLUMNS`, or one number for a square.
pub(crate) struct Size(pub CrossbarSize);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rows, columns) = text.split_once(['x', 'X', '×']).unwrap_or((text, text));
        match (rows.parse(), columns.parse()) {
            (Ok(Count(rows)), Ok(Count(columns))) => Ok(Self(CrossbarSize { rows, columns })),
            _ => Err(r#"write 128 for a square, or rows and columns as "256x128""#),
        }
    }
}

/// A number, or a size such as `64KiB`.
struct Number(f64);

impl FromStr for Number {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = || {
            text.parse::<bytesize::ByteSize>()
                .map(|it| it.as_u64() as f64)
        };
        text.parse()
            .or_else(|_| size())
            .map(Self)
            .or(Err("write a number"))
    }
}

/// The `vary` table. A key's path may be written with dots in quotes, or as nested tables.
#[derive(Default)]
pub(crate) struct KeyAxes(pub Vec<KeyAxis>);

impl<'de> Deserialize<'de> for KeyAxes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut axes = Self::default();
        for (key, value) in BTreeMap::<String, Value>::deserialize(deserializer)? {
            axes.add(key, value).map_err(de::Error::custom)?;
        }
        Ok(axes)
    }
}

impl KeyAxes {
    fn add(&mut self, key: String, value: Value) -> Result<(), String> {
        if let Value::Object(inner) = value {
            return inner
                .into_iter()
                .try_for_each(|(name, value)| self.add(format!("{key}.{name}"), value));
        }
        let values: Axis<Parsed<Number>> =
            kiln_config_reader::typed(value).map_err(|error| format!("{key}: {error}"))?;
        self.0.push(KeyAxis {
            key,
            values: values.map(|Parsed(Number(it))| it),
        });
        Ok(())
    }
}
