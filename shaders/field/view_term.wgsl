// Computes a direction's contribution to the colour layers, into `view_terms`. `ViewTerm` in src/model/field/fold.rs
// explains it.

override VIEW_IS_HARMONICS: bool;
// The view term's numbers of inputs and outputs, and its place among the parameters, all count vectors of four. The
// host declares the constant VIEW_INPUTS.
override VIEW_OUTPUTS: u32;
override VIEW_WEIGHTS_AT: u32;
override VIEW_BIAS_AT: u32;

fn write_view_term(ray: u32, direction: vec3f) {
    var features: array<vec4f, VIEW_INPUTS>;
    var basis = harmonics(direction);
    for (var v = 0u; v < VIEW_INPUTS; v++) {
        features[v] = select(frequency_features(v, direction, vec3f(), 0u), basis[v % 4u], VIEW_IS_HARMONICS);
    }
    for (var column = 0u; column < VIEW_OUTPUTS; column++) {
        var sum = parameter(VIEW_BIAS_AT + column);
        for (var v = 0u; v < VIEW_INPUTS; v++) {
            let first = VIEW_WEIGHTS_AT + 4u * v * VIEW_OUTPUTS + column;
            for (var i = 0u; i < 4u; i++) {
                sum += features[v][i] * parameter(first + i * VIEW_OUTPUTS);
            }
        }
        view_terms[ray * VIEW_OUTPUTS + column] = sum;
    }
}
