//! YAML as plain data. A tag is kept as text and is never acted on, so a file cannot run code.
//!
//! A tagged mapping has its tag under the key [`TAG`]. Any other tagged node becomes a mapping of [`TAG`] and [`VALUE`],
//! except that a Python tuple is a list.

use std::collections::HashMap;
use std::path::Path;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Map, Value, json};

use super::bindings::read_text;
use super::budget::{MAX_NESTING, MAX_SIZE, charge};
use crate::error::{Error, Result};
use crate::io::import::errors::past_limit;

pub(crate) const TAG: &str = "!tag";
pub(crate) const VALUE: &str = "!value";

pub(crate) fn read(path: &Path) -> Result<Value> {
    parse(&read_text(path)?).map_err(|error| error.in_file(path))
}

/// Reads the first document. A text without one gives null.
pub(crate) fn parse(text: &str) -> Result<Value> {
    let mut reader = Reader { parser: Parser::new_from_str(text), anchors: HashMap::new(), budget: MAX_SIZE };
    Ok(reader.node(0)?.unwrap_or_default())
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    budget: usize,
}

impl<'a> Reader<'a> {
    /// Returns `None` at the end of a list, a mapping or the text.
    fn node(&mut self, depth: usize) -> Result<Option<Value>> {
        let event = self.event()?;
        self.charge(&if let Event::Scalar(text, ..) = &event { text[..].into() } else { Value::Null }, depth)?;
        let (value, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let core = tag.as_deref().filter(|tag| is_plain(tag));
                let is_text = core.map_or(style != ScalarStyle::Plain, |tag| tag.suffix == "str");
                (if is_text { text.into() } else { scalar(&text) }, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => {
                (std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_>>()?, anchor, tag)
            }
            Event::MappingStart(anchor, tag) => (self.mapping(depth + 1)?.into(), anchor, tag),
            Event::Alias(anchor) => {
                // An alias inside its own anchor would make a cycle, so it gives null.
                let value = self.anchors.get(&anchor).cloned().unwrap_or_default();
                return self.charge(&value, depth).map(|()| Some(value));
            }
            _ => return Ok(None),
        };
        let value = match (value, tag.filter(|tag| !is_plain(tag))) {
            (value, None) => value,
            (Value::Object(mut map), Some(tag)) => {
                map.insert(TAG.into(), tag.suffix.as_str().into());
                map.into()
            }
            (value, Some(tag)) => json!({TAG: tag.suffix, VALUE: value}),
        };
        if anchor != 0 {
            self.charge(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(Some(value))
    }

    fn mapping(&mut self, depth: usize) -> Result<Map<String, Value>> {
        let mut map = Map::new();
        while let Some(key) = self.node(depth)? {
            match (key, self.node(depth)?.unwrap_or_default()) {
                (Value::String(key), merged) if key == "<<" => {
                    let sources = if let Value::Array(list) = merged { list } else { vec![merged] };
                    for (key, value) in sources.iter().filter_map(Value::as_object).flatten() {
                        map.entry(key).or_insert_with(|| value.clone());
                    }
                }
                (Value::String(key), value) => _ = map.insert(key, value),
                // Writing a mapping as text would escape its keys again at each level, and double their length.
                (Value::Array(_) | Value::Object(_), _) => {}
                (key, value) => _ = map.insert(key.to_string(), value),
            }
        }
        Ok(map)
    }

    fn event(&mut self) -> Result<Event<'a>> {
        let mut events = self.parser.by_ref().map(|result| result.map(|(event, _)| event));
        let event = events.find(|event| !matches!(event, Ok(Event::StreamStart | Event::DocumentStart(_))));
        event.unwrap_or(Ok(Event::StreamEnd)).map_err(|error| {
            Error::input(format!("it is not valid YAML: {error}"), "copy the file again, or correct it")
        })
    }

    fn charge(&mut self, value: &Value, depth: usize) -> Result<()> {
        let limits = format_args!("{MAX_NESTING} levels of nesting, or {MAX_SIZE}");
        charge(&mut self.budget, value, depth).ok_or_else(|| past_limit("values and letters with its aliases", limits))
    }
}

/// Whether the tag names a type that JSON has.
fn is_plain(tag: &Tag) -> bool {
    matches!(&*tag.suffix, "str" | "int" | "float" | "bool" | "null" | "seq" | "map" | "python/tuple")
}

/// JSON has no infinity and no NaN, so those stay text.
fn scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        // Python writes no number with a leading zero, so this is a name such as a folder's.
        _ if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) => text.into(),
        _ => (text.parse::<i64>().ok().map(Value::from))
            .or_else(|| text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from))
            .unwrap_or_else(|| text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_data_and_aliases_are_copies() {
        let text = "!!python/object:a.B\nrun: &x !!python/object/apply:os.system\n- ls\nagain: *x\n\
            sizes: !!python/tuple [1, 1.0e-02, '3', null, true, .inf, 09]\n<<: {sizes: 0, 5: merged}";
        let run = json!({TAG: "python/object/apply:os.system", VALUE: ["ls"]});
        let sizes = json!([1, 0.01, "3", null, true, ".inf", "09"]);
        let expected = json!({TAG: "python/object:a.B", "run": run, "again": run, "sizes": sizes, "5": "merged"});
        assert_eq!(parse(text).unwrap(), expected);
        assert_eq!((parse("").unwrap(), parse("&a [*a]").unwrap()), (json!(null), json!([null])));
    }

    #[test]
    fn expansion_and_nesting_are_bounded() {
        let chain = |item: &str| {
            let line = |n: u32| format!("k{}: &a{0} {}\n", n + 1, item.replace('@', &format!("*a{n}")));
            format!("k0: &a0 x\n{}", String::from_iter((0..99).map(line)))
        };
        for text in [chain("[@, @, @, @]"), chain("[@]"), "- ".repeat(30_000), "[".repeat(99) + &"]".repeat(99)] {
            assert!(parse(&text).unwrap_err().to_string().contains("passes the limit"));
        }
        assert!(parse("a: [1").unwrap_err().to_string().contains("not valid YAML"));
    }
}
