// Gives `march_cells.wgsl` the samples of a view's rays in cascades.

fn span_of(world_origin: vec3f, world_direction: vec3f) -> Span {
    let per_t = length(world_direction) / HALF_SIDE;
    let origin = (world_origin - vec3f(CENTRE_X, CENTRE_Y, CENTRE_Z)) / HALF_SIDE;
    let direction = normalize(world_direction);
    let to_centre = select(-origin, origin, direction < vec3f());
    let per_unit = 1.0 / max(abs(direction), vec3f(1e-9));
    let entries = (to_centre - REACH) * per_unit;
    let exits = (to_centre + REACH) * per_unit;
    let start = max(max(entries.x, entries.y), max(entries.z, view.near * per_t));
    let end = min(min(exits.x, exits.y), min(exits.z, view.far * per_t));
    return Span(origin, start + 0.5 * view.step, direction, select(0.0, end, start < 1e5));
}

// Gives the next sample in an occupied cell, or one with a negative `t` once the ray has ended.
fn next_sample(span: Span, world_direction: vec3f, cursor: ptr<function, u32>, n_earlier: u32) -> Sample {
    let point = march(span, view.step, cursor);
    let t = point.distance * HALF_SIDE / length(world_direction);
    return Sample(point.position, select(t, -1.0, point.delta == 0.0), vec3f(), point.delta);
}
