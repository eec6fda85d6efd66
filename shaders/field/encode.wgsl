// What the encoders share. A thread owns a row, and encodes a sample into the start of it.

@group(0) @binding(0) var<storage> queue: QueueLengths;
@group(0) @binding(1) var<storage> samples: array<Sample>;
@group(0) @binding(2) var<storage> colour_samples: array<ColourSample>;

// With four rows to a sample, the last three get the derivatives of its features along x, y and z.
override ROWS_PER_SAMPLE: u32;
override N_ENCODED: u32;
// Whether only the samples that need a colour are encoded, in the order of that list.
override IS_LISTED = false;

fn n_samples() -> u32 {
    return select(queue.n_rows, queue.n_colours, IS_LISTED);
}

fn slot_of(index: u32) -> u32 {
    if IS_LISTED {
        return colour_samples[index].slot;
    }
    return index;
}
