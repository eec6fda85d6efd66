// Multiplies and adds without touching memory, so that the host can time the device. Every thread does the same work.

@group(0) @binding(0) var<storage, read_write> result: vec4f;

override N_TURNS: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    // The values come from the buffer and go back to it, or the compiler would leave the work out.
    let factor = result;
    var a = factor + f32(id.x);
    var b = 2.0 * a;
    var c = 3.0 * a;
    var d = 4.0 * a;
    for (var turn = 0u; turn < N_TURNS; turn++) {
        a = fma(fma(a, factor, b), factor, c);
        b = fma(fma(b, factor, c), factor, d);
        c = fma(fma(c, factor, d), factor, a);
        d = fma(fma(d, factor, a), factor, b);
    }
    if all(a + b + c + d == vec4f(-1.0)) {
        result = a;
    }
}
