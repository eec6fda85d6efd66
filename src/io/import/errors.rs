//! The three ways in which a checkpoint is refused.

use std::fmt::Display;

use crate::error::{Error, Result};

pub(super) fn damaged(cause: impl Display) -> Error {
    Error::input(format!("it is truncated or damaged: {cause}"), "copy or download the file again")
}

pub(super) fn past_limit(what: &str, limit: impl Display) -> Error {
    Error::input(format!("it passes the limit of {limit} {what}"), "check that this is the right file")
}

pub(super) fn check_limit<T: PartialOrd + Display>(count: T, limit: T, what: &str) -> Result<()> {
    if count > limit { Err(past_limit(what, limit)) } else { Ok(()) }
}

pub(super) fn unsupported(cause: impl Display) -> Error {
    Error::input(cause, "use a checkpoint of one of the programs that docs/checkpoints.md lists")
}
