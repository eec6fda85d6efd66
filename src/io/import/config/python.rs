//! A Python config that is a list of assignments, read as data and never run.
//!
//! A value may be made of literals, lists, dictionaries, earlier names, subscripts and arithmetic. Any other becomes the
//! text [`NOT_DATA`], which matters only if that setting is needed.

use serde_json::{Map, Value};

use crate::error::{Error, Result};

pub(crate) const NOT_DATA: &str = "<an expression that only Python can evaluate>";
const MAX_NESTING: usize = 16;
/// A name is copied wherever it is used, so a short file could otherwise fill memory.
const MAX_COPIED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    /// A name or a number.
    Word(&'a str),
    Text(&'a str),
    Sign(char),
}
use Token::{Sign, Text, Word};

pub(crate) fn parse(text: &str) -> Result<Map<String, Value>> {
    let (mut names, mut budget, mut rest) = (Map::new(), MAX_COPIED_BYTES, text);
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let refuse = |cause| {
            let line = text[..start].matches('\n').count() + 1;
            Error::input(cause, "write the config as plain assignments").at(format_args!("line {line}"))
        };
        let tokens = statement(&mut rest).ok_or_else(|| refuse("a bracket or a quotation mark has no partner"))?;
        match tokens[..] {
            [Word(name), Sign('='), ref tokens @ ..] if !matches!(tokens, [Word(_), Sign('='), ..]) => {
                let value = Evaluator { tokens, names: &names, budget: &mut budget, depth: 0 }.whole();
                names.insert(name.to_owned(), value);
            }
            [] | [Text(_)] | [Word("import"), ..] | [Word("print"), Sign('('), ..] => {}
            [Word("from"), .., last] if last != Sign('*') => {}
            _ => return Err(refuse("this statement is not an assignment to one name, and raybatch runs no code")),
        }
    }
    Ok(names)
}

/// Takes the tokens up to the end of a line that is outside all brackets.
fn statement<'a>(rest: &mut &'a str) -> Option<Vec<Token<'a>>> {
    let (mut tokens, mut depth) = (Vec::new(), 0_usize);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '\n' | ';' if depth == 0 => {
                *rest = &rest[1..];
                break;
            }
            '#' => length = rest.find('\n').unwrap_or(rest.len()),
            '\\' => length = rest.find('\n')? + 1,
            '"' | '\'' => {
                let quote = &rest[..if rest.starts_with(&first.to_string().repeat(3)) { 3 } else { 1 }];
                let (body, mut is_escaped) = (&rest[quote.len()..], false);
                let (end, _) = body.char_indices().find(|&(at, letter)| {
                    let ends = !is_escaped && body[at..].starts_with(quote);
                    is_escaped = !is_escaped && letter == '\\';
                    ends
                })?;
                tokens.push(Text(&body[..end]));
                length = end + 2 * quote.len();
            }
            _ if first.is_alphanumeric() || matches!(first, '_' | '.') => {
                let is_number = first.is_ascii_digit() || first == '.';
                let continues = |at: usize, letter: char| match letter {
                    '+' | '-' => is_number && rest[..at].ends_with(['e', 'E']),
                    _ => letter.is_alphanumeric() || matches!(letter, '_' | '.'),
                };
                length = rest.char_indices().find(|&(at, letter)| !continues(at, letter)).map_or(rest.len(), |it| it.0);
                tokens.push(Word(&rest[..length]));
            }
            _ if first.is_whitespace() => {}
            _ => {
                depth = (depth + usize::from("([{".contains(first))).checked_sub(")]}".contains(first).into())?;
                tokens.push(Sign(first));
            }
        }
        *rest = &rest[length..];
    }
    (depth == 0).then_some(tokens)
}

struct Evaluator<'a> {
    tokens: &'a [Token<'a>],
    names: &'a Map<String, Value>,
    budget: &'a mut usize,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    fn whole(mut self) -> Value {
        let value = (self.depth <= MAX_NESTING).then(|| self.operation(0)).flatten();
        value.filter(|_| self.tokens.is_empty()).unwrap_or_else(|| NOT_DATA.into())
    }

    fn inner(&mut self, tokens: &[Token<'_>]) -> Value {
        Evaluator { tokens, names: self.names, budget: self.budget, depth: self.depth + 1 }.whole()
    }

    fn eat(&mut self, signs: &str) -> bool {
        let is_next = signs.chars().enumerate().all(|(at, sign)| self.tokens.get(at) == Some(&Sign(sign)));
        self.tokens = &self.tokens[if is_next { signs.len() } else { 0 }..];
        is_next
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
            Text(text) => text.replace("\\\\", "\\").into(),
            Word("None") => Value::Null,
            Word(word @ ("True" | "False")) => (word == "True").into(),
            Word("dict") if self.eat("(") => {
                let entries = self.items()?.into_iter().map(|item| match item {
                    [Word(key), Sign('='), value @ ..] => Some((*key, self.inner(value))),
                    _ => None,
                });
                entries.collect::<Option<_>>()?
            }
            Sign('{') => {
                let entries = self.items()?.into_iter().map(|item| match item {
                    [Text(key), Sign(':'), value @ ..] => Some((*key, self.inner(value))),
                    _ => None,
                });
                entries.collect::<Option<_>>()?
            }
            Sign(bracket @ ('(' | '[')) => {
                let n_before = self.tokens.len();
                match self.items()?[..] {
                    // Round brackets without a comma only group.
                    [only] if bracket == '(' && n_before - self.tokens.len() == only.len() + 1 => self.inner(only),
                    ref items => items.iter().map(|item| self.inner(item)).collect(),
                }
            }
            Word(word) if word.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
                number(word.replace('_', "").parse().ok()?)?
            }
            Word(name) => {
                let value = self.names.get(name)?;
                charge(value, self.depth, self.budget).map(|()| value.clone())?
            }
            Sign(_) => return None,
        })
    }

    /// Takes the items between commas, up to the bracket that closes the one just taken.
    fn items(&mut self) -> Option<Vec<&'a [Token<'a>]>> {
        let (tokens, mut items, mut start, mut depth) = (self.tokens, Vec::new(), 0, 0);
        for (at, token) in tokens.iter().enumerate() {
            match token {
                Sign(sign @ (',' | ')' | ']' | '}')) if depth == 0 => {
                    items.extend((start < at).then(|| &tokens[start..at]));
                    start = at + 1;
                    if *sign != ',' {
                        self.tokens = &tokens[start..];
                        return Some(items);
                    }
                }
                Sign('(' | '[' | '{') => depth += 1,
                Sign(')' | ']' | '}') => depth -= 1,
                _ => {}
            }
        }
        None
    }
}

fn number(value: f64) -> Option<Value> {
    value.is_finite().then(|| value.into())
}

/// Takes the size of a copy from the budget. It fails if the copy would be too large or lie too deep.
fn charge(value: &Value, depth: usize, budget: &mut usize) -> Option<()> {
    *budget = budget.checked_sub(16 + value.as_str().map_or(0, str::len)).filter(|_| depth <= MAX_NESTING)?;
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| charge(item, depth + 1, budget)),
        Value::Object(entries) => entries.iter().try_for_each(|(key, item)| {
            *budget = budget.checked_sub(key.len())?;
            charge(item, depth + 1, budget)
        }),
        _ => Some(()),
    }
}
