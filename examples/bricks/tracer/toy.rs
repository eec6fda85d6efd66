//! The locomotive, its track, a tree and a signal. Lengths here are in studs, and z is up.

use glam::Vec3;

use super::shapes::Solid;

const RED: Vec3 = Vec3::new(0.62, 0.02, 0.015);
const BLUE: Vec3 = Vec3::new(0.01, 0.13, 0.55);
const YELLOW: Vec3 = Vec3::new(0.9, 0.56, 0.02);
const GREEN: Vec3 = Vec3::new(0.07, 0.33, 0.05);
const FIR: Vec3 = Vec3::new(0.01, 0.15, 0.06);
const BROWN: Vec3 = Vec3::new(0.2, 0.07, 0.025);
const GREY: Vec3 = Vec3::new(0.36, 0.38, 0.4);
const BLACK: Vec3 = Vec3::new(0.025, 0.027, 0.032);
const WHITE: Vec3 = Vec3::new(0.85, 0.85, 0.82);

const PLATE: f32 = 0.4;
const BRICK: f32 = 3.0 * PLATE;
/// Each brick is shrunk by this much, to leave a gap between neighbours.
const SEAM: f32 = 0.02;
const WORLD_PER_STUD: f32 = 0.115;
const MIDDLE: Vec3 = Vec3::new(0.0, 0.0, 2.6);

struct Toy(Vec<Solid>);

impl Toy {
    fn tile(&mut self, low: [f32; 3], size: [f32; 3], colour: Vec3) {
        let (low, high) = (Vec3::from(low), Vec3::from(low) + Vec3::from(size));
        self.0.push(Solid::block(to_world(low + SEAM), to_world(high - SEAM), colour));
    }

    fn brick(&mut self, low @ [x, y, z]: [f32; 3], size @ [length, width, height]: [f32; 3], colour: Vec3) {
        self.tile(low, size, colour);
        for stud in 0..(length * width) as u32 {
            let (along, across) = (stud % length as u32, stud / length as u32);
            self.rod([x + along as f32 + 0.5, y + across as f32 + 0.5, z + height - SEAM], 2, 0.2, 0.3, colour);
        }
    }

    /// Adds a cylinder. `start` is the centre of one end.
    fn rod(&mut self, start: [f32; 3], axis: usize, length: f32, radius: f32, colour: Vec3) {
        let (start, along) = (Vec3::from(start), Vec3::AXES[axis]);
        let (end, across) = (start + length * along, radius * (1.0 - along));
        self.0.push(Solid::cylinder(
            to_world(start.min(end) - across),
            to_world(start.max(end) + across),
            axis,
            colour,
        ));
    }

    fn track(&mut self) {
        self.brick([-8.0, -5.0, -PLATE], [16.0, 10.0, PLATE], GREEN);
        (0..5).for_each(|sleeper| self.brick([3.0 * sleeper as f32 - 7.0, -4.0, 0.0], [2.0, 6.0, PLATE], BROWN));
        [-3.25, 0.75].into_iter().for_each(|y| self.tile([-8.0, y, PLATE], [16.0, 0.5, PLATE], GREY));
    }

    fn running_gear(&mut self) {
        self.tile([-5.5, -2.5, 1.4], [11.0, 3.0, 1.4], BLACK);
        for (y, out) in [(-2.75, -1.0), (0.75, 1.0)] {
            for (x, radius) in [(-4.0, 1.0), (-1.7, 1.0), (0.6, 1.0), (4.4, 0.7)] {
                self.rod([x, y, 0.8 + radius], 1, 0.5 * out, radius, RED);
                self.rod([x, y, 0.8 + radius], 1, 0.62 * out, 0.3 * radius, YELLOW);
            }
            self.tile([-4.5, y + 0.7 * out - 0.1, 1.15], [6.8, 0.2, 0.32], WHITE);
            self.rod([2.1, y + 0.4 * out, 1.6], 0, 1.4, 0.6, GREY);
            self.rod([7.0, y - 0.25 * out, 2.2], 0, 0.5, 0.2, GREY);
            self.rod([7.5, y - 0.25 * out, 2.2], 0, 0.15, 0.42, WHITE);
        }
        self.brick([-6.0, -4.0, 2.8], [12.0, 6.0, PLATE], BLACK);
        self.brick([6.0, -3.0, 1.6], [1.0, 4.0, BRICK], RED);
    }

    fn boiler(&mut self) {
        let axis = |x: f32| [x, -1.0, 4.7];
        self.rod(axis(-2.0), 0, 6.0, 1.6, BLUE);
        [-1.2, 1.2, 3.6].into_iter().for_each(|x| self.rod(axis(x), 0, 0.3, 1.68, YELLOW));
        for (length, radius, colour) in [(1.5, 1.64, BLACK), (1.7, 1.2, GREY), (2.0, 0.4, YELLOW)] {
            self.rod(axis(4.0), 0, length, radius, colour);
        }
        for (height, radius, colour) in [(0.0, 0.55, BLACK), (0.8, 0.6, RED), (1.6, 0.85, BLACK)] {
            self.rod([4.6, -1.0, 6.1 + height], 2, 0.8, radius, colour);
        }
        self.rod([0.2, -1.0, 6.0], 2, 1.0, 0.7, YELLOW);
        self.rod([0.2, -1.0, 7.0], 2, 0.2, 0.3, YELLOW);
        [-4.0, 1.0].into_iter().for_each(|y| self.brick([-2.0, y, 3.2], [3.0, 1.0, BRICK], BLUE));
    }

    fn cab(&mut self) {
        let course = |index: u32| 3.2 + BRICK * index as f32;
        for y in [-4.0, 1.0] {
            self.brick([-6.0, y, course(0)], [4.0, 1.0, BRICK], RED);
            [-6.0, -4.0].into_iter().for_each(|x| self.brick([x, y, course(1)], [2.0, 1.0, BRICK], RED));
            for x in [-6.0, -3.0] {
                self.brick([x, y, course(2)], [1.0, 1.0, BRICK], WHITE);
                self.brick([x, y, course(3)], [1.0, 1.0, 2.0 * PLATE], RED);
            }
        }
        (0..2).for_each(|index| self.brick([-3.0, -3.0, course(index)], [1.0, 4.0, BRICK], RED));
        self.brick([-7.0, -4.0, course(3) + 2.0 * PLATE], [6.0, 6.0, PLATE], YELLOW);
        self.brick([-6.0, -3.0, course(4)], [4.0, 4.0, PLATE], YELLOW);
    }

    fn lineside(&mut self) {
        self.rod([5.5, 3.5, 0.0], 2, 1.6, 0.45, BROWN);
        for (layer, side) in [3.0, 2.0, 3.0, 2.0, 2.0, 1.0].into_iter().enumerate() {
            self.brick([5.5 - 0.5 * side, 3.5 - 0.5 * side, 1.6 + 0.8 * layer as f32], [side, side, 0.8], FIR);
        }
        self.brick([-7.0, 3.0, 0.0], [1.0, 1.0, BRICK], GREY);
        (0..5).for_each(|band| self.rod([-6.5, 3.5, BRICK + band as f32], 2, 1.0, 0.16, [WHITE, RED][band % 2]));
        self.rod([-6.7, 3.5, 6.6], 0, 0.4, 0.6, RED);
        self.brick([-2.0, 3.0, 0.0], [2.0, 1.0, BRICK], YELLOW);
        self.brick([0.0, 3.0, 0.0], [1.0, 2.0, PLATE], WHITE);
    }
}

fn to_world(studs: Vec3) -> Vec3 {
    (studs - MIDDLE) * WORLD_PER_STUD
}

pub fn build() -> Solid {
    let mut toy = Toy(Vec::new());
    [Toy::track, Toy::running_gear, Toy::boiler, Toy::cab, Toy::lineside].iter().for_each(|part| part(&mut toy));
    Solid::union(toy.0)
}
