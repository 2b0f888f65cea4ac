//! Reading a table whose keys are a struct's fields and some more that come from a list. serde's
//! `flatten` would lose both the line of a fault and the refusal of unknown keys.

use std::fmt;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, Visitor,
};

pub(crate) trait ExtraKeys {
    fn names() -> Vec<&'static str>;

    /// Reads the table's next value, which is that of one of the names.
    fn read<'de, A: MapAccess<'de>>(&mut self, name: &str, table: &mut A) -> Result<(), A::Error>;
}

/// A field of `T` comes before an extra key of the same name.
pub(crate) fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    inner: D,
    extra: &mut impl ExtraKeys,
) -> Result<T, D::Error> {
    let fields = &[];
    T::deserialize(Split {
        inner,
        fields,
        extra,
    })
}

/// Wraps a deserializer, then the struct's visitor, and then the table, from which it takes the
/// extra keys before the struct sees them.
struct Split<'a, I, E> {
    inner: I,
    fields: &'static [&'static str],
    extra: &'a mut E,
}

impl<'de, D: Deserializer<'de>, E: ExtraKeys> Deserializer<'de> for Split<'_, D, E> {
    type Error = D::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        inner: V,
    ) -> Result<V::Value, D::Error> {
        let extra = self.extra;
        self.inner.deserialize_struct(
            name,
            fields,
            Split {
                inner,
                fields,
                extra,
            },
        )
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, D::Error> {
        Err(Error::custom("only a struct can have extra keys"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, V: Visitor<'de>, E: ExtraKeys> Visitor<'de> for Split<'_, V, E> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        let (fields, extra) = (self.fields, self.extra);
        self.inner.visit_map(Split {
            inner,
            fields,
            extra,
        })
    }
}

impl<'de, A: MapAccess<'de>, E: ExtraKeys> MapAccess<'de> for Split<'_, A, E> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        let known = [self.fields, &E::names()].concat();
        while let Some(key) = self.inner.next_key_seed(OneOf(&known))? {
            if self.fields.contains(&key) {
                return seed.deserialize(key.into_deserializer()).map(Some);
            }
            self.extra.read(key, &mut self.inner)?;
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.inner.next_value_seed(seed)
    }
}

/// Refuses any other key, in the words that serde has for it.
struct OneOf<'a>(&'a [&'static str]);

impl<'de> DeserializeSeed<'de> for OneOf<'_> {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<&'static str, D::Error> {
        let key = String::deserialize(deserializer)?;
        let found = self.0.iter().copied().find(|&known| known == key);
        let known = || self.0.join("`, `");
        found.ok_or_else(|| {
            Error::custom(format!(
                "unknown field `{key}`, expected one of `{}`",
                known()
            ))
        })
    }
}
