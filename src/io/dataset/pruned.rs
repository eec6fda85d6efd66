//! Parses JSON without building the values of keys that are not read. A value takes up to 70 times its text's bytes.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::MAX_VIEWS;
use crate::error::Result;

/// A frame with every key that is read has fewer than 64 values.
const MAX_VALUES: u64 = 64 * MAX_VIEWS;
const MAX_IGNORED_KEYS: usize = 1000;

/// An ignored key is kept where it first occurs, with the value null, so that a misspelt one can be named.
pub(super) fn parse(text: &str, is_read: fn(&str) -> bool) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let value = Pruner { is_read, ignored: HashSet::new(), n_values: 0 }.deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

struct Pruner {
    is_read: fn(&str) -> bool,
    ignored: HashSet<String>,
    n_values: u64,
}

impl<'de> DeserializeSeed<'de> for &mut Pruner {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        self.n_values += 1;
        if self.n_values > MAX_VALUES {
            return Err(de::Error::custom(format_args!("it holds more values than {MAX_VIEWS} views need")));
        }
        parser.deserialize_any(self)
    }
}

macro_rules! keep {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, value: $type) -> Result<Value, E> { Ok(value.into()) })*
    };
}

impl<'de> Visitor<'de> for &mut Pruner {
    type Value = Value;

    keep!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(&mut *self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if (self.is_read)(&key) {
                object.insert(key, entries.next_value_seed(&mut *self)?);
                continue;
            }
            entries.next_value::<IgnoredAny>()?;
            if self.ignored.len() < MAX_IGNORED_KEYS && self.ignored.insert(key.clone()) {
                object.insert(key, Value::Null);
            }
        }
        Ok(object.into())
    }
}
