// Turns pixels into camera-space directions, as src/camera/lens.rs does.

const NEWTON_STEPS = 10u;

fn undistort(distorted: vec2f, k: vec4f, p: vec2f) -> vec2f {
    var q = distorted;
    for (var step = 0u; step < NEWTON_STEPS; step++) {
        let s = dot(q, q);
        let radial = 1.0 + s * (k.x + s * (k.y + s * (k.z + s * k.w)));
        let slope = 2.0 * (k.x + s * (2.0 * k.y + s * (3.0 * k.z + s * 4.0 * k.w)));
        let tangential = 2.0 * p * q.x * q.y + p.yx * (s + 2.0 * q * q);
        let error = q * radial + tangential - distorted;
        let diagonal = radial + slope * q * q + 2.0 * p * q.yx + 6.0 * p.yx * q;
        let across = slope * q.x * q.y + 2.0 * dot(p, q);
        q -= (diagonal.yx * error - across * error.yx) / (diagonal.x * diagonal.y - across * across);
    }
    return q;
}

// The direction has z = -1.
fn camera_direction(camera: CameraParams, pixel: vec2i) -> vec3f {
    var point = (vec2f(pixel) - camera.centre) / camera.focal;
    if camera.lens != 0u {
        point = undistort(point, camera.radial, camera.tangential);
    }
    if camera.lens == 2u {
        let angle = length(point);
        point = select(point, point * tan(angle) / angle, angle > 1e-8);
    }
    return vec3f(point.x, -point.y, -1.0);
}
