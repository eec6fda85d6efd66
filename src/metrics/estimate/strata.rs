//! Divides a photograph's pixels into strata of equal importance.
//!
//! A model's errors gather where its photograph has detail, so a pixel's importance grows with the gradient around it.
//! Every stratum gives the same number of draws, and so an important pixel is drawn more often. A poor guess of the
//! importance costs more draws, but cannot bias the estimate.

use crate::error::Result;
use crate::io::images::{Composited, Rows};
use crate::memory::try_zeros;

pub(super) const N_STRATA: usize = 32;
/// Every pixel gets this much of the mean importance on top of its own, so that faults in plain regions are found too.
const FLOOR: f64 = 0.3;
/// The plainest pixels are drawn at least this often, relative to the mean.
pub(super) const LEAST_DENSITY: f64 = FLOOR / (1.0 + FLOOR);
/// A pixel's class is its squared gradient in half octaves, which are the leading bits of that float.
const CLASS_SHIFT: u32 = 22;
const FIRST_CLASS: u32 = (1.0 / (1 << 20) as f32).to_bits() >> CLASS_SHIFT;
const N_CLASSES: usize = 64;
/// This is the class of the pixels outside the mask.
const OUTSIDE: u8 = N_CLASSES as u8;

pub(super) struct Strata {
    /// The indices of the scored pixels, in order of class and then of position.
    pub pixels: Vec<u32>,
    /// How many of those each stratum takes in turn. None is empty.
    pub sizes: Vec<u32>,
}

impl Strata {
    pub const BYTES_PER_PIXEL: usize = size_of::<u8>() + size_of::<u32>();

    pub fn of(photo: &Composited) -> Result<Self> {
        let mut classes = classes(&*photo.rgb)?;
        if let Some(mask) = &photo.mask {
            classes.iter_mut().zip(&mask.is_inside).filter(|it| !it.1).for_each(|(class, _)| *class = OUTSIDE);
        }
        let mut counts = [0u32; N_CLASSES + 1];
        classes.iter().for_each(|&class| counts[usize::from(class)] += 1);
        let mut next: [u32; N_CLASSES + 1] = std::array::from_fn(|class| counts[..class].iter().sum());
        let mut pixels: Vec<u32> = try_zeros(classes.len())?;
        for (&class, index) in classes.iter().zip(0..) {
            pixels[next[usize::from(class)] as usize] = index;
            next[usize::from(class)] += 1;
        }
        pixels.truncate(next[N_CLASSES - 1] as usize);
        Ok(Self { pixels, sizes: equal_shares(&counts[..N_CLASSES]) })
    }
}

/// The squared differences to the right and below lie between pixels, so the window that sums them has four taps.
fn classes(image: &dyn Rows) -> Result<Vec<u8>> {
    let [width, height] = image.size().map(|side| side as usize);
    let mut classes = try_zeros(width * height)?;
    let (mut row, mut below, mut squares) = (vec![0.0; 3 * width + 3], vec![0.0; 3 * width + 3], vec![0.0; 3 * width]);
    let (mut gradients, mut window) = (vec![0.0; width + 3], [(); 4].map(|()| vec![0.0; width]));
    let taps = |a: f32, b: f32, c: f32, d: f32| (a + d) + 2.0 * (b + c);
    image.read(0, 0, &mut below[..3 * width])?;
    for y in 0..=height {
        window.rotate_left(1);
        if y < height {
            std::mem::swap(&mut row, &mut below);
            row.copy_within(3 * width - 3..3 * width, 3 * width);
            image.read(0, (y + 1).min(height - 1) as u32, &mut below[..3 * width])?;
            for (((square, here), right), below) in squares.iter_mut().zip(&row).zip(&row[3..]).zip(&below) {
                *square = (right - here) * (right - here) + (below - here) * (below - here);
            }
            gradients[2..].iter_mut().zip(squares.as_chunks().0).for_each(|(sum, [r, g, b])| *sum = r + g + b);
            for (sum, it) in window[3].iter_mut().zip(gradients.windows(4)) {
                *sum = taps(it[0], it[1], it[2], it[3]);
            }
        } else {
            window[3].fill(0.0);
        }
        let Some(y) = y.checked_sub(1) else { continue };
        let [a, b, c, d] = &window;
        for ((((class, a), b), c), d) in classes[y * width..].iter_mut().zip(a).zip(b).zip(c).zip(d) {
            let half_octaves = (taps(*a, *b, *c, *d).to_bits() >> CLASS_SHIFT).saturating_sub(FIRST_CLASS);
            *class = half_octaves.min(N_CLASSES as u32 - 1) as u8;
        }
    }
    Ok(classes)
}

/// Cuts the pixels, of which each class has `counts`, into runs of equal importance. Returns the runs' lengths.
fn equal_shares(counts: &[u32]) -> Vec<u32> {
    let gradients = (FIRST_CLASS..).map(|class| f64::from(f32::from_bits(class << CLASS_SHIFT)).sqrt());
    let classes = Vec::from_iter(counts.iter().map(|&count| f64::from(count)).zip(gradients));
    let (n_pixels, sum) = (counts.iter().sum::<u32>(), classes.iter().map(|(count, it)| count * it).sum::<f64>());
    let floor = FLOOR * sum / f64::from(n_pixels.max(1));
    let end = |stratum: usize| {
        let (mut left, mut end) = ((1.0 + FLOOR) * sum * stratum as f64 / N_STRATA as f64, 0.0);
        for (count, gradient) in &classes {
            let n_taken = (left / (gradient + floor)).clamp(0.0, *count);
            (left, end) = (left - n_taken * (gradient + floor), end + n_taken);
        }
        if stratum == N_STRATA { n_pixels } else { end as u32 }
    };
    (0..N_STRATA).map(|stratum| end(stratum + 1) - end(stratum)).filter(|&size| size > 0).collect()
}
