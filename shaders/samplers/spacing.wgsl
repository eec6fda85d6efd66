// The quantity in which samples are evenly spaced, as in src/model/spacing.rs, and the edges of a proposal, as in
// src/model/proposal.rs.

override IS_DISPARITY = false;
override IS_PIECEWISE = false;
override IS_LADDER = false;
override LADDER_POWER = -1.0;
override LADDER_PREMULTIPLIER = 1.0;
override IS_PROPOSAL = false;

// The `t` that lies `fraction` of the way from `start` to `end`.
fn between(start: f32, end: f32, fraction: f32) -> f32 {
    if IS_PIECEWISE {
        let ends = vec2f(start, end);
        let spaced = select(-1.0 / max(ends, vec2f(1.0)), ends - 2.0, ends < vec2f(1.0));
        let at = spaced.x * (1.0 - fraction) + spaced.y * fraction;
        return select(-1.0 / at, at + 2.0, at < -1.0);
    }
    let in_disparity = 1.0 / ((1.0 - fraction) / start + fraction / end);
    return select(start * (1.0 - fraction) + end * fraction, in_disparity, IS_DISPARITY);
}

// The `t` of one of a ray's edges. A proposal holds them as `s`, and any other hierarchy as `t`.
fn t_of_edge(edge: f32) -> f32 {
    if !IS_PROPOSAL {
        return edge;
    }
    var at = edge * view.spaced_bounds.y + (1.0 - edge) * view.spaced_bounds.x;
    if IS_DISPARITY {
        at = 1.0 / at;
    } else if IS_PIECEWISE {
        at = select(0.5 / max(1.0 - at, 1e-30), 2.0 * at, at < 0.5);
    } else if IS_LADDER {
        let knee = abs(LADDER_POWER - 1.0);
        at = knee * (pow(max(LADDER_POWER / knee * at + 1.0, 0x1p-24), 1.0 / LADDER_POWER) - 1.0) / LADDER_PREMULTIPLIER;
    }
    return clamp(at, view.near, view.far);
}

// The share of the weight that lies before centre `index` of `n`.
fn quantile(index: u32, n: u32) -> f32 {
    let first = 0.5 / f32(n);
    // A GPU's division may be off in the last place, where the last edge hangs on it.
    let share = select(f32(index) / f32(n - 1u), 1.0, index == n - 1u);
    return first * (1.0 - share) + (1.0 - first - 0x1p-23) * share;
}

// Edge `index` of `n` intervals. `centres` are the two on either side of it, or the nearest two for an outer edge.
fn edge_around(centres: vec2f, index: u32, n: u32) -> f32 {
    let inner = 0.5 * (centres.x + centres.y);
    return saturate(select(select(inner, 2.0 * centres.x - inner, index == 0u), 2.0 * centres.y - inner, index == n));
}
