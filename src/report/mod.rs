//! The files that a run writes: its report in several forms, pictures and raw values.

mod about;
mod baseline;
pub(crate) mod checksum;
mod curves;
mod destination;
mod facts;
#[cfg(feature = "cli")]
mod figure;
mod files;
mod gates;
mod identity;
mod journal;
pub(crate) mod junit;
mod lock;
mod manifest;
mod markdown;
mod markup;
mod metric;
mod output;
mod output_lock;
mod page;
mod points;
pub(crate) mod recognise;
mod reporting;
mod schema;
mod score_lists;
mod stored;
#[cfg(feature = "cli")]
mod table;
#[cfg(feature = "cli")]
mod tensorboard;
mod video;
mod watched;

pub(crate) use about::{About, folder_name, method_name, relative, way_to};
pub(crate) use baseline::{Baseline, GroundTruth};
pub(crate) use curves::History;
pub(crate) use destination::{Destination, FileLayout};
pub(crate) use facts::{name_of, training_views};
#[cfg(feature = "cli")]
pub(crate) use figure::{Figure, FigureOptions, FigureRow, Scoped};
pub(crate) use files::{MODEL, PAGE, TRAINING_STATE, VALIDATION};
pub(crate) use gates::{Gates, Verdict};
pub(crate) use identity::{Protocol, RunIdentity, Shard, differing};
pub(crate) use journal::{FinishedViews, JOURNAL, Journal};
pub(crate) use metric::Metric;
pub(crate) use output::{Output, OutputImage};
pub(crate) use output_lock::OutputLock;
#[cfg(feature = "cli")]
pub(crate) use page::viewer_page;
pub(crate) use points::{POINT_CHANNELS, PointFilter};
pub(crate) use reporting::{Reporting, Results};
pub(crate) use schema::*;
#[cfg(feature = "cli")]
pub(crate) use stored::{Failure, Naming};
pub(crate) use stored::{StoredRun, as_stored};
#[cfg(feature = "cli")]
pub(crate) use table::{Quotes, Table, TableFormat, TableOptions, index};
#[cfg(feature = "cli")]
pub(crate) use tensorboard::EventFile;
pub(crate) use video::Video;
pub(crate) use watched::WatchedScores;
