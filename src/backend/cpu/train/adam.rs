//! Adam and the moving average of the parameters. This is the counterpart of `shaders/train/adam.wgsl`.

use pulp::{Simd, WithSimd};

use crate::backend::training::*;
use crate::model::HashLevel;

/// The floats in a cache line. Most lines have no gradient in most steps, and Adam then skips them.
const LINE: usize = 16;

/// Matching slices of the arrays. Their length is a multiple of [`LINE`].
pub(super) struct Adam<'a> {
    pub params: &'a StepParams,
    pub levels: &'a [HashLevel; N_LEVELS],
    /// The index of the first parameter. The slices hold only weights, or only features.
    pub start: usize,
    pub gradients: &'a mut [i32],
    pub parameters: &'a mut [f32],
    pub moments: [&'a mut [f32]; 2],
    pub average: &'a mut [f32],
}

impl WithSimd for Adam<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { params, levels, start, gradients, parameters, moments, average } = self;
        let (StepParams { per_ray, average_rate, .. }, [beta1, beta2]) = (*params, ADAM_BETAS);
        let learning_rate = if start < N_WEIGHTS { params.weight_rate } else { params.table_rate };
        let [first, second] = moments.map(|moment| moment.as_chunks_mut::<LINE>().0);
        let lines = gradients.as_chunks_mut::<LINE>().0.iter_mut().zip(parameters.as_chunks_mut::<LINE>().0);
        for (line, ((gradients, parameters), (first, second))) in lines.zip(first.iter_mut().zip(second)).enumerate() {
            if gradients.iter().fold(0, |any, gradient| any | gradient) == 0 {
                continue;
            }
            let entry = ((start + line * LINE).saturating_sub(N_WEIGHTS) / N_FEATURES) as u32;
            let level = levels[1..].iter().filter(|level| level.first_entry <= entry).count();
            let strength = (level as f32 / (N_LEVELS - 1) as f32).powi(3);
            let (penalty, kept) =
                (strength * params.feature_penalty * TABLE_SCALE, 1.0 - strength * FEATURE_DECAY * learning_rate);
            let (fixed, mut new) = (std::mem::take(gradients), [*parameters, *first, *second]);
            for lane in 0..LINE {
                let gradient = fixed[lane] as f32 * per_ray + penalty * new[0][lane];
                let m = beta1 * new[1][lane] + (1.0 - beta1) * gradient;
                let v = beta2 * new[2][lane] + (1.0 - beta2) * gradient * gradient;
                let moved = kept * new[0][lane] - learning_rate * m / (v.sqrt() + ADAM_EPSILON);
                for (array, value) in new.iter_mut().zip([moved, m, v]) {
                    array[lane] = if fixed[lane] == 0 { array[lane] } else { value };
                }
            }
            [*parameters, *first, *second] = new;
        }
        if average_rate > 0.0 {
            average.iter_mut().zip(parameters).for_each(|(mean, value)| *mean += average_rate * (*value - *mean));
        }
    }
}
