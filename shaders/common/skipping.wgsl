// When a level ends, and how the last one merges samples. `Skipping` in src/backend/layout.rs explains the constants.

override IS_LAST_LEVEL: bool;
override LONG_STEP_WIDTHS: f32;
override DENSE_WIDTHS: f32;
override MAX_STEPS_BACK: u32;

fn is_opaque(ray: DeviceRay) -> bool {
    return ray.transmittance < select(view.skipping.min_placing_transmittance, view.skipping.min_transmittance, IS_LAST_LEVEL);
}

fn merges() -> bool {
    return IS_LAST_LEVEL && view.skipping.merge_width > 0.0;
}

fn takes_long_steps(ray: DeviceRay) -> bool {
    return merges() && ray.found_weight == 0u && ray.n_steps_back < MAX_STEPS_BACK;
}
