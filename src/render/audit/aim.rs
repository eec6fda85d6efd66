//! Three ways to draw the audit's pixels. A pixel's *rate* is the number of times that it is drawn on average.

use crate::camera::Window;
use crate::error::Result;
use crate::io::images::Rows;
use crate::random::Random;

/// Draws one pixel from each equal stretch of a view's pixels, so that no part of it goes unseen.
pub(super) fn evenly(view: Window, n_rays: usize) -> Vec<[u32; 2]> {
    let mut random = Random::new(0);
    let draw = |ray: usize| {
        let [start, end] = [ray, ray + 1].map(|ray| ray * view.n_pixels() / n_rays);
        pixel_of(view, start + random.below(end - start))
    };
    (0..n_rays).map(draw).collect()
}

/// Gives each window an equal share of the rays.
pub(super) fn at_windows(windows: &[Window], n_rays: usize) -> Vec<[u32; 2]> {
    let mut random = Random::new(1);
    let draw = |ray: usize| {
        let window = *windows.get((ray * windows.len() + random.below(windows.len())) / n_rays)?;
        Some(pixel_of(window, random.below(window.n_pixels())))
    };
    (0..n_rays).filter_map(draw).collect()
}

/// A pixel's rate under [`at_windows`].
pub(super) fn rate_at_windows(windows: &[Window], n_rays: usize, [x, y]: [u32; 2]) -> f64 {
    let covers = |it: &&Window| (it.x..it.x + it.width).contains(&x) && (it.y..it.y + it.height).contains(&y);
    windows.iter().filter(covers).map(|it| n_rays as f64 / (windows.len() * it.n_pixels()) as f64).sum()
}

/// Draws up to `n_rays` pixels of `window` where two RGB images of it differ, and gives each with its rate.
pub(super) fn at_differences(window: Window, images: [&dyn Rows; 2], n_rays: usize) -> Result<Vec<([u32; 2], f64)>> {
    let mut total = 0.0;
    for_each_weight(window, images, |_, weight| total += weight)?;
    let (mut sum, mut drawn) = (0.5, Vec::new());
    // A pixel is taken whenever the sum of the rates passes a whole number, which is systematic sampling.
    for_each_weight(window, images, |pixel, weight| {
        let rate = (n_rays as f64 * weight / total.max(f64::MIN_POSITIVE)).min(1.0);
        sum += rate;
        if sum >= 1.0 {
            sum -= 1.0;
            drawn.push((pixel, rate));
        }
    })?;
    Ok(drawn)
}

/// Weighs each pixel by the fourth power of the images' difference. With the square, a model's many small errors would
/// take most of the rays from the few large ones.
fn for_each_weight(window: Window, images: [&dyn Rows; 2], mut visit: impl FnMut([u32; 2], f64)) -> Result<()> {
    let [mut first, mut second] = [(); 2].map(|()| vec![0.0; 3 * window.width as usize]);
    for y in 0..window.height {
        images[0].read(0, y, &mut first)?;
        images[1].read(0, y, &mut second)?;
        for (x, (first, second)) in (window.x..).zip(first.chunks(3).zip(second.chunks(3))) {
            // The limit keeps a photograph's highlights from taking every ray.
            let squared: f32 = first.iter().zip(second).map(|(a, b)| (a - b).powi(2).min(1.0)).sum();
            visit([x, window.y + y], f64::from(squared).powi(2));
        }
    }
    Ok(())
}

fn pixel_of(window: Window, index: usize) -> [u32; 2] {
    [window.x + (index % window.width as usize) as u32, window.y + (index / window.width as usize) as u32]
}
