//! A Python config that is a list of assignments, read as data and never run.
//!
//! A value may be made of literals, lists, dictionaries, earlier names, subscripts and arithmetic. Any other becomes the
//! text [`NOT_DATA`], which matters only if that setting is needed.

use serde_json::{Map, Value};

use super::budget::{MAX_NESTING, MAX_SIZE, charge};
use super::tokens::{is_string, statements};
use crate::error::{Error, Result};

pub(crate) const NOT_DATA: &str = "<an expression that only Python can evaluate>";

pub(crate) fn parse(text: &str) -> Result<Map<String, Value>> {
    let (mut names, mut budget) = (Map::new(), MAX_SIZE);
    for (line, mut tokens) in statements(text)? {
        tokens.retain(|token| !token.trim().is_empty());
        for statement in tokens.split(|&token| token == ";") {
            match *statement {
                [name, "=", ref tokens @ ..] if !is_string(name) && !matches!(tokens, [_, "=", ..]) => {
                    let value = Evaluator { tokens, names: &names, budget: &mut budget, depth: 0 }.whole();
                    names.insert(name.to_owned(), value);
                }
                [] | ["import", ..] | ["print", "(", ..] => {}
                ["from", .., last] if last != "*" => {}
                [docstring] if is_string(docstring) => {}
                _ => {
                    let cause = "this statement is not an assignment to one name, and raybatch runs no code";
                    return Err(Error::input(format!("line {line}: {cause}"), "write the config as plain assignments"));
                }
            }
        }
    }
    Ok(names)
}

/// Reads one value, such as that of a gin binding. A reference such as `@math.safe_exp` becomes the text of its last name.
pub(super) fn literal(text: &str) -> Option<Value> {
    let mut tokens = statements(text).ok()?.pop()?.1;
    tokens.retain(|token| !token.trim().is_empty());
    Some(Evaluator { tokens: &tokens, names: &Map::new(), budget: &mut { MAX_SIZE }, depth: 0 }.whole())
}

struct Evaluator<'a> {
    tokens: &'a [&'a str],
    names: &'a Map<String, Value>,
    budget: &'a mut usize,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    fn whole(mut self) -> Value {
        let value = (self.depth <= MAX_NESTING).then(|| self.operation(0)).flatten();
        value.filter(|_| self.tokens.is_empty()).unwrap_or_else(|| NOT_DATA.into())
    }

    fn inner(&mut self, tokens: &[&str]) -> Value {
        Evaluator { tokens, names: self.names, budget: self.budget, depth: self.depth + 1 }.whole()
    }

    fn eat(&mut self, token: &str) -> bool {
        self.tokens.first() == Some(&token) && self.tokens.split_off_first().is_some()
    }

    /// Evaluates the operators of this precedence and above.
    fn operation(&mut self, precedence: usize) -> Option<Value> {
        let Some(operators) = [&["<<"][..], &["+", "-"], &["*", "/"]].get(precedence).copied() else {
            let sign = if self.eat("-") { -1.0 } else { 1.0 };
            let mut value = self.subscripted()?;
            if self.eat("**") {
                let exponent = if self.eat("-") { -1.0 } else { 1.0 } * self.subscripted()?.as_f64()?;
                value = number(value.as_f64()?.powf(exponent))?;
            }
            return if sign < 0.0 { number(-value.as_f64()?) } else { Some(value) };
        };
        let mut left = self.operation(precedence + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.operation(precedence + 1)?;
            left = match (operator, left.as_str().zip(right.as_str()), left.as_f64().zip(right.as_f64())) {
                ("+", Some((a, b)), _) if a != NOT_DATA && b != NOT_DATA => format!("{a}{b}").into(),
                ("+", _, Some((a, b))) => number(a + b)?,
                ("-", _, Some((a, b))) => number(a - b)?,
                ("*", _, Some((a, b))) => number(a * b)?,
                ("/", _, Some((a, b))) => number(a / b)?,
                ("<<", _, Some((a, b))) => number(a * b.exp2())?,
                _ => return None,
            };
        }
        Some(left)
    }

    fn subscripted(&mut self) -> Option<Value> {
        let mut value = self.atom()?;
        while self.eat("[") {
            let [index] = self.items()?[..] else { return None };
            value = match self.inner(index) {
                Value::String(key) => value.get_mut(key)?.take(),
                index => value.get_mut(index.as_f64().filter(|&index| index >= 0.0)? as usize)?.take(),
            };
        }
        Some(value)
    }

    fn atom(&mut self) -> Option<Value> {
        Some(match *self.tokens.split_off_first()? {
            "None" => Value::Null,
            word @ ("True" | "False") => (word == "True").into(),
            "dict" if self.eat("(") => self.dictionary("=")?,
            "@" => self.tokens.split_off_first()?.rsplit('.').next()?.into(),
            "{" => self.dictionary(":")?,
            bracket @ ("(" | "[") => {
                let n_before = self.tokens.len();
                match self.items()?[..] {
                    // Round brackets without a comma only group.
                    [only] if bracket == "(" && n_before - self.tokens.len() == only.len() + 1 => self.inner(only),
                    ref items => items.iter().map(|item| self.inner(item)).collect(),
                }
            }
            text if is_string(text) => unquoted(text).replace("\\\\", "\\").into(),
            word if word.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
                number(word.replace('_', "").parse().ok()?)?
            }
            name => self.names.get(name).filter(|value| charge(self.budget, value, self.depth).is_some())?.clone(),
        })
    }

    /// A key is a name before `=`, or a string before `:`.
    fn dictionary(&mut self, separator: &str) -> Option<Value> {
        let entries = self.items()?.into_iter().map(|item| match *item {
            [key, sign, ref value @ ..] if sign == separator && is_string(key) == (sign == ":") => {
                Some((unquoted(key), self.inner(value)))
            }
            _ => None,
        });
        entries.collect()
    }

    /// Takes the items between commas, up to the bracket that closes the one just taken.
    fn items(&mut self) -> Option<Vec<&'a [&'a str]>> {
        let (tokens, mut items, mut start, mut depth) = (self.tokens, Vec::new(), 0, 0);
        for (at, &token) in tokens.iter().enumerate() {
            match token {
                "," | ")" | "]" | "}" if depth == 0 => {
                    items.extend((start < at).then(|| &tokens[start..at]));
                    start = at + 1;
                    if token != "," {
                        self.tokens = &tokens[start..];
                        return Some(items);
                    }
                }
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
        }
        None
    }
}

fn unquoted(token: &str) -> &str {
    let quotes = ["'''", "\"\"\"", "'", "\""];
    quotes.iter().find_map(|quote| token.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(token)
}

fn number(value: f64) -> Option<Value> {
    value.is_finite().then(|| value.into())
}
