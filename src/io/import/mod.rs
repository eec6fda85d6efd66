//! Reads other programs' checkpoints, in two halves. A reader in `containers` gives a file's named tensors and plain
//! values. A recogniser in `families` makes a [`Model`] of those, and of the files that `config` reads beside them.

mod config;
mod containers;
mod errors;
mod families;
mod locate;
mod lpips;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use self::containers::{Container, Storage, orbax, torch};
use self::families::Source;
pub(crate) use self::locate::{checkpoints_in, run_or_file};
pub(crate) use self::lpips::LpipsRequest;
use crate::caveat::{self, Caveat};
use crate::error::{Error, Result};
use crate::io::model_file::{self, Extras};
use crate::io::{atomic_file, tensor_file};
use crate::model::Model;

/// The name of a converted model's caveats among its extras. They are a JSON list of sentences.
pub(crate) const CAVEATS: &str = "caveats";

/// A valid model, and where it came from.
#[derive(Clone, Debug)]
pub(crate) struct Checkpoint {
    pub model: Model,
    /// The name of the recogniser that read it, or `raybatch` for our own file.
    pub format: &'static str,
    /// Every file that was read: weights first, then settings.
    pub files: Vec<PathBuf>,
    /// Parameters from memory have no file of weights, but may have some of settings.
    pub is_from_memory: bool,
    /// The training step, from the file's content or else from its name.
    pub step: Option<u64>,
    pub extras: Extras,
    /// What had to be guessed or ignored. A converted model keeps these.
    pub caveats: Vec<Caveat>,
}

/// Reads a checkpoint, or the latest one in a run's folder.
pub(crate) fn load(path: &Path) -> Result<Checkpoint> {
    with_caveats(|| {
        let path = run_or_file(path);
        let file = match orbax::checkpoint_of(path) {
            Some(checkpoint) => checkpoint,
            None if path.is_dir() => locate::latest(path)?,
            None => path.to_owned(),
        };
        read(&file).map_err(|error| error.in_file(&file))
    })
}

/// Reads a file only if it is a model in our own format.
pub(crate) fn load_own(file: &Path) -> Option<Model> {
    Some(decode_own(Container::of(file).ok()?, &Storage::open(file).ok()?).ok()??.0)
}

fn with_caveats(load: impl FnOnce() -> Result<Checkpoint>) -> Result<Checkpoint> {
    let (checkpoint, raised) = caveat::try_collect(load)?;
    Ok(Checkpoint { caveats: [raised, checkpoint.caveats].concat(), ..checkpoint })
}

/// Whether this is a checkpoint, or the config that stands for one.
pub(crate) fn seems_checkpoint(path: &Path) -> bool {
    orbax::checkpoint_of(path).is_some()
        || (path.is_file() && (run_or_file(path) != path || Container::of(path).is_ok()))
}

/// Takes parameters from a training loop's memory. Each is a name, a shape, and values in C order. `config` is
/// the run's folder or a file in it, where the settings are looked for as if a checkpoint lay there.
pub(crate) fn from_arrays(
    arrays: impl IntoIterator<Item = (String, Vec<usize>, Vec<f32>)>,
    config: Option<&Path>,
) -> Result<Checkpoint> {
    let folder_of = |path: &Path| match path.metadata().map_err(|error| Error::read(path, &error))?.is_dir() {
        true => Ok(path.to_owned()),
        false => Ok(locate::folder(path).to_owned()),
    };
    let run = config.map(folder_of).transpose()?;
    with_caveats(|| recognise(Source { contents: containers::of_arrays(arrays)?, files: Vec::new(), run }))
}

fn read(path: &Path) -> Result<Checkpoint> {
    if path.is_dir() {
        return recognise(Source { contents: orbax::read(path)?, files: vec![path.to_owned()], run: None });
    }
    let (container, files) = (Container::of(path)?, vec![path.to_owned()]);
    let file = Storage::open(path)?;
    if let Some((mut model, extras)) = decode_own(container, &file)? {
        if let Some(rules) = &mut model.dataset {
            // The file gives the way from its own folder.
            let folder = atomic_file::follow_links(path).with_file_name("");
            let found = rules.path.as_ref().and_then(|named| folder.join(".").join(named).canonicalize().ok());
            rules.path = found.and_then(|found| found.into_os_string().into_string().ok());
        }
        let caveats = extras.get(CAVEATS).and_then(|bytes| serde_json::from_slice::<Vec<Caveat>>(bytes).ok());
        let caveats = caveats.into_iter().flatten().map(Caveat::logged).collect();
        let step = model.provenance.as_ref().map(|provenance| provenance.steps.into());
        return Ok(Checkpoint { model, format: "raybatch", files, is_from_memory: false, step, extras, caveats });
    }
    recognise(Source { contents: container.read(&file)?, files, run: None })
}

fn decode_own(container: Container, file: &Storage) -> Result<Option<(Model, Extras)>> {
    let is_ours = container == Container::Safetensors && tensor_file::is_ours(&torch::safetensors_header(file)?.0);
    if is_ours { model_file::decode(&file.to_vec()?) } else { Ok(None) }
}

fn recognise(mut source: Source) -> Result<Checkpoint> {
    let is_from_memory = source.files.is_empty();
    let (format, model) = families::recognise(&mut source)?;
    model.validate()?;
    let step = source.step();
    Ok(Checkpoint {
        model,
        format,
        files: source.files,
        is_from_memory,
        step,
        extras: Extras::new(),
        caveats: Vec::new(),
    })
}
