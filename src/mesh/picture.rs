//! Draws a mesh from a few of the cameras: in its colours above, and plain below, which shows its shape.

use std::io;
use std::path::Path;

use glam::{Affine3A, Mat3A, Vec2, Vec3, Vec3A, Vec3Swizzles, Vec4Swizzles};
use image::{Rgb, RgbImage, imageops};
use rayon::prelude::*;

use super::survey::spread_out;
use super::{Face, Job, MARK, Mesh, Vertex};
use crate::camera::Bounds;
use crate::error::Result;
use crate::io::atomic_file;
use crate::render::Target;

const N_VIEWS: usize = 3;
/// A view is drawn with this side, and then halved, which smooths its edges.
const SIDE: u32 = 1024;
const FACES_AT_ONCE: u64 = 1 << 18;
const BACKGROUND: Rgb<u8> = Rgb([255; 3]);
/// The plain colours of a face's outer side and of its inner side.
const CLAY: [Vec3; 2] = [Vec3::new(215.0, 215.0, 220.0), Vec3::new(200.0, 130.0, 110.0)];

struct Canvas {
    /// It gives x to the right and y down, in half-sides of the picture if they are divided by the depth, z.
    projection: Affine3A,
    eye: Vec3,
    light: Vec3,
    /// The reciprocal of the nearest depth so far.
    nearness: Vec<f32>,
    /// The picture in colours, and the plain one.
    pictures: [RgbImage; 2],
}

pub(crate) fn write_picture(path: &Path, mesh: &Mesh, views: &[Target], job: &Job<'_>) -> Result<()> {
    let bounds = mesh.bounds(job)?;
    // The cameras at the rim of a rig graze the scene, so only the inner half is chosen from.
    let (mut inner, middle) = (views.to_vec(), views.iter().map(Target::position).sum::<Vec3>() / views.len() as f32);
    inner.sort_by(|a, b| b.position().distance(middle).total_cmp(&a.position().distance(middle)));
    inner.drain(..(views.len() / 2).min(views.len().saturating_sub(N_VIEWS)));
    let mut canvases = Vec::from_iter(spread_out(&inner, N_VIEWS).iter().map(|view| Canvas::new(view, &bounds)));
    mesh.for_each_part((job, "drawing"), FACES_AT_ONCE, |faces, vertices, first| {
        let corners = |face: &Face| face.map(|index| &vertices[(index - first) as usize]);
        canvases.par_iter_mut().for_each(|canvas| faces.iter().for_each(|face| canvas.draw(corners(face))));
        Ok(())
    })?;
    let mut sheet = RgbImage::new(canvases.len() as u32 * SIDE / 2, SIDE);
    for (canvas, column) in canvases.iter().zip(0..) {
        for (picture, row) in canvas.pictures.iter().zip(0..) {
            let [x, y] = [column, row].map(|index: u32| (index * SIDE / 2).into());
            imageops::replace(&mut sheet, &imageops::thumbnail(picture, SIDE / 2, SIDE / 2), x, y);
        }
    }
    atomic_file::write(path, |file| {
        let mut encoder = png::Encoder::new(file, sheet.width(), sheet.height());
        encoder.set_color(png::ColorType::Rgb);
        encoder.add_text_chunk("Comment".into(), MARK.into())?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&sheet).and_then(|()| writer.finish()).map_err(io::Error::from)
    })
}

impl Canvas {
    /// A camera that stands clear of the mesh is turned to its middle and zoomed to fit. One within it keeps its own view.
    fn new(view: &Target, bounds: &Bounds) -> Self {
        let (eye, pose) = (view.position(), view.camera.world_from_camera.as_mat4());
        let is_clear = eye.distance(bounds.centre()) > 0.6 * bounds.size().length();
        let forward = if is_clear { bounds.centre() - eye } else { -pose.z_axis.xyz() }.normalize();
        let right = forward.cross(pose.y_axis.xyz()).normalize_or(forward.any_orthonormal_vector());
        let axes = Mat3A::from_cols(right.into(), forward.cross(right).into(), forward.into()).transpose();
        let extents = bounds.corners().map(|it| axes * (it - eye)).map(|it| (it.xy() / it.z).abs().max_element());
        let own_extent = 0.5 * f64::from(view.camera.width.max(view.camera.height)) / view.camera.focal.x;
        let extent = if is_clear { extents.into_iter().fold(0.0, f32::max) } else { own_extent as f32 };
        let matrix3 = Mat3A::from_diagonal(Vec2::splat(extent.recip()).extend(1.0)) * axes;
        Self {
            projection: Affine3A { matrix3, translation: matrix3 * -Vec3A::from(eye) },
            eye,
            light: (0.6 * right.cross(forward) - 0.4 * right - forward).normalize(),
            nearness: vec![0.0; (SIDE * SIDE) as usize],
            pictures: [(); 2].map(|()| RgbImage::from_pixel(SIDE, SIDE, BACKGROUND)),
        }
    }

    fn draw(&mut self, corners: [&Vertex; 3]) {
        let projected = corners.map(|vertex| self.projection.transform_point3(vertex.position.into()));
        let [a, b, c] = projected.map(|it| (it.xy() / it.z + 1.0) * (0.5 * SIDE as f32));
        let area = (b - a).perp_dot(c - a);
        if projected.iter().any(|corner| corner.z <= 0.0) || !area.is_normal() {
            return;
        }
        let [low, end] =
            [a.min(b).min(c), a.max(b).max(c)].map(|it| it.ceil().min(Vec2::splat(SIDE as f32)).as_uvec2());
        for (x, y) in (low.y..end.y).flat_map(|y| (low.x..end.x).map(move |x| (x, y))) {
            let at = Vec2::new(x as f32, y as f32);
            let shares = Vec3::from([(b, c), (c, a), (a, b)].map(|(from, to)| (to - from).perp_dot(at - from))) / area;
            let weights = shares / Vec3::from(projected.map(|corner| corner.z));
            let nearest = &mut self.nearness[(y * SIDE + x) as usize];
            if shares.min_element() < -1e-4 || weights.element_sum() <= *nearest {
                continue;
            }
            *nearest = weights.element_sum();
            let weights = weights / *nearest;
            let blend = |of: fn(&Vertex) -> Vec3| (0..3).map(|it| weights[it] * of(corners[it])).sum::<Vec3>();
            let colour = blend(|vertex| [0, 1, 2].map(|channel| f32::from(vertex.colour[channel])).into());
            let normal = blend(|vertex| vertex.normal.into()).normalize_or_zero();
            let facing = normal.dot((self.eye - Vec3::from(corners[0].position)).normalize_or_zero());
            let shade = 0.15 + 0.25 * facing.abs() + 0.6 * (facing.signum() * normal.dot(self.light)).max(0.0);
            for (picture, colour) in self.pictures.iter_mut().zip([colour, shade * CLAY[usize::from(area > 0.0)]]) {
                picture.put_pixel(x, y, Rgb(colour.round().as_u8vec3().into()));
            }
        }
    }
}
