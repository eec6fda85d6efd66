// A ray's steps through the cascades that are bound as `occupancy`. src/model/steps.rs explains them.
// The crop box's rows and corners are the constants CROP_ROWS, CROP_MIN and CROP_MAX.

override N_CASCADES: u32;
override IS_SUMMED: bool;
override MIN_STEP: f32;
override MAX_STEP: f32;
override GROWTH: f32;
override LATTICE_RATE: f32;
override LATTICE_FIRST: f32;
override LATTICE_LAST: f32;
override MAX_SAMPLES: u32;
const CELLS = 128u;

fn step_at(t: f32) -> f32 {
    return clamp(t * GROWTH, MIN_STEP, MAX_STEP);
}

fn t_at(number: f32) -> f32 {
    let growing = LATTICE_FIRST * MIN_STEP * exp((min(number, LATTICE_LAST) - LATTICE_FIRST) * LATTICE_RATE);
    let beyond = (LATTICE_FIRST + number - LATTICE_LAST) * MAX_STEP;
    return select(select(beyond, growing, number <= LATTICE_LAST), number * MIN_STEP, number <= LATTICE_FIRST);
}

fn number_at(t: f32) -> f32 {
    let linear = t / MIN_STEP;
    let growing = LATTICE_FIRST * (1.0 + log(max(linear * LATTICE_RATE, 1.0)));
    let beyond = t / MAX_STEP - LATTICE_FIRST + LATTICE_LAST;
    return select(select(beyond, growing, t <= LATTICE_FIRST * MAX_STEP), linear, linear <= LATTICE_FIRST);
}

fn cascade_of(size: f32) -> u32 {
    return max(bitcast<u32>(size) >> 23u, 126u) - 126u;
}

fn cascade_of_step(t: f32) -> u32 {
    return select(0u, cascade_of(256.0 * step_at(t)), IS_SUMMED);
}

fn morton(cell: vec3u) -> u32 {
    var spread = (cell | (cell << vec3u(8u))) & vec3u(0x0000f00fu);
    spread = (spread | (spread << vec3u(4u))) & vec3u(0x000c30c3u);
    spread = (spread | (spread << vec3u(2u))) & vec3u(0x00249249u);
    return spread.x | (spread.y << 1u) | (spread.z << 2u);
}

fn span_of(origin: vec3f, direction: vec3f) -> Span {
    let turned = direction * CROP_ROWS;
    let along = select(max(turned, vec3f(1e-9)), min(turned, vec3f(-1e-9)), turned < vec3f());
    let low = (CROP_MIN - origin * CROP_ROWS) / along;
    let high = (CROP_MAX - origin * CROP_ROWS) / along;
    let entries = min(low, high);
    let exits = max(low, high);
    let entry = max(max(entries.x, entries.y), max(entries.z, view.near));
    let end = min(min(exits.x, exits.y), min(exits.z, view.far));
    let start = select(number_at(entry + 1e-6) + 0.5, entry + 0.5 * step_at(entry), IS_SUMMED);
    return Span(origin, start, direction, select(0.0, end, end < 4e6 * step_at(entry)));
}

// Gives the next sample in an occupied cell, or one with a negative `t` once the ray has ended.
fn next_sample(span: Span, world_direction: vec3f, cursor: ptr<function, u32>, n_earlier: u32) -> Sample {
    let per_unit = 1.0 / max(abs(span.direction), vec3f(1e-9));
    var found = Sample(vec3f(), -1.0, vec3f(), 0.0);
    while found.t < 0.0 && n_earlier < MAX_SAMPLES {
        let number = span.start + f32(*cursor);
        let t = select(t_at(number), max(bitcast<f32>(*cursor), span.start), IS_SUMMED);
        if !(t < span.end) {
            break;
        }
        let point = span.origin + t * span.direction;
        let offset = abs(point - 0.5);
        let by_point = cascade_of(2.0 * max(max(offset.x, offset.y), offset.z));
        let cascade = min(max(by_point, cascade_of_step(t)), N_CASCADES - 1u);
        let cell_side = f32(1u << cascade) / f32(CELLS);
        let at = (point - 0.5) * bitcast<f32>((134u - cascade) << 23u) + f32(CELLS / 2u);
        let cell = vec3u(clamp(vec3i(at), vec3i(), vec3i(i32(CELLS) - 1)));
        let bit = cascade * CELLS * CELLS * CELLS + morton(cell);
        let word = occupancy[bit / 32u];
        var exit = t;
        if ((word >> (bit % 32u)) & 1u) == 1u {
            let warped = warp(point);
            found = Sample(warped.xyz, t, vec3f(), warped.w * select(t_at(number + 1.0) - t, step_at(t), IS_SUMMED));
        } else {
            let is_block_empty = (word | occupancy[(bit / 32u) ^ 1u]) == 0u;
            let side = select(1u, 4u, is_block_empty && cascade_of_step(t + 7.0 * cell_side) <= cascade);
            let inside = at - vec3f(cell & vec3u(~(side - 1u)));
            let to_wall = select(inside, f32(side) - inside, span.direction > vec3f()) * per_unit;
            exit = min(t + min(min(to_wall.x, to_wall.y), to_wall.z) * cell_side, span.end);
        }
        if IS_SUMMED {
            var next = t + step_at(t);
            while next < exit {
                next += step_at(next);
            }
            *cursor = bitcast<u32>(next);
        } else {
            let at_exit = u32(max(ceil(number_at(exit) - span.start), 0.0));
            *cursor = max(select(at_exit, 0u, found.t >= 0.0), *cursor + 1u);
        }
    }
    return found;
}
