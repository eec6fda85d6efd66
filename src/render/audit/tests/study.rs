//! Measures how often fast sampling loses loose matter while its audit passes. docs/sampling.md has the results.

use std::sync::Arc;

use glam::{Mat3, Quat, Vec3, Vec4};

use crate::backend::device::Device;
use crate::metrics::Decibels;
use crate::model::field::Field;
use crate::model::{Dense, Model, Network};
use crate::random::Random;
use crate::render::Audit;
use crate::render::{RenderOptions, RenderedView, Sampling, Target, ViewRenderer};
use crate::testing::{grid_of, half_space};

/// The side of a cell of the occupancy grid, for NeRF's usual near and far.
const CELL: f32 = 1.0 / 32.0;
const PEAK_DENSITY: f32 = 3000.0;
/// A sloped raw density rises over this many cells around matter.
const SLOPE_CELLS: f32 = 2.0;

/// An octahedron, which two layers of ReLUs give exactly. Stretched, it is a wire or a plate.
#[derive(Clone, Copy)]
pub(super) struct Solid {
    centre: Vec3,
    /// This takes the solid to the octahedron of radius 1.
    to_unit: Mat3,
    least_radius: f32,
}

impl Solid {
    pub fn new(centre: Vec3, radii: Vec3, rotation: Quat) -> Self {
        let to_unit = Mat3::from_diagonal(radii.recip()) * Mat3::from_quat(rotation);
        Self { centre, to_unit, least_radius: radii.min_element() }
    }

    /// Roughly how many cells a point lies inside the surface. It is negative outside.
    pub fn depth(&self, point: Vec3) -> f32 {
        (1.0 - (self.to_unit * (point - self.centre)).abs().element_sum()) * self.least_radius / CELL
    }
}

/// A NeRF of solids of one raw colour, whose raw density is 0 everywhere else.
pub(super) fn field_of(solids: &[Solid], raw_colour: f32) -> Arc<Field> {
    let n = solids.len();
    let faces =
        |solid: &Solid| [0, 1, 2].map(|axis| [1.0, -1.0].map(|sign| (sign * solid.to_unit.row(axis), solid.centre)));
    let faces: Vec<(Vec3, Vec3)> = solids.iter().flat_map(faces).flatten().collect();
    let normals = (0..3).flat_map(|axis| faces.iter().map(move |(normal, _)| normal[axis]));
    let offsets = faces.iter().map(|(normal, centre)| -normal.dot(*centre));
    let sums = (0..6 * n).flat_map(|face| (0..n).map(move |solid| -f32::from(face / 6 == solid)));
    let network = Network {
        trunk: vec![
            Dense::new([0, 3, 0], normals.collect(), offsets.collect()),
            Dense::new([6 * n, 0, 0], sums.collect(), vec![1.0; n]),
        ],
        density: Dense::new([n, 0, 0], vec![PEAK_DENSITY; n], vec![0.0]),
        colour: vec![Dense::new([n, 0, 0], vec![0.0; 3 * n], vec![raw_colour; 3])],
        ..half_space([0.0; 3], 0.0)
    };
    Arc::new(Field::new(&Model::nerf(vec![network; 2]), &Default::default()).unwrap())
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Specks,
    Wires,
    Plate,
}

/// A large solid in the middle, and loose matter around it that is `cells` thick at its thickest.
fn scene(shape: Shape, cells: f32, seed: u64) -> Vec<Solid> {
    let (mut random, radius) = (Random::keyed([shape as u64, cells.to_bits().into(), seed]), 0.5 * cells * CELL);
    let (count, radii) = match shape {
        Shape::Specks => (12, Vec3::splat(radius)),
        Shape::Wires => (3, Vec3::new(0.6, radius, radius)),
        Shape::Plate => (1, Vec3::new(0.5, 0.5, radius)),
    };
    let loose = (0..count).map(|_| {
        let centre = Vec3::from_slice(&random.signed(3)).normalize() * (0.8 + 0.4 * random.unit());
        Solid::new(centre, radii, Quat::from_vec4(Vec4::from_slice(&random.signed(4)).normalize()))
    });
    loose.chain([Solid::new(Vec3::ZERO, Vec3::splat(0.5), Quat::IDENTITY)]).collect()
}

/// What an audit of every pixel's colour and opacity would find.
fn true_audit(fast: &RenderedView, exact: &RenderedView) -> Audit {
    let agreement = |a: &[f32], b: &[f32]| {
        Decibels::of_error(a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>() / a.len() as f64)
    };
    let colour = agreement(&fast.rgb.values, &exact.rgb.values);
    Audit::new(0, [colour, agreement(&fast.opacity.values, &exact.opacity.values), Decibels(f64::INFINITY)])
}

/// For a grid from bounds, from a sloped raw density and from a flat one, says whether the fast view is wrong, whether
/// it is kept without a photograph, and whether it is kept with one. Its true agreement in colour comes last.
fn trial(solids: &[Solid], side: u32) -> [([bool; 3], f64); 3] {
    let field = field_of(solids, -2.0);
    let target = Target::overview(&field, side, 0.5);
    let mut renderer =
        ViewRenderer::new(&Device::Cpu, &field, None, &RenderOptions::new(Sampling::Fast), [side; 2]).unwrap();
    let exact = renderer.render_audited(&target, None).unwrap();
    [None, Some(-SLOPE_CELLS), Some(0.0)].map(|floor| {
        if let Some(floor) = floor {
            let grid = grid_of(&field, |point| 100.0 * solids.iter().map(|it| it.depth(point)).fold(floor, f32::max));
            renderer.tracer.set_grid(renderer.grid.insert(grid)).unwrap();
        }
        let fast = renderer.render_unaudited(&target).unwrap();
        let before = renderer.audit(&target).unwrap().unwrap();
        let after = renderer.audit_against(&target, before, [&fast.rgb, &exact.rgb]).unwrap();
        let truth = true_audit(&fast, &exact);
        let is_wrong = !truth.passes();
        ([is_wrong, is_wrong && before.passes(), is_wrong && after.passes()], truth.agreement_db.0)
    })
}

/// With `RAYBATCH_STUDY_SEEDS` set, this runs the whole study and prints its table.
#[test]
fn loose_matter_is_seldom_lost_unnoticed() {
    let n_seeds = std::env::var("RAYBATCH_STUDY_SEEDS").ok().map(|it| it.parse::<u64>().unwrap());
    let all = [
        (Shape::Specks, [0.5, 1.0, 2.0, 4.0]),
        (Shape::Wires, [0.25, 0.5, 1.0, 2.0]),
        (Shape::Plate, [0.0625, 0.125, 0.25, 1.0]),
    ];
    let all = all.iter().flat_map(|&(shape, sizes)| sizes.map(|cells| (shape, cells)));
    let few = vec![(Shape::Specks, 2.0), (Shape::Wires, 1.0), (Shape::Plate, 0.25)];
    for (shape, cells) in if n_seeds.is_some() { all.collect() } else { few } {
        let side = if n_seeds.is_some() { 128 } else { 64 };
        let trials: Vec<_> = (0..n_seeds.unwrap_or(1)).map(|seed| trial(&scene(shape, cells, seed), side)).collect();
        let counts = [0, 1, 2].map(|grid| [0, 1, 2].map(|step| trials.iter().filter(|it| it[grid].0[step]).count()));
        let kept = trials.iter().flatten().filter(|(outcome, _)| outcome[1]);
        let worst = kept.map(|&(_, db)| db).fold(f64::INFINITY, f64::min);
        let columns = counts.map(|[wrong, kept, with_photo]| format!("{wrong}, {kept}, {with_photo}"));
        println!("| {shape:?} | {cells} | {} | {worst:.0} dB |", columns.join(" | "));
        if n_seeds.is_none() {
            assert_eq!(counts.map(|[_, _, with_photo]| with_photo), [0; 3], "{shape:?}: {counts:?}");
            // Even with a true grid, a long step can pass over a plate that is thinner than itself.
            let is_found = cells < 1.0 || counts[0][0] + counts[1][0] == 0;
            assert!(is_found && counts[0][1] == 0, "{shape:?}: {counts:?}");
        }
    }
}
