//! Foreign checkpoints, each normalised to one [`Model`](crate::model::Model).
