//! What a trained field is, whichever program trained it.

mod digest;
pub(crate) mod format;
mod network;
mod settings;
mod validate;

pub(crate) use network::{Dense, Encoding, Network};
pub(crate) use settings::{Activation, Method, RayShape, Settings};
pub(crate) use validate::{MAX_DEPTH, MAX_WIDTH, check_finite};

/// A trained field and the conventions that it was trained under.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Model {
    pub method: Method,
    /// Serves every level, unless there is a `fine` network for the last.
    pub coarse: Network,
    pub fine: Option<Network>,
    /// What the checkpoint and the files beside it state.
    pub settings: Settings,
}
