// What one layer of LPIPS's network does in a batch. Places count vectors of four floats in the features, which are
// [row][image][column][channel]. A pitch leads from a row of one image to the same row of the other.

struct LayerBand {
    weights: u32,
    bias: u32,
    linear: u32,
    width: u32,
    // The positions of the band, in both images.
    n_rows: u32,
    input: u32,
    input_pitch: u32,
    output: u32,
    output_pitch: u32,
    tap: u32,
    tap_width: u32,
    n_distances: u32,
    first_distance: u32,
    move_from: u32,
    move_to: u32,
    n_moved: u32,
}

// The first input in the stencil of the band's `row`-th position.
fn stencil_start(band: LayerBand, row: u32, stride: u32, n_vectors: u32) -> u32 {
    let line = row / band.width;
    return band.input + (line / 2u * 2u * stride + line % 2u) * band.input_pitch + row % band.width * stride * n_vectors;
}

fn output_start(band: LayerBand, row: u32, n_vectors: u32) -> u32 {
    return band.output + row / band.width * band.output_pitch + row % band.width * n_vectors;
}
