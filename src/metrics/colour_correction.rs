//! multinerf's colour correction, which fits a quadratic function of a render's colours to its photograph.
//!
//! No image is held. Each round reads both a row at a time, and applies the earlier rounds to the render as it does.

use std::sync::Arc;

use rayon::prelude::*;

use crate::error::Result;
use crate::io::images::{Mask, Rows, computed};

const N_ROUNDS: usize = 5;
/// A fit leaves out values that lie within this of 0 or 1, because they may have been clipped.
const MARGIN: f64 = 0.5 / 255.0;
/// The monomials of red, green and blue up to degree 2.
const N_TERMS: usize = 10;
/// This many rows are summed in parallel. Their sums are added in order, so no result depends on the threads.
const ROWS_PER_BAND: u32 = 64;

/// Each channel has a coefficient for each term.
type Fit = [[f64; N_TERMS]; 3];
/// The normal equations of one channel, each with its right-hand side.
type Equations = [[f64; N_TERMS + 1]; N_TERMS];

/// Returns the corrected render. Only pixels inside the mask count in the fit.
pub(super) fn corrected<'a>([render, photo]: [&'a dyn Rows; 2], mask: Option<&Mask>) -> Result<Arc<dyn Rows + 'a>> {
    let (height, mut fits) = (render.size()[1], Vec::new());
    for _ in 0..N_ROUNDS {
        let mut totals = [Equations::default(); 3];
        for top in (0..height).step_by(ROWS_PER_BAND as usize) {
            let of_row = |y| Ok(equations(&fits, &render.row(y)?, &photo.row(y)?, mask.map(|mask| mask.row(y))));
            let band =
                (top..height.min(top + ROWS_PER_BAND)).into_par_iter().map(of_row).collect::<Result<Vec<_>>>()?;
            for row in band {
                let sums = totals.as_flattened_mut().as_flattened_mut().iter_mut();
                sums.zip(row.as_flattened().as_flattened()).for_each(|(sum, value)| *sum += value);
            }
        }
        fits.push(totals.map(solve));
    }
    Ok(computed(render.size(), 3, move |x, y, out| {
        render.read(x, y, out)?;
        out.as_chunks_mut().0.iter_mut().for_each(|rgb| *rgb = apply(&fits, *rgb).map(|value| value as f32));
        Ok(())
    }))
}

fn terms([r, g, b]: [f64; 3]) -> [f64; N_TERMS] {
    [r * r, r * g, r * b, g * g, g * b, b * b, r, g, b, 1.0]
}

fn apply(fits: &[Fit], rgb: [f32; 3]) -> [f64; 3] {
    fits.iter().fold(rgb.map(f64::from), |rgb, fit| {
        let terms = terms(rgb);
        fit.map(|coefficients| coefficients.iter().zip(terms).map(|(a, b)| a * b).sum::<f64>().clamp(0.0, 1.0))
    })
}

fn equations(fits: &[Fit], render: &[f32], photo: &[f32], is_inside: Option<&[bool]>) -> [Equations; 3] {
    let mut sums = [Equations::default(); 3];
    let pixels = render.as_chunks().0.iter().zip(photo.as_chunks::<3>().0).enumerate();
    for (_, (&rendered, wanted)) in pixels.filter(|(x, _)| is_inside.is_none_or(|is_inside| is_inside[*x])) {
        let current = apply(fits, rendered);
        let terms = terms(current);
        for (channel, equations) in sums.iter_mut().enumerate() {
            let values @ [.., wanted] = [rendered[channel].into(), current[channel], wanted[channel].into()];
            if values.iter().all(|value| (MARGIN..=1.0 - MARGIN).contains(value)) {
                for (equation, factor) in equations.iter_mut().zip(terms) {
                    equation.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
                    equation[N_TERMS] += factor * wanted;
                }
            }
        }
    }
    sums
}

/// Where the terms depend on each other, as in a grey image, a slight ridge picks the least coefficients that fit. It
/// also makes the matrix positive definite, so the elimination needs no pivoting.
fn solve(mut equations: Equations) -> [f64; N_TERMS] {
    let ridge = 1e-13 * equations[N_TERMS - 1][N_TERMS - 1].max(1.0);
    equations.iter_mut().enumerate().for_each(|(term, equation)| equation[term] += ridge);
    for term in 0..N_TERMS {
        let pivot = equations[term].map(|value| value / equations[term][term]);
        for equation in &mut equations {
            *equation = std::array::from_fn(|column| equation[column] - equation[term] * pivot[column]);
        }
        equations[term] = pivot;
    }
    equations.map(|equation| equation[N_TERMS])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::images::Raster;
    use crate::random::Random;
    use crate::testing::max_difference;

    fn image(values: Vec<f32>) -> Raster {
        Raster { values, ..Raster::zeros(9, 70, 3) }
    }

    #[test]
    fn a_quadratic_tint_is_undone_in_colour_and_in_grey() {
        let colours = Vec::from_iter(Random::new(0).signed(3 * 9 * 70).iter().map(|value| 0.5 + 0.4 * value));
        let greys = Vec::from_iter(colours.chunks(3).flat_map(|rgb| [rgb[0]; 3]));
        for render in [colours, greys] {
            // Some of the photograph's red is clipped, which must not bend the fit.
            let tinted = render.chunks(3).flat_map(|it| [(1.5 * it[0]).min(1.0), 0.1 + it[1] * it[2], 0.8 * it[2]]);
            let (photo, render) = (image(tinted.collect()), image(render));
            let fitted = corrected([&render, &photo], None).unwrap().to_raster().unwrap();
            assert!(max_difference(&fitted.values, &photo.values) < 1e-4);
        }
    }
}
