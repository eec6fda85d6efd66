// Closes the queue that the last stage filled, and sizes the dispatches that read it, so that the
// host never has to. One thread.

{% include "common/layout.wgsl" %}

@group(0) @binding(0) var<storage, read_write> counts: Counts;
@group(0) @binding(1) var<storage, read_write> dispatches: array<vec4u>;

@compute @workgroup_size(1)
fn main() {
    let n_rows = atomicExchange(&counts.n_pushed, 0u);
    counts.n_rows = n_rows;
    {% for shape in dispatches %}
    dispatches[{{ loop.index0 }}] = vec4u((n_rows + {{ shape.rows - 1 }}u) / {{ shape.rows }}u, {{ shape.columns }}u, 1u, 0u);
    {% endfor %}
}
