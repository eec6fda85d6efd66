// The real spherical harmonics of a unit vector, by degree and then order.

fn harmonics(v: vec3f) -> array<vec4f, 4> {
    let s = v * v;
    return array(
        vec4f(0.2820948, -0.4886025 * v.y, 0.4886025 * v.z, -0.4886025 * v.x),
        vec4f(1.0925484 * v.x * v.y, -1.0925484 * v.y * v.z, 0.31539157 * (3.0 * s.z - 1.0), -1.0925484 * v.x * v.z),
        vec4f(
            0.5462742 * (s.x - s.y),
            0.5900436 * v.y * (s.y - 3.0 * s.x),
            2.8906114 * v.x * v.y * v.z,
            0.4570458 * v.y * (1.0 - 5.0 * s.z),
        ),
        vec4f(
            0.37317633 * v.z * (5.0 * s.z - 3.0),
            0.4570458 * v.x * (1.0 - 5.0 * s.z),
            1.4453057 * v.z * (s.x - s.y),
            0.5900436 * v.x * (3.0 * s.y - s.x),
        ),
    );
}
