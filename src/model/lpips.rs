//! The networks of LPIPS 0.1: a backbone whose features are compared at five taps, and a linear layer for each tap.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::field::{ALIGNMENT, Layer};
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::random::Random;

pub(crate) const N_TAPS: usize = 5;
/// RGB is padded with a zero, so that a pixel is one vector of four.
pub(crate) const IMAGE_CHANNELS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum Backbone {
    Alex,
    Vgg,
}

/// The networks that a user chose, which may be none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Backbones(pub BTreeSet<Backbone>);

impl FromStr for Backbones {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named =
            |name: &str| Backbone::VARIANTS.iter().copied().find(|it| it.to_string().eq_ignore_ascii_case(name));
        let names = text.split(',').map(str::trim).filter(|_| !text.eq_ignore_ascii_case("none"));
        names.map(named).collect::<Option<_>>().map(Self).ok_or("write alex, vgg, alex,vgg or none")
    }
}

/// The hash of each network of a run.
pub(crate) type LpipsHashes = BTreeMap<Backbone, String>;

/// The square of inputs that one output of a layer reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stencil {
    pub side: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Stencil {
    pub const THREE_BY_THREE: Self = Self { side: 3, stride: 1, padding: 1 };

    pub fn n_outputs(self, n_inputs: usize) -> usize {
        (n_inputs + 2 * self.padding).checked_sub(self.side).map_or(0, |spare| spare / self.stride + 1)
    }

    /// The first input that the output at `position` reads. It is negative within the padding.
    pub fn first_input(self, position: isize) -> isize {
        position * self.stride as isize - self.padding as isize
    }

    /// The end of the inputs that the outputs before `end` read.
    pub fn end_of_inputs(self, end: isize) -> isize {
        self.first_input(end - 1) + self.side as isize
    }
}

/// A convolution of a backbone, as torchvision defines it.
#[derive(Clone, Copy)]
pub(crate) struct Convolution {
    /// The N of its name, `features.N`.
    pub index: usize,
    pub stencil: Stencil,
    /// The number of channels in the published weights.
    pub n_outputs: usize,
    pub is_tap: bool,
    /// The max pool that follows it.
    pool: Option<Stencil>,
}

/// A convolution's weights as `[output, input, y, x]`, and its bias.
pub(crate) type Parameters = (Vec<f32>, Vec<f32>);

impl Backbone {
    pub fn title(self) -> &'static str {
        match self {
            Self::Alex => "AlexNet",
            Self::Vgg => "VGG",
        }
    }

    /// The least width and height at which the last tap has a position.
    pub fn least_side(self) -> u32 {
        match self {
            Self::Alex => 31,
            Self::Vgg => 16,
        }
    }

    pub fn check_size(self, [width, height]: [u32; 2]) -> Result<()> {
        let (title, least) = (self.title(), self.least_side());
        let cause =
            format!("{width} x {height} is too small for LPIPS with {title}, which needs {least} pixels on each side");
        if width.min(height) < least { Err(Error::input(cause, "score larger images")) } else { Ok(()) }
    }

    pub fn convolutions(self) -> Vec<Convolution> {
        let pool = |side| Some(Stencil { side, stride: 2, padding: 0 });
        let plain = |index, n_outputs, is_tap| Convolution {
            index,
            stencil: Stencil::THREE_BY_THREE,
            n_outputs,
            is_tap,
            pool: None,
        };
        let pooled =
            |side, stride, it| Convolution { stencil: Stencil { side, stride, padding: 2 }, pool: pool(3), ..it };
        match self {
            Self::Alex => vec![
                pooled(11, 4, plain(0, 64, true)),
                pooled(5, 1, plain(3, 192, true)),
                plain(6, 384, true),
                plain(8, 256, true),
                plain(10, 256, true),
            ],
            Self::Vgg => {
                let blocks: [(&[usize], usize); N_TAPS] =
                    [(&[0, 2], 64), (&[5, 7], 128), (&[10, 12, 14], 256), (&[17, 19, 21], 512), (&[24, 26, 28], 512)];
                let block = |(number, (indices, n_outputs)): (usize, (&'static [usize], usize))| {
                    indices.iter().map(move |&index| {
                        let is_tap = indices.last() == Some(&index);
                        let pool = pool(2).filter(|_| is_tap && number + 1 < N_TAPS);
                        Convolution { pool, ..plain(index, n_outputs, is_tap) }
                    })
                };
                blocks.into_iter().enumerate().flat_map(block).collect()
            }
        }
    }

    /// The published linear layers. `assets/lpips/LICENSE` has their source and terms.
    pub fn published_linear(self) -> Vec<Vec<f32>> {
        let bytes: &[u8] = match self {
            Self::Alex => include_bytes!("../../assets/lpips/alex.f32"),
            Self::Vgg => include_bytes!("../../assets/lpips/vgg.f32"),
        };
        let mut values = bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        let taps = self.convolutions().into_iter().filter(|it| it.is_tap);
        taps.map(|tap| values.by_ref().take(tap.n_outputs).collect()).collect()
    }
}

/// A convolution with its ReLU, or a max pool. Channels are padded with zeros to a multiple of [`ALIGNMENT`].
pub(crate) struct LpipsLayer {
    pub stencil: Stencil,
    pub n_inputs: usize,
    pub n_outputs: usize,
    /// A convolution is a dense layer over its stencil, whose inputs are ordered `[y, x, channel]`.
    pub dense: Option<Layer>,
    /// The linear layer's weights, if this layer is a tap.
    pub linear: Option<Vec<f32>>,
}

pub(crate) struct LpipsNetwork {
    pub backbone: Backbone,
    pub layers: Vec<LpipsLayer>,
    /// The BLAKE3 hash of the backbone and the linear layers, which does not depend on the files that held them.
    pub hash: String,
    /// Whether only the protocol has brought it in, so that it may be left out.
    pub is_optional: bool,
}

impl LpipsNetwork {
    pub const LEFT_OUT: &str = "the protocol's LPIPS is left out";

    /// The shapes must suit the backbone and each other. The numbers of channels may be any.
    pub fn new(backbone: Backbone, parameters: Vec<Parameters>, linear: Vec<Vec<f32>>) -> Self {
        let (mut hasher, mut layers, mut n_inputs) = (blake3::Hasher::new(), Vec::new(), IMAGE_CHANNELS);
        let all = parameters.iter().flat_map(|(weights, bias)| [weights, bias]).chain(&linear);
        all.for_each(|values| _ = hasher.update(bytemuck::cast_slice(values)));
        let mut linear = linear.into_iter();
        for (Convolution { stencil, is_tap, pool, .. }, (weights, bias)) in
            backbone.convolutions().into_iter().zip(parameters)
        {
            let dense = as_dense(&weights, &bias, stencil, n_inputs);
            let n_outputs = dense.n_outputs();
            let linear = is_tap.then(|| padded(&linear.next().unwrap_or_default()));
            layers.push(LpipsLayer { stencil, n_inputs, n_outputs, dense: Some(dense), linear });
            n_inputs = n_outputs;
            layers.extend(pool.map(|stencil| LpipsLayer { stencil, n_inputs, n_outputs, dense: None, linear: None }));
        }
        Self { backbone, layers, hash: hasher.finalize().to_hex().to_string(), is_optional: false }
    }

    /// Random weights, in the published shapes with their channels divided by `narrowing`.
    pub fn random(backbone: Backbone, narrowing: usize) -> Self {
        let (mut random, mut n_inputs) = (Random::new(0), 3);
        let (mut parameters, mut linear) = (Vec::new(), Vec::new());
        for Convolution { stencil, n_outputs, is_tap, .. } in backbone.convolutions() {
            let (n_outputs, fan_in) = (n_outputs / narrowing, n_inputs * stencil.side.pow(2));
            // He's initialisation keeps the features at one size from layer to layer.
            let gain = (6.0 / fan_in as f32).sqrt();
            let weights = random.signed(fan_in * n_outputs).into_iter().map(|weight| gain * weight).collect();
            parameters.push((weights, random.signed(n_outputs).into_iter().map(|bias| 0.1 * bias).collect()));
            linear.extend(is_tap.then(|| (0..n_outputs).map(|_| random.unit()).collect()));
            n_inputs = n_outputs;
        }
        Self::new(backbone, parameters, linear)
    }

    /// Refuses a network that the user has asked for if no view is large enough for it. An optional one gives a caveat.
    pub fn check_frame(networks: &[Arc<Self>], frame: [u32; 2]) -> Result<Vec<Caveat>> {
        let check = |network: &Arc<Self>| {
            let error = network.backbone.check_size(frame).err()?;
            Some(if network.is_optional { Ok(Caveat::of(&error.at(Self::LEFT_OUT))) } else { Err(error) })
        };
        networks.iter().filter_map(check).collect()
    }

    pub fn hashes(networks: &[Arc<Self>]) -> LpipsHashes {
        networks.iter().map(|network| (network.backbone, network.hash.clone())).collect()
    }

    /// The width and height of each layer's output.
    pub fn sizes(&self, image: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
        self.layers.iter().scan(image, |size, layer| {
            *size = size.map(|extent| layer.stencil.n_outputs(extent));
            Some(*size)
        })
    }

    pub fn n_parameters(&self) -> usize {
        self.layers.iter().flat_map(LpipsLayer::parameters).map(<[f32]>::len).sum()
    }
}

impl LpipsLayer {
    /// The weights, the bias and the linear layer. Any may be empty.
    pub fn parameters(&self) -> [&[f32]; 3] {
        let [weights, bias] = self.dense.as_ref().map_or([&[][..]; 2], |dense| [&dense.weights, &dense.bias]);
        [weights, bias, self.linear.as_deref().unwrap_or_default()]
    }

    /// The arithmetic for one position of both images, as a dense product.
    pub fn flops(&self) -> u64 {
        4 * self.parameters()[0].len() as u64
    }
}

impl fmt::Debug for LpipsNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.backbone, self.hash)
    }
}

fn padded(values: &[f32]) -> Vec<f32> {
    let mut padded = values.to_vec();
    padded.resize(values.len().next_multiple_of(ALIGNMENT), 0.0);
    padded
}

/// `n_inputs` counts the padded channels.
fn as_dense(weights: &[f32], bias: &[f32], stencil: Stencil, n_inputs: usize) -> Layer {
    let (area, fan_in, bias) = (stencil.side.pow(2), weights.len() / bias.len(), padded(bias));
    let n_hidden = (area * n_inputs).next_multiple_of(ALIGNMENT);
    let mut matrix = vec![0.0; n_hidden * bias.len()];
    // A cache line of outputs is moved at a time.
    for (filters, first) in weights.chunks(ALIGNMENT * fan_in).zip((0..).step_by(ALIGNMENT)) {
        for from in 0..fan_in {
            let row = &mut matrix[(from % area * n_inputs + from / area) * bias.len() + first..];
            row.iter_mut().zip(filters[from..].iter().step_by(fan_in)).for_each(|(to, &weight)| *to = weight);
        }
    }
    Layer { n_hidden, n_encoded: 0, weights: matrix, bias }
}
