//! Finds and reads LPIPS's weights. Nothing is downloaded.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use strum::VariantArray;

use super::containers::{self, Contents};
use crate::caveat;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::model::check_finite;
use crate::model::lpips::{Backbone, Backbones, Convolution, LpipsNetwork, N_TAPS, Parameters};

/// The published networks have 512 at most.
const MAX_CHANNELS: usize = 1024;
const REMEDY: &str = "give torchvision's AlexNet or VGG-16, or the linear layers of LPIPS 0.1, in an undamaged file";

/// What the user has said about LPIPS.
#[derive(Clone, Debug, Default)]
pub(crate) struct LpipsRequest {
    pub chosen: Option<Backbones>,
    pub files: Vec<PathBuf>,
}

/// The weights of the linear layer at each tap.
type Linear = Vec<Vec<f32>>;

/// A backbone, and the linear layers that its file holds beside it.
struct BackboneFile {
    path: PathBuf,
    backbone: Backbone,
    parameters: Vec<Parameters>,
    linear: Option<Linear>,
}

impl LpipsRequest {
    /// A backbone comes from the user's files, else from the `checkpoint` that is scored, else from a cache. `frame` is
    /// the greatest width and height of the images. The protocol's network is used if the user chose none, and is left
    /// out with a warning if it cannot be.
    pub fn load(
        &self,
        of_protocol: Option<Backbone>,
        checkpoint: Option<&super::Checkpoint>,
        frame: Option<[u32; 2]>,
    ) -> Result<Vec<Arc<LpipsNetwork>>> {
        let backbones: Vec<_> = self.chosen.clone().map_or(Vec::from_iter(of_protocol), |it| Vec::from_iter(it.0));
        if self.chosen.is_none() && backbones.is_empty() && !self.files.is_empty() {
            let cause = "`lpips_weights` is given, and no network is chosen";
            let error = Error::usage(cause, "add `lpips=vgg`, or add `lpips=alex`");
            return Err(error.about([Setting::Lpips, Setting::LpipsWeights]));
        }
        let (mut given, mut linears) = (Vec::new(), Vec::new());
        for path in self.files.iter().filter(|_| !backbones.is_empty()) {
            match read(path)? {
                (Some(file), _) => given.push(file),
                (None, Some(linear)) => linears.push((path, linear)),
                (None, None) => {
                    let cause = "it holds neither a backbone's `features.0.weight` nor LPIPS's `lin0.model.1.weight`";
                    return Err(Error::input(cause, REMEDY).in_file(path));
                }
            }
        }
        let checkpoint = checkpoint.filter(|it| it.format.starts_with("nerfstudio") && !it.is_from_memory);
        let checkpoint = checkpoint.and_then(|it| it.files.first());
        let is_optional = self.chosen.is_none() && self.files.is_empty();
        let (mut networks, mut channels) = (Vec::new(), Vec::new());
        for &backbone in &backbones {
            let found = match given.iter().rposition(|file| file.backbone == backbone) {
                Some(index) => Some(given.remove(index)),
                None => {
                    refuse_other_backbone(&given, backbone, &backbones).and_then(|()| find(backbone, checkpoint))?
                }
            };
            let fits = frame.map_or(Ok(()), |frame| backbone.check_size(frame));
            match fits.and_then(|()| found.ok_or_else(|| not_found(backbone))) {
                Ok(found) => {
                    channels.push(found.tap_channels());
                    networks.push(Arc::new(LpipsNetwork { is_optional, ..found.complete(&linears)? }));
                }
                Err(error) if is_optional => caveat::raise(&error.at(LpipsNetwork::LEFT_OUT)),
                Err(error) => return Err(error),
            }
        }
        linears.iter().try_for_each(|(path, linear)| refuse_unused_linear(path, linear, &channels)).map(|()| networks)
    }
}

/// A file that was meant for this network must not be passed over for one in a cache.
fn refuse_other_backbone(given: &[BackboneFile], backbone: Backbone, wanted: &[Backbone]) -> Result<()> {
    let other = given.first().filter(|file| !wanted.contains(&file.backbone));
    let Some(BackboneFile { backbone: other, path, .. }) = other else { return Ok(()) };
    let cause = format!("it holds {}, and LPIPS is to use {}", other.title(), backbone.title());
    let remedy = format!("use `lpips={other}`, or give the weights of {}", backbone.title());
    Err(Error::usage(cause, remedy).about([Setting::Lpips]).in_file(path))
}

/// `channels` are those of each network's taps. The other network's published linear layers are no mistake.
fn refuse_unused_linear(path: &Path, linear: &Linear, channels: &[Vec<usize>]) -> Result<()> {
    if channels.contains(&lengths(linear)) || Backbone::VARIANTS.iter().any(|it| it.published_linear() == *linear) {
        return Ok(());
    }
    let wanted = Vec::from_iter(channels.iter().map(|channels| format!("{channels:?}"))).join(" or ");
    let cause = format!("its linear layers have {:?} channels, and the backbone's taps have {wanted}", lengths(linear));
    Err(Error::input(cause, "give the linear layers that belong to the backbone").in_file(path))
}

fn lengths(linear: &[Vec<f32>]) -> Vec<usize> {
    linear.iter().map(Vec::len).collect()
}

fn find(backbone: Backbone, checkpoint: Option<&PathBuf>) -> Result<Option<BackboneFile>> {
    let in_file = |path: &Path| Ok::<_, Error>(read(path)?.0.filter(|file| file.backbone == backbone));
    if let Some(found) = checkpoint.filter(|_| backbone == Backbone::Alex).map_or(Ok(None), |path| in_file(path))? {
        return Ok(Some(found));
    }
    let cached = [torchvision_file(backbone)].into_iter().chain(hub_files(backbone)).find(|path| path.is_file());
    let Some(path) = cached else { return Ok(None) };
    let remedy = format!("download it again with `{}`", download_command(backbone));
    let other = || Error::input(format!("it does not hold {}", backbone.title()), &remedy).in_file(&path);
    in_file(&path).map_err(|error| error.with_remedy(&remedy))?.ok_or_else(other).map(Some)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// PyTorch and Hugging Face use this folder on every operating system.
fn cache_folder() -> PathBuf {
    variable("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"))
}

fn torchvision_name(backbone: Backbone) -> &'static str {
    match backbone {
        Backbone::Alex => "alexnet-owt-7be5be79.pth",
        Backbone::Vgg => "vgg16-397923af.pth",
    }
}

fn torchvision_file(backbone: Backbone) -> PathBuf {
    let home = variable("TORCH_HOME").unwrap_or_else(|| cache_folder().join("torch"));
    home.join("hub").join("checkpoints").join(torchvision_name(backbone))
}

/// timm publishes torchvision's VGG-16, and has no AlexNet.
fn hub_files(backbone: Backbone) -> Vec<PathBuf> {
    let home = || variable("HF_HOME").unwrap_or_else(|| cache_folder().join("huggingface"));
    let hub = variable("HF_HUB_CACHE").unwrap_or_else(|| home().join("hub"));
    let snapshots = hub.join("models--timm--vgg16.tv_in1k/snapshots").read_dir().into_iter().flatten().flatten();
    let files = snapshots.flat_map(|it| ["model.safetensors", "pytorch_model.bin"].map(|name| it.path().join(name)));
    let mut files: Vec<_> = files.filter(|_| backbone == Backbone::Vgg).collect();
    files.sort();
    files
}

fn download_command(backbone: Backbone) -> String {
    let (path, name) = (torchvision_file(backbone), torchvision_name(backbone));
    format!("curl -fL --create-dirs -o \"{}\" https://download.pytorch.org/models/{name}", path.display())
}

fn not_found(backbone: Backbone) -> Error {
    let cause = format!("the weights of {} are in neither torchvision's cache nor Hugging Face's", backbone.title());
    let remedy = format!("download them with `{}`, or give `lpips_weights`", download_command(backbone));
    Error::input(cause, remedy).about([Setting::LpipsWeights])
}

/// Returns the file's backbone, or else its linear layers.
fn read(path: &Path) -> Result<(Option<BackboneFile>, Option<Linear>)> {
    let read = containers::read(path).and_then(|mut all| Ok((read_backbone(&mut all)?, read_linear(&mut all)?)));
    // The containers' own remedies are about scenes.
    let reworded = |error: Error| if error.kind() == ErrorKind::Input { error.with_remedy(REMEDY) } else { error };
    Ok(match read.map_err(|error| reworded(error).at("LPIPS's weights").in_file(path))? {
        (Some((backbone, parameters)), linear) => {
            (Some(BackboneFile { path: path.into(), backbone, parameters, linear }), None)
        }
        (None, linear) => (None, linear),
    })
}

impl BackboneFile {
    fn tap_channels(&self) -> Vec<usize> {
        let taps = self.backbone.convolutions().into_iter().zip(&self.parameters).filter(|(it, _)| it.is_tap);
        taps.map(|(_, (_, bias))| bias.len()).collect()
    }

    /// Adds the linear layers: those of the user's files that fit, else the file's own, else the published ones.
    fn complete(self, given: &[(&PathBuf, Linear)]) -> Result<LpipsNetwork> {
        let (channels, Self { path, backbone, parameters, linear: own }) = (self.tap_channels(), self);
        let published = backbone.published_linear();
        let mut linears = given.iter().rev().map(|(_, linear)| linear).chain(&own).chain([&published]);
        let Some(linear) = linears.find(|linear| lengths(linear) == channels) else {
            let (title, expected) = (backbone.title(), lengths(&published));
            let cause = format!("its taps have {channels:?} channels, and the published {title} has {expected:?}");
            let remedy = "give the published backbone, or add its own linear layers with `lpips_weights`";
            return Err(Error::input(cause, remedy).about([Setting::LpipsWeights]).in_file(&path));
        };
        if *linear != published || !is_published(backbone, &parameters) {
            let cause = format!("the weights of LPIPS with {} are not the published ones", backbone.title());
            caveat::raise(&Error::input(cause + ", so no paper's scores are comparable", ""));
        }
        Ok(LpipsNetwork::new(backbone, parameters, linear.clone()))
    }
}

/// Compares the sum of the parameters' magnitudes, which a copy in another format keeps and other weights do not.
fn is_published(backbone: Backbone, parameters: &[Parameters]) -> bool {
    let published = match backbone {
        Backbone::Alex => 59_946.476_9,
        Backbone::Vgg => 210_981.763_1,
    };
    let values = parameters.iter().flat_map(|(weights, bias)| weights.iter().chain(bias));
    (values.map(|value| f64::from(value.abs())).sum::<f64>() / published - 1.0).abs() < 1e-5
}

/// torchvision names a layer `features.N`. LPIPS's own modules, as in a nerfstudio checkpoint, name it `sliceK.N`,
/// where K counts the taps from 1.
fn read_backbone(contents: &mut Contents) -> Result<Option<(Backbone, Vec<Parameters>)>> {
    let prefix = |name| contents.prefixes(name).into_iter().next();
    let found = prefix("features.0.weight").map(|it| (it, false)).or_else(|| Some((prefix("slice1.0.weight")?, true)));
    let Some((prefix, is_sliced)) = found else { return Ok(None) };
    let name = |slice: usize, index: usize, part: &str| match is_sliced {
        true => format!("{prefix}slice{slice}.{index}.{part}"),
        false => format!("{prefix}features.{index}.{part}"),
    };
    let backbone =
        if contents.shape(&name(1, 0, "weight")).ends_with(&[11, 11]) { Backbone::Alex } else { Backbone::Vgg };
    let (mut parameters, mut slice, mut n_inputs) = (Vec::new(), 1, 3);
    for Convolution { index, stencil, is_tap, .. } in backbone.convolutions() {
        let [weight, bias] = ["weight", "bias"].map(|part| name(slice, index, part));
        let n_outputs = contents.shape(&weight).first().map_or(1, |count| (*count).clamp(1, MAX_CHANNELS));
        let weights = take(contents, &weight, &[n_outputs, n_inputs, stencil.side, stencil.side]);
        let layer = weights.and_then(|weights| Ok((weights, take(contents, &bias, &[n_outputs])?)));
        parameters.push(layer.map_err(|error| error.at(format_args!("read as {}", backbone.title())))?);
        (slice, n_inputs) = (slice + usize::from(is_tap), n_outputs);
    }
    Ok(Some((backbone, parameters)))
}

fn read_linear(contents: &mut Contents) -> Result<Option<Linear>> {
    let Some(prefix) = contents.prefixes("lin0.model.1.weight").into_iter().next() else { return Ok(None) };
    let layer = |tap: usize| {
        let name = format!("{prefix}lin{tap}.model.1.weight");
        let n_channels = contents.shape(&name).get(1).map_or(1, |count| (*count).clamp(1, MAX_CHANNELS));
        take(contents, &name, &[1, n_channels, 1, 1])
    };
    (0..N_TAPS).map(layer).collect::<Result<_>>().map(Some)
}

fn take(contents: &mut Contents, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
    let tensor = contents.take(name)?;
    if tensor.shape != shape || !tensor.element.is_float() {
        let cause =
            format!("tensor `{name}` is {:?} {:?}, where floats of {shape:?} belong", tensor.element, tensor.shape);
        return Err(Error::input(cause, REMEDY));
    }
    // A tensor that lies in C order is copied at once. Any other is decoded value by value.
    let decoded = |_| tensor.decode().map(|values| Vec::from_iter(values.into_iter().map(|value| value as f32)));
    let values = tensor.flat(0..tensor.n_values()).map(|table| table.to_f32()).or_else(decoded);
    let values = values.map_err(|error| error.at(format_args!("tensor `{name}`")))?;
    check_finite(name, shape, &values).map(|()| values)
}
