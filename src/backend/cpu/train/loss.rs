//! A ray's loss, and its gradient with respect to each sample's raw density and colour. This is the counterpart of the
//! `composite` and `loss` shaders in `shaders/train/`.
//!
//! Let `value` be the derivative of the loss with respect to a sample's weight. The derivative with respect to its
//! optical depth is then the transmittance behind it times `value`, minus the weighted values of all later samples.

use glam::Vec3;

use crate::backend::training::{ACTIVATIONS, HUBER_DELTA, MAX_OPTICAL_DEPTH, RayLoss, StepParams, TrainRay};

#[derive(Clone, Copy, Default)]
pub(super) struct WeightedSample {
    pub distance: f32,
    pub optical_depth: f32,
    pub weight: f32,
}

/// Replaces the raw colours in `outputs` by their gradients.
#[inline(always)]
pub(super) fn differentiate(
    params: &StepParams,
    ray: &TrainRay,
    samples: &[WeightedSample],
    outputs: &mut [[f32; 16]],
    density_gradients: &mut [f32],
) -> RayLoss {
    let gain = 1.0 + 2.0 * ACTIVATIONS.rgb_padding;
    let contracted = |sample: &WeightedSample| sample.distance / (sample.distance + params.focus);
    let background = Vec3::from(ray.background);
    let (mut rgb, mut total_opacity, mut total_depth, mut distortion) = (Vec3::ZERO, 0.0, 0.0, 0.0);
    let mut is_finite = true;
    for (sample, output) in samples.iter().zip(&mut *outputs) {
        is_finite &= Vec3::from_slice(output).is_finite();
        let sigmoid = (1.0 + (-Vec3::from_slice(output)).exp()).recip();
        sigmoid.write_to_slice(output);
        rgb += sample.weight * (gain * sigmoid - ACTIVATIONS.rgb_padding - background);
        distortion += 2.0 * sample.weight * (contracted(sample) * total_opacity - total_depth);
        total_opacity += sample.weight;
        total_depth += sample.weight * contracted(sample);
    }

    let error = rgb + background - Vec3::from(ray.truth);
    let clipped = error.clamp(Vec3::splat(-HUBER_DELTA), Vec3::splat(HUBER_DELTA));
    let gradient = 2.0 * clipped;
    let mut remaining = gradient.dot(rgb) + 2.0 * params.distortion * distortion;
    let (mut opacity, mut depth) = (0.0, 0.0);
    for ((sample, output), density_gradient) in samples.iter().zip(outputs).zip(density_gradients) {
        let sigmoid = Vec3::from_slice(output);
        let spread = contracted(sample) * (2.0 * opacity - total_opacity) - (2.0 * depth - total_depth);
        let value =
            gradient.dot(gain * sigmoid - ACTIVATIONS.rgb_padding - background) + 2.0 * params.distortion * spread;
        opacity += sample.weight;
        depth += sample.weight * contracted(sample);
        remaining -= sample.weight * value;
        let damping = (sample.distance / params.focus).min(1.0).powi(2);
        // An opaque sample's gradient is rounding error, which its optical depth must not amplify.
        *density_gradient =
            damping * sample.optical_depth.min(MAX_OPTICAL_DEPTH) * ((1.0 - opacity) * value - remaining);
        *output = [0.0; 16];
        (damping * sample.weight * gain * gradient * sigmoid * (1.0 - sigmoid)).write_to_slice(output);
    }
    RayLoss {
        loss: clipped.dot(2.0 * error - clipped) + params.distortion * distortion,
        squared_error: error.length_squared(),
        n_samples: samples.len() as u32,
        overflowed: (!is_finite).into(),
    }
}
