// Closes the queue that the last stage filled, and sizes the dispatches that read it, so that the host never has to.
// One thread does this.
//
// Each round's samples follow those of the round before, so the second pass finds every activation of the first. If they
// do not all fit, the rounds overwrite each other, and the second pass marches and evaluates them again. Floats are
// summed within a run either way, so the gradients are the same.

@group(0) @binding(0) var<uniform> params: StepParams;
@group(0) @binding(1) var<storage, read_write> queue: TrainQueue;
// The workgroups along x, y and z of three dispatches: over the samples, over the weights, and over the rays.
@group(0) @binding(2) var<storage, read_write> dispatches: array<vec4u, 3>;
// Only its length is used.
@group(0) @binding(3) var<storage> points: array<TrainPoint>;

override WEIGHT_WORKGROUPS: u32;

fn select_samples(first_row: u32, end_row: u32, first_run: u32, end_run: u32) {
    queue.first_row = first_row;
    queue.n_rows = end_row - first_row;
    queue.first_run = first_run;
    queue.end_run = end_run;
    dispatches[0] = vec4u((queue.n_rows + 63u) / 64u, 1u, 1u, 0u);
    dispatches[1] = vec4u(WEIGHT_WORKGROUPS, params.n_rays / PACKET_RAYS, end_run - first_run, 0u);
}

@compute @workgroup_size(1)
fn close_round() {
    let end = atomicLoad(&queue.n_pushed);
    let has_samples = u32(end > queue.next_row);
    let n_runs = has_samples * runs_per_round();
    select_samples(queue.next_row, end, queue.next_run, queue.next_run + n_runs);
    queue.n_rounds += has_samples;
    queue.n_runs += n_runs;
    atomicStore(&queue.n_live_rays, 0u);
    queue.n_samples += queue.n_rows;
    // The next round needs room for one run of each ray that is live, and those have all just queued one.
    queue.is_overwritten |= u32(end + queue.n_rows > arrayLength(&points));
    queue.next_row = select(end, 0u, queue.is_overwritten == 1u);
    queue.next_run = select(queue.end_run, 0u, queue.is_overwritten == 1u);
    atomicStore(&queue.n_pushed, queue.next_row);
}

// If the last round queued nothing, this lets the loss run, and selects all the samples that were kept.
@compute @workgroup_size(1)
fn close_pass() {
    let has_ended = u32(queue.n_rows == 0u);
    queue.has_ended = has_ended;
    select_samples(0u, has_ended * queue.next_row, 0u, has_ended * queue.next_run);
    dispatches[2] = vec4u(has_ended * params.n_rays / 64u, 1u, 1u, 0u);
}
