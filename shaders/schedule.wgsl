// Closes the queue that the last stage filled, and sizes the dispatches that read it, so that the
// host never has to. One thread does this.

@group(0) @binding(0) var<storage, read_write> counts: Counts;
// Each holds the workgroups along x, y and z, and then the rows that a workgroup takes. The host writes all but x.
@group(0) @binding(1) var<storage, read_write> dispatches: array<vec4u>;

override N_DISPATCHES: u32;

@compute @workgroup_size(1)
fn main() {
    let n_rows = atomicExchange(&counts.n_pushed, 0u);
    counts.n_rows = n_rows;
    for (var i = 0u; i < N_DISPATCHES; i++) {
        dispatches[i].x = (n_rows + dispatches[i].w - 1u) / dispatches[i].w;
    }
}
