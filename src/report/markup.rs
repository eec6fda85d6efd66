//! Puts users' text into Markdown, LaTeX, CSV and XML so that it stays text.

use minijinja::value::Serde;
use minijinja::{Environment, Value};
use serde::Serialize;
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Style};

use crate::error::{Error, Result};

/// Escapes only what could be read as markup, so that the file is easy to read as it is.
pub(super) fn markdown(text: &str) -> String {
    let characters = Vec::from_iter(text.chars());
    let is_in_word = |at: usize| {
        [at.wrapping_sub(1), at + 1].iter().all(|&beside| characters.get(beside).is_some_and(|it| it.is_alphanumeric()))
    };
    let escaped = |(at, &character): (usize, &char)| match character {
        '_' if is_in_word(at) => character.to_string(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '$' | '#' => format!("\\{character}"),
        _ if character.is_control() => " ".into(),
        _ => character.into(),
    };
    characters.iter().enumerate().map(escaped).collect()
}

/// Sets text as code, between more backticks than it holds in a row.
pub(super) fn markdown_code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", text.replace(char::is_control, " "))
}

/// The cells must be escaped already. The first row is the heading, and all but the first column are aligned right.
pub(super) fn markdown_table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Builder::from_iter(rows).build();
    let text = table.with(Style::markdown()).modify(Columns::new(1..), Alignment::right()).to_string();
    // The crate's rule under the heading has no marks of alignment.
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    if let Some(rule) = lines.get_mut(1) {
        *rule = rule.replace("-|", ":|").replacen(":|", "-|", 1);
    }
    lines.join("\n") + "\n"
}

/// pdflatex reads few signs beyond Latin letters. These are the ones that methods' names often have.
const MATH_SIGNS: &str = "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi \
    πpi ρrho σsigma τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega \
    ≤leq ≥geq ≈approx ≠neq ∞infty";

pub(super) fn latex(text: &str) -> String {
    let escaped = |character: char| match character {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{character}"),
        '\\' => r"\textbackslash{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        '†' => r"$^\dagger$".into(),
        '`' => r"\textasciigrave{}".into(),
        '\'' => r"\textquotesingle{}".into(),
        // LaTeX's default text font has no straight double quote.
        '"' => r"\texttt{\char34}".into(),
        _ if let Some(name) = MATH_SIGNS.split(' ').find_map(|sign| sign.strip_prefix(character)) => {
            format!("$\\{name}$")
        }
        // The end of the row before would take these as its own arguments.
        '[' | '*' => format!("{{{character}}}"),
        _ if character.is_control() => " ".into(),
        _ => character.into(),
    };
    // Two hyphens would be joined into a dash.
    text.chars().map(escaped).collect::<String>().replace("--", "-{}-").replace("--", "-{}-")
}

/// A spreadsheet would run a name that starts like a formula.
pub(super) fn spreadsheet(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{text}")
}

/// Fills a template. Its values are escaped, and lose the characters that XML cannot hold.
pub(super) fn xml(template: &str, values: &impl Serialize) -> Result<String> {
    let text = Environment::new().render_named_str("file.xml", template, Value::from(Serde(values)));
    let text = text.map_err(|error| Error::input(format!("a template is faulty: {error}"), "report this as a bug"))?;
    let is_forbidden = |it: char| (it.is_control() && it != '\n') || matches!(it, '\u{fffe}' | '\u{ffff}');
    Ok(text.replace(is_forbidden, " ") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_has_a_backslash_only_where_it_is_needed() {
        assert_eq!(markdown("r_0.png, mip-NeRF (50%)"), "r_0.png, mip-NeRF (50%)");
        assert_eq!(markdown("_a_ <b>|*c*\n[d]&e;"), r"\_a\_ \<b\>\|\*c\* \[d\]\&e;");
        assert_eq!(markdown_code("a ``b`"), "``` a ``b` ```");
    }

    #[test]
    fn xml_holds_any_text() {
        let text = xml("<a b=\"{{ b }}\"/>", &serde_json::json!({"b": "<&\"\u{1}"})).unwrap();
        assert_eq!(text, "<a b=\"&lt;&amp;&quot; \"/>\n");
    }
}
