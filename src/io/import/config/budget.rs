//! Bounds the values that a settings file expands to. A name or an alias is copied wherever it is used, so a short file
//! could otherwise fill memory.

use serde_json::Value;

pub(super) const MAX_NESTING: usize = 32;
/// This counts values and bytes of text, and counts them again in each copy.
pub(super) const MAX_SIZE: usize = 1 << 18;

/// Takes the size of a value from the budget. It fails if the value is too large, or would lie too deep.
pub(super) fn charge(budget: &mut usize, value: &Value, depth: usize) -> Option<()> {
    *budget = budget.checked_sub(1 + value.as_str().map_or(0, str::len)).filter(|_| depth <= MAX_NESTING)?;
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| charge(budget, item, depth + 1)),
        Value::Object(entries) => entries.iter().try_for_each(|(key, item)| {
            *budget = budget.checked_sub(key.len())?;
            charge(budget, item, depth + 1)
        }),
        _ => Some(()),
    }
}
