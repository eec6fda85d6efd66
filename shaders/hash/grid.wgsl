// The hash encoding, from `fn entry(index)`, which the includer defines. Twin of src/cpu/hash.rs.

alias Entry = vec{{ hash.features }}f;

// `HashLevel` in src/model/hash_grid.rs describes the fields.
struct HashLevel {
    scale: f32,
    is_hashed: bool,
    multipliers: vec3u,
    first_entry: u32,
    n_entries: u32,
}

fn hash_level(index: u32) -> HashLevel {
    var level: HashLevel;
    switch index {
        {% for level in hash.levels %}
        case {{ "default" if loop.last else loop.index0 ~ "u" }} {
            level = HashLevel({{ level.scale }}, {{ "true" if level.is_hashed else "false" }}, vec3u({{ level.multipliers | join("u, ") }}u), {{ level.first_entry }}u, {{ level.n_entries }}u);
        }
        {% endfor %}
    }
    return level;
}

struct Corner {
    entry: u32,
    weight: f32,
}

// One of the eight entries around a position in the unit cube, and its trilinear weight.
fn corner_of(level: HashLevel, position: vec3f, corner: u32) -> Corner {
    let at = position * level.scale + 0.5;
    let cell = floor(at);
    let high = (vec3u(corner) >> vec3u(0u, 1u, 2u)) & vec3u(1u);
    let p = (vec3u(cell) + high) * level.multipliers;
    let index = select(p.x + p.y + p.z, (p.x ^ p.y ^ p.z) & (level.n_entries - 1u), level.is_hashed);
    let share = select(1.0 - (at - cell), at - cell, high == vec3u(1u));
    return Corner(level.first_entry + index, share.x * (share.y * share.z));
}

fn interpolate(index: u32, position: vec3f) -> Entry {
    let level = hash_level(index);
    var sum = Entry();
    for (var i = 0u; i < 8u; i++) {
        let corner = corner_of(level, position, i);
        sum += corner.weight * entry(corner.entry);
    }
    return sum;
}
