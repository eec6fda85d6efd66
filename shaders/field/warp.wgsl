// The map from the model's world to its encoding's domain, as in src/model/warp.rs.

override WARPS_BOX: bool;
override WARPS_CONTRACT: bool;
// The spherical contraction comes before the box, if there are both.
override WARPS_SPHERICAL: bool;
override BOX_X: f32;
override BOX_Y: f32;
override BOX_Z: f32;
override BOX_HALF_X: f32;
override BOX_HALF_Y: f32;
override BOX_HALF_Z: f32;

// The result may lie outside the domain.
fn to_domain(point: vec3f) -> vec3f {
    if WARPS_CONTRACT {
        let radius = max(max(abs(point.x), abs(point.y)), max(abs(point.z), 1.0));
        return 0.25 * ((2.0 - 1.0 / radius) * (point / radius) + 2.0);
    }
    let squared = max(dot(point, point), 1.0);
    let at = select(point, (2.0 * sqrt(squared) - 1.0) / squared * point, WARPS_SPHERICAL);
    return select(at, 0.5 * (at - vec3f(BOX_X, BOX_Y, BOX_Z)) / vec3f(BOX_HALF_X, BOX_HALF_Y, BOX_HALF_Z) + 0.5, WARPS_BOX);
}

// The fourth component is 1, or the whole result is 0 for a point that has no density.
fn warp(point: vec3f) -> vec4f {
    let warped = to_domain(point);
    let is_inside = !(WARPS_BOX || WARPS_CONTRACT) || all((warped > vec3f()) & (warped < vec3f(1.0)));
    return select(vec4f(), vec4f(warped, 1.0), is_inside);
}

// What the spherical contraction, if there is one, makes of a short vector at `point`.
fn contract_vector(point: vec3f, vector: vec3f) -> vec3f {
    let squared = max(dot(point, point), 1.0);
    let across = (2.0 * sqrt(squared) - 1.0) / squared;
    return select(vector, across * vector + (1.0 / squared - across) * (dot(point, vector) / squared) * point, WARPS_SPHERICAL);
}

// The chain rule: turns a gradient with respect to the warped point into one with respect to `point`.
fn pull_back(point: vec3f, gradient: vec3f) -> vec3f {
    if WARPS_CONTRACT {
        // The point is multiplied by `(2 - 1 / radius) / radius`, and only its longest axis changes the radius.
        let lengths = abs(point);
        let radius = max(max(lengths.x, lengths.y), max(lengths.z, 1.0));
        let axis = select(select(vec3f(0.0, 0.0, 1.0), vec3f(0.0, 1.0, 0.0), lengths.y == radius), vec3f(1.0, 0.0, 0.0), lengths.x == radius);
        let by_radius = 2.0 * (1.0 / radius - 1.0) / radius * dot(point / radius, gradient);
        return 0.25 * ((2.0 - 1.0 / radius) / radius * gradient + by_radius * sign(point) * axis);
    }
    // The Jacobian of the spherical contraction is symmetric.
    return contract_vector(point, select(gradient, 0.5 * gradient / vec3f(BOX_HALF_X, BOX_HALF_Y, BOX_HALF_Z), WARPS_BOX));
}

// The factor by which a small ball's radius changes under a cube's warp or a spherical one.
fn warp_scale(point: vec3f) -> f32 {
    let radius = select(1.0, max(length(point), 1.0), WARPS_SPHERICAL);
    return 0.5 / BOX_HALF_X * pow(2.0 * radius - 1.0, 2.0 / 3.0) / (radius * radius);
}
