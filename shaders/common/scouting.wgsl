// How the last level merges samples. `Skipping` in src/backend/layout.rs explains the constants.

const STRIDE = {{ skipping.stride }}u;
const SCOUT_SPANS = f32({{ skipping.scout_spans }});
const CROWDED_SPANS = f32({{ skipping.crowded_spans }});

fn merges() -> bool {
    return {{ "view.skipping.merge_span > 0.0" if level.is_last else "false" }};
}

fn is_scouting(ray: DeviceRay) -> bool {
    return merges() && ray.found_weight == 0u && ray.n_retreats < {{ skipping.max_retreats }}u;
}
