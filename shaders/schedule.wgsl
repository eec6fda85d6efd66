// Closes the queue and the list of live rays that the last stage filled, and sizes the dispatches that read them, so
// that the host never has to. One thread does this.

@group(0) @binding(0) var<storage, read_write> queue: Queue;
// Each holds the workgroups along x, y and z, and then the rows that a workgroup takes. The host writes all but x.
// The last is for the stages in which a thread owns a ray.
@group(0) @binding(1) var<storage, read_write> dispatches: array<vec4u>;

override N_SHAPES: u32;
override FLOPS_PER_SAMPLE: f32;

fn size_dispatches(n_rows: u32) {
    for (var i = 0u; i < N_SHAPES; i++) {
        dispatches[i].x = (n_rows + dispatches[i].w - 1u) / dispatches[i].w;
    }
}

@compute @workgroup_size(1)
fn size_colours() {
    size_dispatches(atomicLoad(&queue.n_colours));
}

// The samples that the screen listed have been evaluated again, so their list is free for the colours.
@compute @workgroup_size(1)
fn close_screening() {
    queue.progress.flops += f32(atomicExchange(&queue.n_colours, 0u)) * FLOPS_PER_SAMPLE;
}

@compute @workgroup_size(1)
fn close_round() {
    let n_rows = atomicExchange(&queue.n_pushed, 0u);
    queue.n_rows = n_rows;
    atomicStore(&queue.n_colours, n_rows * queue.is_given);
    queue.progress.n_live_rays = atomicExchange(&queue.n_rays_pushed, 0u);
    queue.progress.flops += f32(n_rows) * FLOPS_PER_SAMPLE;
    queue.round++;
    size_dispatches(n_rows);
    dispatches[N_SHAPES].x = atomicExchange(&queue.n_groups_pushed, 0u);
}
