//! Axis-aligned boxes and cylinders, in a tree of bounding boxes.

use glam::Vec3;

/// Edges are shaded as if rounded to this radius, which is what makes plastic glint.
const BEVEL: f32 = 0.009;

pub struct Solid {
    low: Vec3,
    high: Vec3,
    form: Form,
}

enum Form {
    Block(Vec3),
    /// The fields are the cylinder's colour and the index of its axis.
    Cylinder(Vec3, usize),
    Pair(Box<[Solid; 2]>),
}

#[derive(Clone, Copy)]
pub struct Hit {
    pub t: f32,
    pub normal: Vec3,
    pub shading_normal: Vec3,
    pub colour: Vec3,
}

impl Solid {
    pub fn block(low: Vec3, high: Vec3, colour: Vec3) -> Self {
        Self { low, high, form: Form::Block(colour) }
    }

    /// Makes the cylinder that fits the box, whose cross-section must be square.
    pub fn cylinder(low: Vec3, high: Vec3, axis: usize, colour: Vec3) -> Self {
        Self { low, high, form: Form::Cylinder(colour, axis) }
    }

    /// Builds the tree over `solids`, which must not be empty.
    pub fn union(mut solids: Vec<Self>) -> Self {
        if solids.len() == 1 {
            return solids.remove(0);
        }
        let (low, high) =
            solids.iter().fold((Vec3::MAX, Vec3::MIN), |(low, high), it| (low.min(it.low), high.max(it.high)));
        let axis = (high - low).max_position();
        solids.sort_by(|a, b| (a.low + a.high)[axis].total_cmp(&(b.low + b.high)[axis]));
        let second = solids.split_off(solids.len() / 2);
        Self { low, high, form: Form::Pair(Box::new([Self::union(solids), Self::union(second)])) }
    }

    /// The first surface that the ray enters before `limit`.
    pub fn hit(&self, origin: Vec3, direction: Vec3, limit: f32) -> Option<Hit> {
        let (to_low, to_high) = ((self.low - origin) / direction, (self.high - origin) / direction);
        let (entries, exits) = (to_low.min(to_high), to_low.max(to_high));
        let t = entries.max_element();
        if t > exits.min_element().min(limit) || exits.min_element() < 0.0 {
            return None;
        }
        let (from_centre, half) = (origin - 0.5 * (self.low + self.high), 0.5 * (self.high - self.low));
        let face = |axis: usize| -direction[axis].signum() * Vec3::AXES[axis];
        let hit = match self.form {
            Form::Pair(ref pair) => {
                let first = pair[0].hit(origin, direction, limit);
                return pair[1].hit(origin, direction, first.map_or(limit, |hit| hit.t)).or(first);
            }
            Form::Block(colour) => {
                let (point, normal) = (from_centre + t * direction, face(entries.max_position()));
                let shading_normal =
                    ((point.abs() - half + BEVEL).max(Vec3::ZERO) * point.signum()).normalize_or(normal);
                Hit { t, normal, shading_normal, colour }
            }
            Form::Cylinder(colour, axis) => {
                let (across, radius) = (1.0 - Vec3::AXES[axis], half[(axis + 1) % 3]);
                let (start, way) = (from_centre * across, direction * across);
                let nearest = -start.dot(way) / way.length_squared();
                let inside = (radius * radius - (start + nearest * way).length_squared()) / way.length_squared();
                let half_chord = (inside > 0.0).then(|| inside.sqrt())?;
                let t = (nearest - half_chord).max(entries[axis]);
                if t > (nearest + half_chord).min(exits[axis]) {
                    return None;
                }
                let (out, along) = (start + t * way, (from_centre + t * direction)[axis]);
                let normal = if t > entries[axis] { out.normalize() } else { face(axis) };
                let rounded = out.normalize_or_zero() * (out.length() - radius + BEVEL).max(0.0)
                    + Vec3::AXES[axis] * along.signum() * (along.abs() - half[axis] + BEVEL).max(0.0);
                Hit { t, normal, shading_normal: rounded.normalize_or(normal), colour }
            }
        };
        (0.0 < hit.t && hit.t < limit).then_some(hit)
    }
}
