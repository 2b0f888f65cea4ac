//! Parses the JSON form of a program, without building a tree of it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::record::{Number, Record, Stream};
use super::{Listing, ListingProblem};
use crate::isa::{CoreId, CoreProgram};

/// The `config` object of a program.
#[derive(Deserialize)]
#[serde(expecting = "an object with `core_cnt` and `array_group_map`")]
pub(crate) struct Config {
    core_cnt: Number,
    #[serde(default)]
    array_group_map: BTreeMap<String, Option<Vec<Number>>>,
}

impl Config {
    pub(crate) fn cores(&self) -> Result<u32, ListingProblem> {
        Ok(self.core_cnt.fit("core_cnt")?)
    }

    /// Joins the streams with their groups.
    pub(crate) fn assemble(
        &self,
        streams: BTreeMap<u32, Stream>,
    ) -> Result<Listing, ListingProblem> {
        let count = self.cores()?;
        let mut listing = Listing::default();
        for (id, stream) in streams {
            if id >= count && stream.instructions.is_empty() {
                continue;
            }
            // pimsim-nn would leave it out, and time the rest as if that were the program.
            if id >= count {
                return Err(ListingProblem::CoreOutOfRange { core: id, count });
            }
            let groups = self.array_group_map.get(&format!("core{id}"));
            let groups = groups.into_iter().flatten().flatten();
            let groups = groups.map(|crossbars| crossbars.fit("array_group_map"));
            listing.program.cores.push(CoreProgram {
                core: CoreId(id),
                groups: groups.collect::<Result<_, _>>()?,
                instructions: stream.instructions,
            });
            listing.quirks.push(stream.quirks);
        }
        if listing.program.cores.is_empty() {
            return Err(ListingProblem::NoInstructions { count });
        }
        Ok(listing)
    }
}

pub(crate) fn program(bytes: &[u8]) -> Result<Listing, ListingProblem> {
    let file = parse(bytes, File::default())?;
    match file.config {
        Some(config) => config.assemble(file.streams),
        None => Err(ListingProblem::NoConfig),
    }
}

pub(crate) fn config(bytes: &[u8]) -> Result<Config, ListingProblem> {
    parse(bytes, std::marker::PhantomData)
}

pub(crate) fn stream(bytes: &[u8], core: u32) -> Result<Stream, ListingProblem> {
    parse(bytes, CoreReader(core))
}

fn parse<T>(
    bytes: &[u8],
    seed: impl for<'de> DeserializeSeed<'de, Value = T>,
) -> Result<T, ListingProblem> {
    // Valid UTF-8 is decoded in place. Anything else would be copied, and may be gigabytes long.
    let text = match str::from_utf8(bytes).map(|_| kiln_config_reader::decode(bytes)) {
        Ok(Some(text)) => text,
        _ if bytes.starts_with(b"PIMB") => {
            return Err(ListingProblem::LoneBinary);
        }
        _ => return Err(ListingProblem::NotText),
    };
    let mut parser = serde_json::Deserializer::from_str(&text);
    let value = seed.deserialize(&mut parser);
    let value = value.and_then(|value| parser.end().map(|()| value));
    value.map_err(|error| match error.classify() {
        serde_json::error::Category::Eof => ListingProblem::TruncatedJson(error),
        serde_json::error::Category::Data => ListingProblem::Value(error),
        _ => ListingProblem::Syntax(error),
    })
}

#[derive(Default)]
struct File {
    config: Option<Config>,
    streams: BTreeMap<u32, Stream>,
}

impl<'de> DeserializeSeed<'de> for File {
    type Value = Self;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for File {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a pimsim-nn program: an object with `config`, `core0` and so on")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if let Some(Ok(id)) = key.strip_prefix("core").map(str::parse) {
                self.streams
                    .insert(id, map.next_value_seed(CoreReader(id))?);
            } else if key == "config" {
                self.config = Some(map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

/// Reads the instructions of the core with this id.
struct CoreReader(u32);

impl<'de> DeserializeSeed<'de> for CoreReader {
    type Value = Stream;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Stream, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for CoreReader {
    type Value = Stream;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the instructions of core {}, in brackets", self.0)
    }

    /// Upstream takes `null` for a core without work.
    fn visit_unit<E>(self) -> Result<Stream, E> {
        Ok(Stream::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<Stream, A::Error> {
        let mut stream = Stream::default();
        while let Some(record) = records.next_element::<Record>()? {
            let located = |problem| de::Error::custom(format!("core {}, {problem}", self.0));
            stream.push(&record).map_err(located)?;
        }
        Ok(stream)
    }
}
