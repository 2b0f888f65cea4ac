//! Finding the line of a value. The text is parsed again by a reader that fails on reaching it, since
//! every parser says where a failure is.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_path_to_error::Segment;

use super::Format;

/// For an error that shows only after reading. `key` is a path such as `chip.sizes[1]`, and one that
/// is missing gives the line of the table that lacks it.
pub fn line_of_key(text: &str, format: Format, key: &str) -> Option<usize> {
    let step = |part: &str| match part.strip_suffix(']').and_then(|index| index.parse().ok()) {
        Some(index) => Segment::Seq { index },
        None => Segment::Map { key: part.into() },
    };
    let steps = Vec::from_iter(key.split(['.', '[']).map(step));
    line_of(text, format, &Vec::from_iter(&steps))
}

pub(crate) fn line_of(text: &str, format: Format, steps: &[&Segment]) -> Option<usize> {
    let locator = Some(KeyLocator(steps)).filter(|_| !steps.is_empty())?;
    match format {
        Format::Json => Some(
            locator
                .deserialize(&mut serde_json::Deserializer::from_str(text))
                .err()?
                .line(),
        ),
        Format::Toml => {
            let error = locator
                .deserialize(toml::Deserializer::parse(text).ok()?)
                .err()?;
            Some(line_at(text, error.span()?.start))
        }
        Format::Yaml => {
            let error = serde_saphyr::with_deserializer_from_str_with_options(
                text,
                crate::yaml::options(),
                |yaml| locator.deserialize(yaml),
            )
            .err()?;
            error.location()?.line().try_into().ok()
        }
    }
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.get(..offset).unwrap_or_default().matches('\n').count() + 1
}

/// The steps that are left.
struct KeyLocator<'a>(&'a [&'a Segment]);

impl<'de> DeserializeSeed<'de> for KeyLocator<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

/// Any value but a table or a list is refused by default.
impl<'de> Visitor<'de> for KeyLocator<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the way to a value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<(), A::Error> {
        if let [Segment::Map { key }, rest @ ..] = self.0 {
            while let Some(name) = table.next_key::<String>()? {
                if name == *key {
                    return table.next_value_seed(KeyLocator(rest));
                }
                table.next_value::<IgnoredAny>()?;
            }
        }
        Err(de::Error::custom("here"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if let [Segment::Seq { index }, rest @ ..] = self.0 {
            let mut before = 0..*index;
            while before.next().is_some() && list.next_element::<IgnoredAny>()?.is_some() {}
            list.next_element_seed(KeyLocator(rest))?;
        }
        Err(de::Error::custom("here"))
    }
}

/// Any JSON in which no object has a key twice. A `Value` would keep only the last.
pub(crate) struct DistinctKeys;

impl<'de> de::Deserialize<'de> for DistinctKeys {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        value.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?))+) => {$(
        fn $method<E>(self, $(_: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        while list.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, Self)) = table.next_entry::<String, Self>()? {
            if let Some(key) = seen.replace(key) {
                return Err(de::Error::custom(format!("duplicate field `{key}`")));
            }
        }
        Ok(self)
    }
}
