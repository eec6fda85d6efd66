// Marches a ray through the cascades that are bound as `occupancy`. src/model/marcher.rs explains it.
// Only doubling steps use the argument `step`. It is not a constant, because it changes as a model trains.

override N_CASCADES: u32;
override CELLS: u32;
override IS_DOUBLING = false;
override IS_SUMMED = false;
// These are the fields of `Steps` and `Lattice`.
override MIN_STEP = 1.0;
override MAX_STEP = 1.0;
override GROWTH = 0.0;
override LATTICE_RATE = 1.0;
override LATTICE_FIRST = 1.0;
override LATTICE_LAST = 1.0;
const BLOCK_SIDE = 4u;
override BLOCKS = CELLS / BLOCK_SIDE;
override INNER_CENTRE = select(0.5, 0.0, IS_DOUBLING);
override INNER_HALF_SIDE = select(0.5, 1.0, IS_DOUBLING);
override REACH = f32(1u << (N_CASCADES - 1u));

fn to_unit_cube(point: vec3f) -> vec3f {
    return saturate(point * (0.5 / REACH) + 0.5);
}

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

fn least_cascade(distance: f32) -> u32 {
    return select(0u, cascade_of(256.0 * step_at(distance)), IS_SUMMED);
}

fn bit_of(cell: vec3u) -> u32 {
    if IS_DOUBLING {
        return 64u * linear_index(cell / BLOCK_SIDE, BLOCKS) + linear_index(cell % BLOCK_SIDE, BLOCK_SIDE);
    }
    var spread = (cell | (cell << vec3u(8u))) & vec3u(0x0000f00fu);
    spread = (spread | (spread << vec3u(4u))) & vec3u(0x000c30c3u);
    spread = (spread | (spread << vec3u(2u))) & vec3u(0x00249249u);
    return spread.x | (spread.y << 1u) | (spread.z << 2u);
}

fn distance_at(span: Span, step: f32, cursor: u32) -> f32 {
    let of_steps = select(t_at(span.start + f32(cursor)), max(bitcast<f32>(cursor), span.start), IS_SUMMED);
    return select(of_steps, span.start + f32(cursor) * step, IS_DOUBLING);
}

// The length of a step that `march` has given, which starts at `distance`.
fn length_of(span: Span, step: f32, range: SampleRange, distance: f32) -> f32 {
    let of_steps = select(t_at(span.start + f32(range.first) + 1.0) - distance, step_at(distance), IS_SUMMED);
    return select(of_steps, f32(range.end - range.first) * step, IS_DOUBLING);
}

// The cursor of the first step after the one at `cursor` that is past walls `to_walls` cells ahead along each axis.
fn skip(span: Span, step: f32, cursor: u32, distance: f32, cascade: u32, to_walls: vec3f) -> u32 {
    let size = 1u << cascade;
    let slope = max(abs(span.direction), vec3f(1e-9));
    let lengths = to_walls * (1.0 / select(slope, slope * (f32(CELLS / 2u) * step), IS_DOUBLING));
    let nearest = min(min(lengths.x, lengths.y), lengths.z);
    if IS_DOUBLING {
        return ((cursor + u32(max(nearest * f32(size), 0.0))) | (size - 1u)) + 1u;
    }
    let exit = min(distance + nearest * (f32(size) / f32(CELLS)), span.end);
    if IS_SUMMED {
        var next = distance + step_at(distance);
        while next < exit {
            next += step_at(next);
        }
        return bitcast<u32>(next);
    }
    return max(select(u32(max(ceil(number_at(exit) - span.start), 0.0)), 0u, nearest == 0.0), cursor + 1u);
}

// Moves `cursor` past the next step that starts in an occupied cell, and gives its values before and after that step.
// They are equal once the ray has left the cascades.
fn march(span: Span, step: f32, cursor: ptr<function, u32>) -> SampleRange {
    var found = SampleRange();
    while found.first == found.end {
        let before = *cursor;
        let distance = distance_at(span, step, before);
        if !(distance < span.end) {
            break;
        }
        let point = span.origin + distance * span.direction;
        let offset = point - INNER_CENTRE;
        let by_point = cascade_of(max(max(abs(offset.x), abs(offset.y)), abs(offset.z)) / INNER_HALF_SIDE);
        let cascade = min(max(by_point, least_cascade(distance)), N_CASCADES - 1u);
        let cells_per_unit = bitcast<f32>((127u - cascade) << 23u) * (f32(CELLS / 2u) / INNER_HALF_SIDE);
        let at = offset * cells_per_unit + f32(CELLS / 2u);
        let cell = vec3u(clamp(vec3i(at), vec3i(), vec3i(i32(CELLS) - 1)));
        let bit = cascade * CELLS * CELLS * CELLS + bit_of(cell);
        let word = occupancy[bit / 32u];
        let is_occupied = ((word >> (bit % 32u)) & 1u) == 1u;

        let stays = least_cascade(distance + 7.0 * (f32(1u << cascade) / f32(CELLS))) <= cascade;
        let side = select(1u, BLOCK_SIDE, (word | occupancy[(bit / 32u) ^ 1u]) == 0u && stays);
        let inside = at - vec3f(cell & vec3u(~(side - 1u)));
        let to_walls = select(inside, f32(side) - inside, span.direction > vec3f());
        *cursor = skip(span, step, before, distance, cascade, select(to_walls, vec3f(), is_occupied));
        found = SampleRange(before, select(before, *cursor, is_occupied));
    }
    return found;
}
