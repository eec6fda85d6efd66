// A ray's march through the cascades that are bound as `occupancy`. src/model/cascades.rs explains it.

override N_CASCADES: u32;
override CELLS: u32;
override CENTRE_X: f32;
override CENTRE_Y: f32;
override CENTRE_Z: f32;
override HALF_SIDE: f32;
override STEP: f32;
const BLOCK_SIDE = 4u;
override BLOCKS = CELLS / BLOCK_SIDE;
override REACH = f32(1u << (N_CASCADES - 1u));

// A `delta` of zero says that the ray has left the cascades.
struct Point {
    position: vec3f,
    distance: f32,
    delta: f32,
}

fn to_unit_cube(point: vec3f) -> vec3f {
    return saturate(point * (0.5 / REACH) + 0.5);
}

fn march(span: Span, step: f32, cursor: ptr<function, u32>) -> Point {
    let steps_per_cell = 1.0 / (max(abs(span.direction), vec3f(1e-9)) * (f32(CELLS / 2u) * step));
    var found = Point();
    while found.delta == 0.0 && span.start + f32(*cursor) * step < span.end {
        let before = *cursor;
        let distance = span.start + f32(before) * step;
        let point = span.origin + distance * span.direction;
        let exponent = bitcast<u32>(max(max(abs(point.x), abs(point.y)), abs(point.z))) >> 23u;
        let cascade = min(max(exponent, 126u) - 126u, N_CASCADES - 1u);
        let size = 1u << cascade;
        let at = (point * bitcast<f32>((127u - cascade) << 23u) + 1.0) * f32(CELLS / 2u);
        let cell = vec3u(clamp(vec3i(at), vec3i(), vec3i(i32(CELLS) - 1)));
        let block = cascade * BLOCKS * BLOCKS * BLOCKS + linear_index(cell / BLOCK_SIDE, BLOCKS);
        let bits = vec2u(occupancy[2u * block], occupancy[2u * block + 1u]);
        let bit = linear_index(cell % BLOCK_SIDE, BLOCK_SIDE);
        let is_occupied = ((select(bits.x, bits.y, bit >= 32u) >> (bit % 32u)) & 1u) == 1u;

        let side = select(1u, BLOCK_SIDE, (bits.x | bits.y) == 0u);
        let inside = at - vec3f(cell & vec3u(~(side - 1u)));
        let to_wall = select(inside, f32(side) - inside, span.direction > vec3f()) * steps_per_cell;
        let n_skipped = u32(max(min(min(to_wall.x, to_wall.y), to_wall.z) * f32(size), 0.0));
        *cursor = ((before + select(n_skipped, 0u, is_occupied)) | (size - 1u)) + 1u;
        found = Point(to_unit_cube(point), distance, select(0.0, f32(*cursor - before) * step, is_occupied));
    }
    return found;
}
