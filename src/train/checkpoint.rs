//! A training run's whole state in one file. `docs/training.md` has the layout.

use std::path::{Path, PathBuf};

use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use super::history::LogEntry;
use super::{Session, State};
use crate::backend::training::{N_FEATURES, N_LEVELS, PACKET_RAYS, Trainer, TrainerArray};
use crate::error::{Error, Result};
use crate::io::tensor_file::{self, NamedTensor, TensorFile, damaged};

const FORMAT: &str = "raybatch-training";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StateHeader {
    format: String,
    version: u64,
    /// The hash of the training images, from [`TrainingSet::digest`](super::TrainingSet::digest).
    images: String,
    state: State,
    history: Vec<LogEntry>,
}

/// Lists the arrays that are saved. The gradients are not, because they are zero between steps.
fn stored_parts() -> impl Iterator<Item = (TrainerArray, Dtype)> {
    let parts = TrainerArray::all().into_iter().filter(|&part| part != TrainerArray::Gradients);
    parts.map(|part| (part, if part == TrainerArray::Occupancy { Dtype::U32 } else { Dtype::F32 }))
}

pub(crate) struct TrainingCheckpoint {
    pub images: String,
    pub state: State,
    pub history: Vec<LogEntry>,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl TrainingCheckpoint {
    pub fn write(path: &Path, session: &Session, images: &str, history: &[LogEntry]) -> Result<()> {
        let arrays = stored_parts().map(|(part, _)| session.trainer.read(part)).collect::<Result<Vec<_>>>()?;
        let tensors = stored_parts()
            .zip(&arrays)
            .map(|((part, dtype), words)| NamedTensor::new(part.name(), dtype, &[words.len()], words));
        let (images, state, history) = (images.to_owned(), session.state.clone(), history.to_vec());
        let header = StateHeader { format: FORMAT.into(), version: VERSION, images, state, history };
        tensor_file::write(path, &serde_json::json!(header), &tensors.collect::<Vec<_>>())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::read(path, &error))?;
        let header = open(&bytes).and_then(|(header, _)| validate(&header.state).map(|()| header));
        let StateHeader { images, state, history, .. } = header.map_err(|error| error.in_file(path))?;
        Ok(Self { images, state, history, path: path.to_owned(), bytes })
    }

    pub(super) fn restore(&self, trainer: &mut dyn Trainer) -> Result<()> {
        let (_, file) = open(&self.bytes)?;
        stored_parts().try_for_each(|(part, dtype)| {
            let tensor = file.get(part.name(), dtype, [Some(self.state.shape.n_words(part))]);
            trainer.write(part, &tensor.map_err(|error| error.in_file(&self.path))?.1)
        })
    }
}

fn open(bytes: &[u8]) -> Result<(StateHeader, TensorFile<'_>)> {
    let file = TensorFile::open(bytes, FORMAT, VERSION)?.ok_or_else(|| damaged("it has no raybatch header"))?;
    Ok((file.header()?, file))
}

fn validate(State { shape, focus, hyperparameters, step, n_rays, .. }: &State) -> Result<()> {
    shape.grid.lay_out().validate()?;
    shape.cascades.validate()?;
    let is_trainable = (shape.grid.scales.len(), shape.grid.features as usize) == (N_LEVELS, N_FEATURES);
    let has_packets = (1..=hyperparameters.max_rays()).contains(n_rays) && n_rays.is_multiple_of(PACKET_RAYS as u32);
    if is_trainable && has_packets && *focus > 0.0 && *step < u32::MAX {
        return Ok(());
    }
    Err(damaged("its state is out of range"))
}
