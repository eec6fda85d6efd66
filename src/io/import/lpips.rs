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

/// What one file holds.
struct Held {
    path: PathBuf,
    backbone: Option<(Backbone, Vec<Parameters>)>,
    linear: Option<Vec<Vec<f32>>>,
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
            let error = Error::usage(
                "`lpips_weights` is given, and no network is chosen",
                "add `lpips=vgg`, or add `lpips=alex`",
            );
            return Err(error.about([Setting::Lpips, Setting::LpipsWeights]));
        }
        let mut given: Vec<Held> =
            self.files.iter().filter(|_| !backbones.is_empty()).map(|path| Held::read(path)).collect::<Result<_>>()?;
        if let Some(empty) = given.iter().find(|held| held.backbone.is_none() && held.linear.is_none()) {
            let cause = "it holds neither a backbone's `features.0.weight` nor LPIPS's `lin0.model.1.weight`";
            return Err(Error::input(cause, REMEDY).in_file(&empty.path));
        }
        let checkpoint = checkpoint.filter(|it| it.format.starts_with("nerfstudio")).and_then(|it| it.files.first());
        let is_optional = self.chosen.is_none() && self.files.is_empty();
        let (mut networks, mut channels) = (Vec::new(), Vec::new());
        for &backbone in &backbones {
            let found = match given.iter_mut().rfind(|held| held.holds(backbone)) {
                Some(held) => {
                    Some(Held { path: held.path.clone(), backbone: held.backbone.take(), linear: held.linear.take() })
                }
                None => {
                    refuse_other_backbone(&given, backbone, &backbones)?;
                    find(backbone, checkpoint)?
                }
            };
            let fits = frame.map_or(Ok(()), |frame| backbone.check_size(frame));
            match fits.and_then(|()| found.ok_or_else(|| not_found(backbone))) {
                Ok(found) => {
                    channels.extend(found.backbone.as_ref().map(|(_, parameters)| tap_channels(backbone, parameters)));
                    networks.push(Arc::new(LpipsNetwork { is_optional, ..found.complete(backbone, &given)? }));
                }
                Err(error) if is_optional => {
                    caveat::raise(&error.at(LpipsNetwork::LEFT_OUT));
                }
                Err(error) => return Err(error),
            }
        }
        given.iter().try_for_each(|held| refuse_unused_linear(held, &channels)).map(|()| networks)
    }
}

/// A file that was meant for this network must not be passed over for one in a cache.
fn refuse_other_backbone(given: &[Held], backbone: Backbone, wanted: &[Backbone]) -> Result<()> {
    let other = given.iter().find_map(|held| Some((held.backbone.as_ref()?.0, &held.path)));
    let Some((other, path)) = other.filter(|(other, _)| !wanted.contains(other)) else { return Ok(()) };
    let cause = format!("it holds {}, and LPIPS is to use {}", other.title(), backbone.title());
    let remedy = format!("use `lpips={other}`, or give the weights of {}", backbone.title());
    Err(Error::usage(cause, remedy).about([Setting::Lpips]).in_file(path))
}

/// `channels` are those of each network's taps. The other network's published linear layers are no mistake.
fn refuse_unused_linear(held: &Held, channels: &[Vec<usize>]) -> Result<()> {
    let Some(linear) = held.linear_alone().filter(|linear| !channels.contains(&lengths(linear))) else { return Ok(()) };
    if Backbone::VARIANTS.iter().any(|backbone| backbone.published_linear() == *linear) {
        return Ok(());
    }
    let wanted = Vec::from_iter(channels.iter().map(|channels| format!("{channels:?}"))).join(" or ");
    let cause = format!("its linear layers have {:?} channels, and the backbone's taps have {wanted}", lengths(linear));
    Err(Error::input(cause, "give the linear layers that belong to the backbone").in_file(&held.path))
}

fn lengths(linear: &[Vec<f32>]) -> Vec<usize> {
    linear.iter().map(Vec::len).collect()
}

fn tap_channels(backbone: Backbone, parameters: &[Parameters]) -> Vec<usize> {
    let taps = backbone.convolutions().into_iter().zip(parameters).filter(|(convolution, _)| convolution.is_tap);
    taps.map(|(_, (_, bias))| bias.len()).collect()
}

fn find(backbone: Backbone, checkpoint: Option<&PathBuf>) -> Result<Option<Held>> {
    let in_checkpoint = checkpoint.filter(|_| backbone == Backbone::Alex).map(|path| Held::read(path)).transpose()?;
    if let Some(held) = in_checkpoint.filter(|held| held.holds(backbone)) {
        return Ok(Some(held));
    }
    let Some(path) = [torchvision_file(backbone)].into_iter().chain(hub_files(backbone)).find(|path| path.is_file())
    else {
        return Ok(None);
    };
    let remedy = format!("download it again with `{}`", download_command(backbone));
    let held = Held::read(&path).map_err(|error| error.with_remedy(&remedy))?;
    if !held.holds(backbone) {
        return Err(Error::input(format!("it does not hold {}", backbone.title()), remedy).in_file(&path));
    }
    Ok(Some(held))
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

impl Held {
    fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut contents = containers::read(path)?;
            Ok(Self { path: path.into(), backbone: read_backbone(&mut contents)?, linear: read_linear(&mut contents)? })
        };
        // The containers' own remedies are about scenes.
        let reworded = |error: Error| if error.kind() == ErrorKind::Input { error.with_remedy(REMEDY) } else { error };
        read().map_err(|error| reworded(error).at("LPIPS's weights").in_file(path))
    }

    fn holds(&self, backbone: Backbone) -> bool {
        self.backbone.as_ref().is_some_and(|(held, _)| *held == backbone)
    }

    /// The linear layers of a file that holds no backbone.
    fn linear_alone(&self) -> Option<&Vec<Vec<f32>>> {
        self.linear.as_ref().filter(|_| self.backbone.is_none())
    }

    /// Adds the linear layers: those of the user's files that fit, else the file's own, else the published ones.
    fn complete(self, backbone: Backbone, given: &[Held]) -> Result<LpipsNetwork> {
        let parameters = self.backbone.map(|(_, parameters)| parameters).unwrap_or_default();
        let (channels, published) = (tap_channels(backbone, &parameters), backbone.published_linear());
        let of_files = given.iter().rev().filter_map(Held::linear_alone);
        let linear = of_files.chain(&self.linear).chain([&published]).find(|linear| lengths(linear) == channels);
        let Some(linear) = linear else {
            let cause = format!(
                "its taps have {channels:?} channels, and the published {} has {:?}",
                backbone.title(),
                lengths(&published)
            );
            let error =
                Error::input(cause, "give the published backbone, or add its own linear layers with `lpips_weights`");
            return Err(error.about([Setting::LpipsWeights]).in_file(&self.path));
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

fn read_linear(contents: &mut Contents) -> Result<Option<Vec<Vec<f32>>>> {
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
