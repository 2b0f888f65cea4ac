//! Reading values by what they mean: `64`, `64.0` and `"64"` are one number, and `"TRUE"` is true.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Number, Value};

pub(crate) struct Lenient(pub Value);

/// Beyond it, a float may not be the whole number that was written.
const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;

/// The whole number that a float such as `64.0` stands for, if it stands for one.
pub fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() <= LARGEST_EXACT).then_some(number as i64)
}

impl Lenient {
    fn into_number(self) -> Value {
        let quoted = self
            .0
            .as_str()
            .and_then(|text| text.trim().parse::<Number>().ok());
        quoted.map_or(self.0, Value::Number)
    }

    fn into_whole_number(self) -> Value {
        let number = self.into_number();
        let rounded = number.as_f64().filter(|_| number.is_f64()).and_then(whole);
        rounded.map_or(number, Value::from)
    }
}

impl IntoDeserializer<'_, Error> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! through {
    ($prepare:ident: $($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$prepare().$method(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => {
                SeqDeserializer::new(items.into_iter().map(Self)).deserialize_any(visitor)
            }
            Value::Object(fields) => {
                let fields = fields.into_iter().map(|(key, value)| (key, Self(value)));
                MapDeserializer::new(fields).deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    through!(into_number: deserialize_f32 deserialize_f64);
    through!(into_whole_number: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    through!(into_whole_number: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self
            .0
            .as_str()
            .map(|text| text.trim().to_lowercase().parse())
        {
            Some(Ok(flag)) => visitor.visit_bool(flag),
            _ => self.0.deserialize_bool(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            // 1.10 has become 1.1 by now.
            Value::Number(number) if number.is_f64() => Err(Error::custom(
                "this is read as a number, which may drop digits; put it in quotes",
            )),
            word @ (Value::Number(_) | Value::Bool(_)) => visitor.visit_string(word.to_string()),
            other => other.deserialize_string(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// serde would fill a struct from a list too, by the order of its fields.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Object(_) => self.deserialize_any(visitor),
            Value::Null => Self(Value::Object([].into_iter().collect())).deserialize_any(visitor),
            _ => Err(Error::custom("expected a table of keys with values")),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let given = self.0.as_str().unwrap_or_default().trim();
        let known = variants
            .iter()
            .find(|known| known.eq_ignore_ascii_case(given));
        known
            .map_or(self.0, |&known| known.into())
            .deserialize_enum(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_is_whole_if_it_has_no_fraction_and_has_lost_no_digits() {
        let exact = [64.0, -3.0, -0.0, 1e15].map(whole);
        assert_eq!(exact, [64, -3, 0, 10_i64.pow(15)].map(Some));
        assert_eq!([64.5, 1e16, f64::INFINITY, f64::NAN].map(whole), [None; 4]);
    }
}
