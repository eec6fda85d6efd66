//! Orders a block's samples so that those of a group lie close together.
//!
//! A group multiplies every input that is nonzero in any of its samples, and close samples activate the same units. In
//! the order of the rays, a group of lego's mip-NeRF has about 96 such inputs of 256, and in this order about 87.

use glam::Vec3;

use super::mlp::GROUP;

/// Splits `items` along their longest axis, again and again, into whole groups. Only the last group may be incomplete.
pub(crate) fn sort<T>(items: &mut [T], position: impl Fn(&T) -> Vec3 + Copy) {
    if items.len() <= GROUP {
        return;
    }
    let widen = |(min, max): (Vec3, Vec3), at: Vec3| (min.min(at), max.max(at));
    let (min, max) = items.iter().map(position).fold((Vec3::INFINITY, Vec3::NEG_INFINITY), widen);
    let (axis, middle) = ((max - min).max_position(), items.len().div_ceil(GROUP) / 2 * GROUP);
    items.select_nth_unstable_by(middle, |a, b| position(a)[axis].total_cmp(&position(b)[axis]));
    let (near, far) = items.split_at_mut(middle);
    sort(near, position);
    sort(far, position);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn each_cluster_becomes_one_group() {
        // The clusters are the corners of a box, and their points come in turn.
        let mut random = Random::new(1);
        let corner = |cluster: usize| Vec3::from([1, 2, 4].map(|bit| (cluster & bit) as f32));
        let point = |index: usize| (index % 8, corner(index % 8) + 0.1 * Vec3::from_slice(&random.signed(3)));
        let mut points = Vec::from_iter((0..8 * GROUP).map(point));
        sort(&mut points, |&(_, at)| at);
        assert!(points.chunks(GROUP).all(|group| group.iter().all(|point| point.0 == group[0].0)), "{points:?}");
    }

    #[test]
    fn no_item_is_lost_at_any_length_even_if_it_is_not_finite() {
        for length in 0..5 * GROUP {
            let mut items = Vec::from_iter(0..length);
            sort(&mut items, |&item| Vec3::splat([f32::NAN, 1.0, f32::INFINITY, -(item as f32)][item % 4]));
            items.sort_unstable();
            assert_eq!(items, Vec::from_iter(0..length));
        }
    }
}
