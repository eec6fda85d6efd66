//! Takes affine layers out of a checkpoint's tensors.

use super::{Contents, ForeignLayer, check_limit, past_limit, unsupported};
use crate::error::Result;
use crate::model::{MAX_DEPTH, MAX_WIDTH, Network};

impl Contents {
    /// Finds a coarse network by its `first_tensor`, and a fine one if there is one, and `read`s each under its prefix.
    pub(super) fn coarse_and_fine(
        &mut self,
        first_tensor: &str,
        read: fn(&mut Self, &str) -> Result<Network>,
    ) -> Result<Vec<Network>> {
        let (fine, coarse): (Vec<_>, Vec<_>) =
            self.prefixes(first_tensor).into_iter().partition(|it| it.contains("fine"));
        let ([coarse], [] | [_]) = (coarse.as_slice(), fine.as_slice()) else { return Err(self.unknown_layout()) };
        // The fine network is taken first, because it may lie within the coarse one's prefix.
        let fine = fine.first().map(|prefix| read(self, prefix)).transpose()?;
        Ok([read(self, coarse)?].into_iter().chain(fine).collect())
    }

    /// Takes a PyTorch `Linear`, whose weight is `[outputs, inputs]`.
    pub(super) fn linear(&mut self, name: &str) -> Result<ForeignLayer> {
        self.layer(&format!("{name}.weight"), &format!("{name}.bias"), 0)
    }

    /// Takes the `Linear`s that `name` gives for 0, 1, 2 and so on, as long as there are any.
    pub(super) fn linears(&mut self, name: impl Fn(usize) -> String) -> Result<Vec<ForeignLayer>> {
        self.layers(|index| [".weight", ".bias"].map(|end| name(index) + end), 0)
    }

    /// The same for Keras's or Flax's `Dense`, whose kernel is `[inputs, outputs]`. `names` gives a kernel and a bias.
    pub(super) fn denses(&mut self, names: impl Fn(usize) -> [String; 2]) -> Result<Vec<ForeignLayer>> {
        self.layers(names, 1)
    }

    fn layers(&mut self, names: impl Fn(usize) -> [String; 2], output_axis: usize) -> Result<Vec<ForeignLayer>> {
        let names: Vec<_> = (0..).map(names).take_while(|[matrix, _]| self.contains(matrix)).collect();
        // A whole network has a trunk, view layers and three heads.
        if names.len() > 2 * MAX_DEPTH + 3 {
            return Err(past_limit("layers in depth", MAX_DEPTH));
        }
        names.iter().map(|[matrix, bias]| self.layer(matrix, bias, output_axis)).collect()
    }

    fn layer(&mut self, name: &str, bias_name: &str, output_axis: usize) -> Result<ForeignLayer> {
        let ((shape, stored), (bias_shape, bias)) = (self.take_floats(name)?, self.take_floats(bias_name)?);
        if shape.len() != 2 || shape.contains(&0) || bias_shape != [shape[output_axis]] {
            return Err(unsupported(format!("`{name}` {shape:?} and `{bias_name}` {bias_shape:?} are not a layer")));
        }
        let (n_inputs, n_outputs) = (shape[1 - output_axis], shape[output_axis]);
        check_limit(n_outputs, MAX_WIDTH, "outputs in a layer")
            .map_err(|error| error.at(format_args!("tensor `{name}`")))?;
        let weights = match output_axis {
            0 => (0..stored.len()).map(|i| stored[i % n_outputs * n_inputs + i / n_outputs]).collect(),
            _ => stored,
        };
        Ok(ForeignLayer { name: name.to_owned(), weights, bias })
    }
}
