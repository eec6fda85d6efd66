// Gives a fused kernel the encoding of its samples. `encoding` names the one that the kernel computes itself, and the
// host then appends that encoding's files. Otherwise an earlier dispatch has put the features in the samples' rows.

{% if encoding %}
@group(0) @binding(7) var<storage> samples: array<Sample>;
{% endif %}
{% if encoding == "grid" %}
@group(0) @binding(8) var<uniform> levels: array<HashLevel, 32>;
const TABLE_BINDING = 9;

override N_LEVELS: u32;
override PIECE_FEATURES: u32;

fn encode(slot: u32, vector: u32) -> vec4f {
    let first = vector * (4u / PIECE_FEATURES);
    var found = vec4f();
    for (var i = first; i < min(first + 4u / PIECE_FEATURES, N_LEVELS * N_PIECES); i++) {
        let piece = interpolate(levels[i / N_PIECES], samples[slot].mean, i % N_PIECES, 0u);
        found = select(found, repeated(piece), first + vec4u(0u, 1u, 2u, 3u) / PIECE_FEATURES == vec4u(i));
    }
    return found;
}
{% elif encoding == "frequency" %}

fn encode(slot: u32, vector: u32) -> vec4f {
    return frequency_features(vector, samples[slot].mean, samples[slot].variance, 0u);
}
{% endif %}

// Four features of a queued sample, from feature `4 * vector` on.
fn features(row: u32, vector: u32) -> vec4f {
    {% if encoding %}
    if queue.is_given == 0u {
        let found = encode(slot_of(row), vector);
        {% if keeps_features %}
        if row < n_rows {
            activations[row_start(row) + vector] = found;
        }
        {% endif %}
        return found;
    }
    {% endif %}
    return activations[row_start(row) + vector];
}
