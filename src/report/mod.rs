//! The files that a run writes: its report in several forms, pictures and raw values.

mod baseline;
mod claim;
mod curves;
mod destination;
mod files;
mod identity;
mod journal;
mod lock;
mod output;
mod points;
mod schema;
mod tables;
mod tensorboard;
mod video;

pub(crate) use baseline::{Baseline, GroundTruth};
pub(crate) use claim::{Claim, ViewName};
pub(crate) use curves::History;
pub(crate) use destination::{Destination, FileLayout, PREVIEW_SIDE};
pub(crate) use files::PAGE;
pub(crate) use identity::{Protocol, RunIdentity, Shard, differing};
pub(crate) use journal::{FinishedViews, JOURNAL, Journal};
pub(crate) use output::{Output, OutputImage};
pub(crate) use points::POINT_CHANNELS;
pub(crate) use schema::*;
pub(crate) use tensorboard::EventFile;
pub(crate) use video::Video;
