//! What a trained field is, whichever program trained it.

mod network;
mod settings;

pub(crate) use network::{Dense, Encoding, Network};
pub(crate) use settings::{Activation, Method, RayShape, Settings};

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
