//! Keys and values from settings files, read by type, with errors that give the file and line.

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::python;
use crate::caveat;
use crate::error::{Error, Result};
use crate::io::{file, text};

const MAX_TEXT_BYTES: u64 = 1 << 16;
const MAX_KEY_BYTES: usize = 256;

/// As in Python, which reads all these files, a carriage return ends a line too.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = file::read(file::regular(path)?, MAX_TEXT_BYTES, "check that this is the right file")?;
    let text = text::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    if text.trim().is_empty() {
        let cause = "it is empty, so it gives no setting";
        caveat::raise(&Error::input(cause, "copy it again if the run had any").in_file(path));
    }
    Ok(text)
}

#[derive(Clone, Debug)]
pub(crate) struct Binding {
    pub key: String,
    pub value: Rc<str>,
    pub file: Rc<Path>,
    /// The first line is 1. This is 0 if the reader does not count lines.
    pub line: usize,
}

impl Binding {
    pub fn error(&self, cause: impl Display, remedy: impl Display) -> Error {
        let line = if self.line == 0 { String::new() } else { format!("line {}: ", self.line) };
        let place = format!("{line}`{:.80} = {:.80}`", self.key, self.value);
        Error::input(cause, remedy).at(place).in_file(&self.file)
    }
}

/// A key may be bound once by each of several files, which must then agree.
#[derive(Debug, Default)]
pub(crate) struct Bindings {
    all: Rc<[Binding]>,
    /// This goes before each key that is asked for.
    pub prefix: String,
}

impl Bindings {
    pub fn new(all: impl IntoIterator<Item = Binding>) -> Self {
        Self { all: all.into_iter().collect(), prefix: String::new() }
    }

    /// The bindings whose keys start with `name` and a dot, to be asked for without those.
    pub fn part(&self, name: &str) -> Self {
        Self { all: self.all.clone(), prefix: format!("{}{name}.", self.prefix) }
    }

    /// Takes plain values under their names. The entries of a map are named by their keys, joined with dots.
    pub fn of_values<'a>(values: impl IntoIterator<Item = (&'a str, &'a Value)>, file: &Path) -> Self {
        let (mut all, file) = (Vec::new(), Rc::<Path>::from(file));
        let mut pending = Vec::from_iter(values.into_iter().map(|(name, value)| (name.to_owned(), value)));
        while let Some((key, value)) = pending.pop() {
            let start = if key.is_empty() { "" } else { "." };
            match value {
                // No setting has so long a name, and each entry below it would hold a copy.
                _ if key.len() > MAX_KEY_BYTES => {}
                Value::Object(entries) => {
                    pending.extend(entries.iter().map(|(name, it)| (format!("{key}{start}{name}"), it)))
                }
                _ => all.push(Binding { key, value: value.to_string().into(), file: file.clone(), line: 0 }),
            }
        }
        Self::new(all)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Binding> {
        self.all.iter().filter(|binding| binding.key.starts_with(&self.prefix))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.get(key, "True or False", parse_flag)
    }

    pub fn count(&self, key: &str) -> Result<Option<u32>> {
        self.get(key, "a whole number from 0", |text| text.replace('_', "").parse().ok())
    }

    pub fn number(&self, key: &str) -> Result<Option<f32>> {
        self.get(key, "a finite number", |text| {
            text.replace(['_', ' '], "").parse().ok().filter(|x| f32::is_finite(*x))
        })
    }

    pub fn word(&self, key: &str) -> Result<Option<String>> {
        self.get(key, "a name", |text| Some(parse_word(text).to_owned()))
    }

    /// Reads a string, or `None`.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        Ok(self.literal(key, "a string", |value| serde_json::from_value(value).ok())?.flatten())
    }

    /// Reads a Python value of any shape. Its whole numbers become integers.
    pub fn literal<T: PartialEq>(
        &self,
        key: &str,
        expected: &str,
        parse: impl Fn(Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(key, expected, |text| parse(with_integers(python::literal(text)?)))
    }

    /// These bindings, with `values` in place of those of the same keys. The values came from `key` of `origin`.
    pub fn overridden(&self, values: Map<String, Value>, origin: &Self, key: &str) -> Self {
        let (file, line) = origin.all(key).next().map_or((Path::new("").into(), 0), |it| (it.file.clone(), it.line));
        let bind = |(key, value): (&String, &Value)| {
            let value = match value {
                Value::Null => "None".into(),
                Value::Bool(is_on) => if *is_on { "True" } else { "False" }.into(),
                other => other.to_string().into(),
            };
            Binding { key: format!("{}{key}", self.prefix), value, file: file.clone(), line }
        };
        let kept = self.iter().filter(|binding| !values.contains_key(&binding.key[self.prefix.len()..])).cloned();
        Self { all: kept.chain(values.iter().map(bind)).collect(), prefix: self.prefix.clone() }
    }

    pub fn choice<T: Copy + PartialEq>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        self.get(key, &names.join(" or "), |text| Some(choices.iter().find(|(name, _)| *name == parse_word(text))?.1))
    }

    /// Refuses any value of `key` but this one.
    pub fn require(&self, key: &str, value: &str) -> Result<()> {
        self.choice(key, &[(value, ())]).map(drop)
    }

    /// Reads a `white_bkgd` switch.
    pub fn background(&self, key: &str) -> Result<Option<[f32; 3]>> {
        Ok(self.flag(key)?.map(|white| [f32::from(white); 3]))
    }

    pub fn warn(&self, key: &str, cause: &str, remedy: &str) {
        self.all(key).for_each(|binding| caveat::raise(&binding.error(cause, remedy)));
    }

    /// Lists the bindings that `program` does not have, each as an error. `known` holds its keys between spaces, and
    /// one that ends in `*` stands for all that start like it. A switch that is off is taken to change nothing.
    pub fn unknown<'a>(&'a self, program: &'a str, known: &'a str) -> impl Iterator<Item = (&'a str, Error)> {
        let is_known = |key: &str| {
            known.split(' ').any(|name| name.strip_suffix('*').map_or(name == key, |start| key.starts_with(start)))
        };
        self.iter().filter(move |binding| !is_known(&binding.key)).filter_map(move |binding| {
            let intended = text::closest(&binding.key, known.split(' '));
            let remedy = match intended {
                Some(name) => format!("did you mean `{name}`?"),
                None if is_off(&binding.value) => return None,
                None => "remove it if it does not change the picture".into(),
            };
            Some((binding.key.as_str(), binding.error(format!("{program} has no such setting"), remedy)))
        })
    }

    /// Warns of each binding that is [`unknown`](Self::unknown), since a fork may have changed the picture with it.
    pub fn warn_of_unknown(&self, program: &str, known: &str) {
        self.unknown(program, known).for_each(|(_, error)| caveat::raise(&error.at("ignored")));
    }

    pub fn expect_count(&self, key: &str, actual: usize) -> Result<()> {
        self.expect(key, actual, |text| text.replace('_', "").parse() == Ok(actual))
    }

    pub fn expect_flag(&self, key: &str, actual: bool) -> Result<()> {
        self.expect(key, actual, |text| parse_flag(text) == Some(actual))
    }

    /// A file that is wrong about the tensors cannot be trusted with what they do not show.
    pub fn expect(&self, key: &str, actual: impl Display, agrees: impl Fn(&str) -> bool) -> Result<()> {
        match self.all(key).find(|binding| !agrees(&binding.value)) {
            Some(binding) => Err(binding.error(
                format!("this contradicts the checkpoint, whose tensors give {actual}"),
                "correct the file, or move it away if it belongs to another run",
            )),
            None => Ok(()),
        }
    }

    fn all(&self, key: &str) -> impl Iterator<Item = &Binding> {
        self.iter().filter(move |binding| binding.key[self.prefix.len()..] == *key)
    }

    pub fn get<T: PartialEq>(&self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let mut found: Option<(&Binding, T)> = None;
        for binding in self.all(key) {
            let value = parse(&binding.value).ok_or_else(|| {
                binding.error("raybatch cannot honour this value", format!("use a model for which it is {expected}"))
            })?;
            if let Some((other, _)) = found.filter(|(_, other)| *other != value) {
                let cause = format!("{} says `{:.80}`", other.file.display(), other.value);
                return Err(binding.error(cause, "keep beside the checkpoint only the files that it was trained with"));
            }
            found = Some((binding, value));
        }
        Ok(found.map(|(_, value)| value))
    }
}

/// Puts `part` and a dot before each of the keys, which are given between spaces.
pub(crate) fn within(part: &str, keys: &str) -> String {
    format!("{part}.{}", keys.replace(' ', &format!(" {part}.")))
}

pub(crate) fn is_off(value: &str) -> bool {
    ["false", "none", "null"].contains(&value.to_lowercase().as_str())
}

fn with_integers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_integers).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, value)| (key, with_integers(value))).collect(),
        _ => value.as_f64().filter(|x| x.fract() == 0.0 && x.abs() < 1e15).map_or(value, |x| (x as i64).into()),
    }
}

fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Strips the quotes from a string, or the modules from a gin reference.
fn parse_word(text: &str) -> &str {
    match text.strip_prefix('@') {
        Some(reference) => reference.rsplit(['.', '/']).next().unwrap_or(reference),
        None => text.trim_matches(['\'', '"']),
    }
}
