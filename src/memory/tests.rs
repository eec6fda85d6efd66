//! The planner is tested on random demands, limits and budgets.

use proptest::prelude::*;

use super::*;
use crate::camera::Window;

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    }
}

/// Draws numbers that are spread evenly over orders of magnitude.
fn magnitude(bits: std::ops::Range<u32>) -> impl Strategy<Value = u64> {
    bits.prop_flat_map(|bits| 1u64 << bits..2u64 << bits)
}

fn demand() -> impl Strategy<Value = Demand> {
    let purpose = prop_oneof![Just(Use::Scratch), Just(Use::Staging)];
    let allocation =
        (purpose, magnitude(0..20), magnitude(0..12), 1..40usize).prop_map(|(purpose, fixed, each, step)| {
            Allocation::per_item("buffer", purpose, each as usize).in_steps_of(step).plus(fixed as usize)
        });
    (prop::collection::vec(allocation, 1..6), 1..65u64, magnitude(0..22)).prop_map(
        |(allocations, items_per_workgroup, flops_per_item)| Demand {
            allocations,
            items_per_workgroup,
            flops_per_item,
        },
    )
}

fn request() -> impl Strategy<Value = Request> {
    let workgroups = prop_oneof![Just(65_535), Just(65_536), magnitude(7..31)];
    let limits = (magnitude(22..34), magnitude(22..36), workgroups, magnitude(25..50)).prop_map(|(a, b, c, d)| {
        Limits { max_binding_bytes: a, max_buffer_bytes: b, max_workgroups: c, max_flops_per_submission: d }
    });
    let caps = (prop::option::of(1..100_000u32), prop::option::of(1..2000u32));
    (magnitude(16..38), limits, demand(), demand(), [1..9000u32, 1..9000u32], caps).prop_map(
        |(budget_bytes, limits, rays, tiles, frame, (max_rays, max_tile))| Request {
            budget_bytes,
            limits,
            rays: Some(rays),
            tiles,
            training: None,
            lpips: None,
            frame,
            max_rays,
            max_tile,
        },
    )
}

/// The pixels of the largest tile of this side, with its halo of 5 pixels all around.
fn tile_pixels(request: &Request, side: u32) -> u64 {
    request.frame.iter().map(|&extent| u64::from(side.min(extent) + 10)).product()
}

fn respects(demand: &Demand, n: u64, limits: &Limits) -> bool {
    let fits = |a: &Allocation| {
        a.bytes(n) <= limits.max_buffer_bytes && (a.purpose == Use::Staging || a.bytes(n) <= limits.max_binding_bytes)
    };
    demand.allocations.iter().all(fits) && n <= limits.max_workgroups * demand.items_per_workgroup
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn lpips_shares_the_budget_with_rays_and_tiles(request in request(), demand in demand(), max_columns in 1..9000u32) {
        let lpips = Some(Workload { demand: demand.clone(), max_items: max_columns, requested: request.max_tile });
        let bytes = |n_columns: u32, n_rays: u32, side: u32| {
            let rays = request.rays.as_ref().unwrap();
            demand.bytes(n_columns.into()) + rays.bytes(n_rays.into()) + request.tiles.bytes(tile_pixels(&request, side))
        };
        match Plan::new(&Request { lpips, ..request.clone() }) {
            Ok(plan) => {
                let n_columns = plan.lpips.as_ref().unwrap().size;
                let total = bytes(n_columns, plan.n_rays_per_batch(), plan.tile.size);
                prop_assert_eq!((plan.total_bytes(), plan.least_bytes), (total, bytes(1, 1, 1)));
                prop_assert!(total <= request.budget_bytes && plan.n_rays_per_batch() > 0);
                prop_assert!((1..=max_columns).contains(&n_columns) && respects(&demand, n_columns.into(), &request.limits));
            }
            Err(_) => prop_assert!(request.budget_bytes < bytes(1, 1, 1)),
        }
    }

    #[test]
    fn a_trainer_shares_the_budget_with_its_validation(request in request(), demand in demand(), max_packets in 1..1025u32) {
        let training = Some(Workload { demand: demand.clone(), max_items: max_packets, requested: None });
        let bytes = |n_packets: u32, n_rays: u32, side: u32| {
            let rays = request.rays.as_ref().unwrap();
            demand.bytes(n_packets.into()) + rays.bytes(n_rays.into()) + request.tiles.bytes(tile_pixels(&request, side))
        };
        let least = bytes(1, 1, 1);
        match Plan::new(&Request { training, ..request.clone() }) {
            Ok(plan) => {
                let total = bytes(plan.n_packets(), plan.n_rays_per_batch(), plan.tile.size);
                prop_assert_eq!((plan.total_bytes(), plan.least_bytes), (total, least));
                prop_assert!(total <= request.budget_bytes && plan.n_rays_per_batch() > 0);
                prop_assert!((1..=max_packets).contains(&plan.n_packets()) && respects(&demand, plan.n_packets().into(), &request.limits));
            }
            Err(_) => prop_assert!(request.budget_bytes < least),
        }
    }

    #[test]
    fn a_plan_fits_respects_every_limit_and_is_the_largest(request in request()) {
        let rays = request.rays.as_ref().unwrap();
        let least = rays.bytes(1) + request.tiles.bytes(121);
        if request.budget_bytes < least {
            let message = Plan::new(&request).unwrap_err().to_string();
            let least_text = format!(" {least} bytes");
            prop_assert!(message.contains(&least_text));
            let just_enough = Request { budget_bytes: least, ..request };
            prop_assert!(Plan::new(&just_enough).is_ok());
            return Ok(());
        }
        let plan = Plan::new(&request).unwrap();
        prop_assert_eq!(plan.tile_pixels, tile_pixels(&request, plan.tile.size));
        let allowed = |n: u64| {
            rays.bytes(n) + request.tiles.bytes(plan.tile_pixels) <= request.budget_bytes
                && respects(rays, n, &request.limits)
                && n * rays.flops_per_item <= request.limits.max_flops_per_submission
                && n <= request.max_rays.map_or(MAX_ITEMS, u64::from)
                && n <= u64::from(request.frame[0] * request.frame[1])
        };
        let n_rays = u64::from(plan.n_rays_per_batch());
        prop_assert!(n_rays >= 1 && allowed(n_rays) && !allowed(n_rays + 1));
        prop_assert_eq!(plan.total_bytes(), rays.bytes(n_rays) + request.tiles.bytes(plan.tile_pixels));

        let tile_allowed = |side: u32| {
            let n = tile_pixels(&request, side);
            rays.bytes(n_rays) + request.tiles.bytes(n) <= request.budget_bytes
                && respects(&request.tiles, n, &request.limits)
                && (side == 1 || n * request.tiles.flops_per_item <= request.limits.max_flops_per_submission)
                && side <= request.max_tile.unwrap_or(512)
                && side <= request.frame[0].max(request.frame[1])
        };
        prop_assert!(plan.tile.size >= 1 && tile_allowed(plan.tile.size) && !tile_allowed(plan.tile.size + 1));
    }

    #[test]
    fn batches_and_tiles_cover_every_pixel_once(x in 0..99u32, y in 0..99u32, width in 1..70u32, height in 1..70u32, size in 1..300u32) {
        let window = Window { x, y, width, height };
        let pixels = |w: Window| (w.x..w.x + w.width).flat_map(move |x| (w.y..w.y + w.height).map(move |y| [x, y]));
        prop_assert!(batches(window, 0, size).all(|batch| batch.len() <= size as usize));
        prop_assert!(tiles(window, size).all(|tile| tile.width <= size && tile.height <= size));
        for mut covered in [batches(window, 0, size).flatten().collect::<Vec<_>>(), tiles(window, size).flat_map(pixels).collect()] {
            covered.sort_unstable();
            prop_assert_eq!(covered, pixels(window).collect::<Vec<_>>());
        }
    }
}

/// The tests above trust these sizes.
#[test]
fn a_buffer_grows_in_steps_and_is_rounded_up_to_256_bytes() {
    let buffer = Allocation::per_item("buffer", Use::Scratch, 100).in_steps_of(8).plus(30);
    assert_eq!([0, 1, 8, 9, 17].map(|n| buffer.bytes(n)), [256, 1024, 1024, 1792, 2560]);
    assert_eq!([999, 1000].map(|n| Allocation { min_items: 1000, ..buffer }.bytes(n)), [0, buffer.bytes(1000)]);
    assert_eq!(Allocation { max_steps: 2, ..buffer }.bytes(1000), 1792);
}

#[test]
fn the_last_workgroup_that_the_adapter_allows_is_used_and_no_more() {
    let allocations = vec![Allocation::per_item("rays", Use::Scratch, 4)];
    let demand = Demand { allocations, items_per_workgroup: 64, flops_per_item: 1 };
    for max_workgroups in [65_535, 65_536] {
        let limits = Limits {
            max_binding_bytes: 1 << 40,
            max_buffer_bytes: 1 << 40,
            max_workgroups,
            max_flops_per_submission: 1 << 60,
        };
        let (budget_bytes, rays, tiles, frame) = (1 << 40, Some(demand.clone()), demand.clone(), [4096; 2]);
        let (max_rays, max_tile) = (None, None);
        let request =
            Request { budget_bytes, limits, rays, tiles, training: None, lpips: None, frame, max_rays, max_tile };
        let batch = Plan::new(&request).unwrap().batch.unwrap();
        assert_eq!((u64::from(batch.size), batch.limited_by), (64 * max_workgroups, Limit::Dispatch));
    }
}
