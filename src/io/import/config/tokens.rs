//! Splits text in Python's syntax, which gin shares, into statements and tokens.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::error::{Error, Result};

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xs)
        \#[^\n]* | \\\n                                                       # a comment, or a continued line
        | '''(?:\\.|[^\\])*?(?:'''|\\?\z) | """(?:\\.|[^\\])*?(?:"""|\\?\z)   # a long string, closed or not
        | '(?:\\.|[^\\'])*'? | "(?:\\.|[^\\"])*"?                             # a string, closed or not
        | [0-9.](?:[eE][+-]|[\w.])*                                           # a number
        | [\w.[:^ascii:]]+                                                    # a name
        | \*\* | << | .                                                       # a sign or a space
    "#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Returns each logical line that is not blank, with the number of the line on which it starts. Its tokens include
/// spaces, but no comments or line ends.
pub(super) fn statements(text: &str) -> Result<Vec<(usize, Vec<&str>)>> {
    let (mut statements, mut tokens) = (Vec::new(), Vec::new());
    let (mut start, mut line, mut n_open) = (1, 1, 0_usize);
    for token in TOKEN.find_iter(text).map(|token| token.as_str()).chain(["\n"]) {
        line += token.matches('\n').count();
        // A string that is never closed runs to the end of the text, and counts as an open bracket.
        n_open +=
            usize::from(matches!(token, "(" | "[" | "{") || (is_string(token) && !token[1..].ends_with(&token[..1])));
        n_open = n_open.saturating_sub(matches!(token, ")" | "]" | "}").into());
        if token == "\n" && n_open == 0 {
            statements.push((std::mem::replace(&mut start, line), std::mem::take(&mut tokens)));
        } else if !token.starts_with('#') && !matches!(token, "\n" | "\\\n") {
            tokens.push(token);
        }
    }
    if n_open > 0 {
        return Err(Error::input(format!("line {start}: a bracket or a string is never closed"), "correct the file"));
    }
    statements.retain(|(_, tokens)| tokens.iter().any(|token| !token.trim().is_empty()));
    Ok(statements)
}

pub(super) fn is_string(token: &str) -> bool {
    token.starts_with(['\'', '"'])
}
