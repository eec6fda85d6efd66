//! nerfstudio's torch code evaluates its harmonics at `(d + 1) / 2`. On the unit sphere each is still a polynomial of
//! degree 3 or less in `d`, so it is exactly a weighted sum of our harmonics of `d`.

use std::array::from_fn;
use std::f64::consts::{PI, TAU};

use crate::model::N_HARMONICS;

/// Gauss-Legendre's four nodes and weights in z. With eight azimuths, they integrate polynomials of degree 7 exactly.
const NODES: [(f64, f64); 4] = [
    (-0.861_136_311_594_052_6, 0.347_854_845_137_453_8),
    (-0.339_981_043_584_856_3, 0.652_145_154_862_546_1),
    (0.339_981_043_584_856_3, 0.652_145_154_862_546_1),
    (0.861_136_311_594_052_6, 0.347_854_845_137_453_8),
];
const N_AZIMUTHS: u32 = 8;

/// Row `j` holds the weight of our harmonic `j` in each of the torch code's. Ours are orthonormal, so it is an integral.
pub(super) fn torch_in_ours() -> [[f64; N_HARMONICS]; N_HARMONICS] {
    let mut matrix = [[0.0; N_HARMONICS]; N_HARMONICS];
    for (z, weight) in NODES {
        for turn in 0..N_AZIMUTHS {
            let (step, radius) = (TAU / f64::from(N_AZIMUTHS), (1.0 - z * z).sqrt());
            let (sin, cos) = (step * f64::from(turn)).sin_cos();
            let direction = [radius * cos, radius * sin, z];
            for (row, own) in matrix.iter_mut().zip(ours(direction)) {
                row.iter_mut().zip(torch(direction)).for_each(|(sum, theirs)| *sum += weight * step * own * theirs);
            }
        }
    }
    matrix
}

pub(super) fn torch(direction: [f64; 3]) -> [f64; N_HARMONICS] {
    polynomials(direction.map(|it| 0.5 * (it + 1.0)))
}

/// Ours are tiny-cuda-nn's, in which the odd-numbered ones are negated.
pub(super) fn ours(direction: [f64; 3]) -> [f64; N_HARMONICS] {
    let values = polynomials(direction);
    from_fn(|index| if index % 2 == 1 { -values[index] } else { values[index] })
}

fn polynomials([x, y, z]: [f64; 3]) -> [f64; N_HARMONICS] {
    let (xx, yy, zz) = (x * x, y * y, z * z);
    // Each pair is a polynomial, and 4 pi times the square of the factor that normalises it.
    let terms = [
        (1.0, 1.0),
        (y, 3.0),
        (z, 3.0),
        (x, 3.0),
        (x * y, 15.0),
        (y * z, 15.0),
        (3.0 * zz - 1.0, 1.25),
        (x * z, 15.0),
        (xx - yy, 3.75),
        (y * (3.0 * xx - yy), 4.375),
        (x * y * z, 105.0),
        (y * (5.0 * zz - 1.0), 2.625),
        (z * (5.0 * zz - 3.0), 1.75),
        (x * (5.0 * zz - 1.0), 2.625),
        (z * (xx - yy), 26.25),
        (x * (xx - 3.0 * yy), 4.375),
    ];
    terms.map(|(polynomial, square)| polynomial * (square / (4.0 * PI)).sqrt())
}
