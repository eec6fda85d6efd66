// Finds places in LPIPS's features, which are [row][image][column][channel]. Places count vectors of four floats. A pitch
// leads from a row of one image to the same row of the other.

// The first input in the stencil of the band's `row`-th position.
fn stencil_start(band: LayerBand, row: u32, stride: u32, n_vectors: u32) -> u32 {
    let line = row / band.width;
    return band.input + (line / 2u * 2u * stride + line % 2u) * band.input_pitch + row % band.width * stride * n_vectors;
}

fn output_start(band: LayerBand, row: u32, n_vectors: u32) -> u32 {
    return band.output + row / band.width * band.output_pitch + row % band.width * n_vectors;
}
