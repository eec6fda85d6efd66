//! What is written, and where.

use std::path::PathBuf;

use clap::{ArgAction, Args};

use super::values::{self, Outputs};
use crate::camera::Bounds;
use crate::cli::invocation::Invocation;
use crate::error::{Error, Result};
use crate::io::images::RawFormat;
use crate::report::{Destination, Output, PointFilter, Reporting};

#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub(in crate::cli) struct OutputArgs {
    /// The folder for the results [default: out; compare writes nothing unless asked]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// What to write for each view: rgb, depth, distance, opacity, normals, depth_mod, depth_normals, ssim_map, all
    /// (those eight), median_depth, density_normals, lpips_map, rgba, depth16, points, truth [default: rgb; train adds depth and normals; demo writes all]
    #[arg(long, value_name = "LIST", value_parser = values::outputs)]
    pub outputs: Option<Outputs>,
    /// Also write each output's float32 values
    #[arg(long, value_name = "FORMAT", value_delimiter = ',', action = ArgAction::Set)]
    raw: Vec<RawFormat>,
    /// depth16 stores the depth, in the dataset's units, multiplied by this
    #[arg(long, value_name = "X", default_value_t = 1000.0, value_parser = values::positive)]
    depth_scale: f64,
    /// Keep only the points within this part of the dataset's world
    #[arg(long = "box", value_name = "X0,Y0,Z0,X1,Y1,Z1", value_parser = values::bounds, allow_hyphen_values = true)]
    bounds: Option<Bounds>,
    /// Thin the points to one in each cube with this side, in the dataset's units
    #[arg(long, value_name = "X", value_parser = values::positive)]
    point_spacing: Option<f64>,
    /// Leave out report.html and the pictures that only it needs
    #[arg(long)]
    no_html: bool,
    #[command(flatten)]
    pub names: NameArgs,
}

#[derive(Args, Clone)]
pub(in crate::cli) struct NameArgs {
    /// The method's name in reports, tables and figures [default: the nearest of the model's folders that is not named after the scene]
    #[arg(long, value_name = "TEXT", help_heading = "Output")]
    pub label: Option<String>,
    /// The scene's name in reports, tables and figures [default: the name of the data's folder]
    #[arg(long, value_name = "TEXT", help_heading = "Output")]
    pub scene_name: Option<String>,
}

impl NameArgs {
    /// The gates are added later, by `GateArgs::open`.
    pub fn reporting(&self, invocation: &Invocation) -> Reporting {
        let (command, caveats) = (Some(invocation.command.clone()), invocation.caveats.clone());
        let (label, scene) = (self.label.clone(), self.scene_name.clone());
        Reporting { label, scene, command, caveats, ..Reporting::default() }
    }
}

impl OutputArgs {
    /// The page of a command that has no photographs shows only the outputs that were asked for.
    pub fn destination(
        &self,
        command: &str,
        default: &[Output],
        can_make: impl Fn(Output) -> bool,
    ) -> Result<Destination> {
        let mut outputs = default.to_vec();
        if let Some(Outputs { all, listed }) = &self.outputs {
            if let Some(output) = listed.iter().find(|&&output| !can_make(output)) {
                let cause = format!("`{command}` cannot make {output}");
                return Err(Error::usage(cause, "use `eval`, or leave it out of --outputs"));
            }
            outputs = listed.clone();
            outputs.extend(Output::ALL.iter().copied().filter(|&output| *all && can_make(output)));
            outputs.sort();
            outputs.dedup();
        }
        let points = PointFilter { bounds: self.bounds, spacing: self.point_spacing.map(|side| side as f32) };
        if points != PointFilter::default() && !outputs.contains(&Output::Points) {
            return Err(Error::usage("--box and --point-spacing apply only to points", "add points to --outputs"));
        }
        let wanted = if can_make(Output::Truth) { &Output::SHOWN[..] } else { &outputs };
        let shown = wanted.iter().copied().filter(|&it| !self.no_html && can_make(it) && it.is_picture()).collect();
        let plain = Destination::new(self.out.as_deref().unwrap_or("out".as_ref()), outputs);
        Ok(Destination { raw: self.raw.clone(), shown, depth_scale: self.depth_scale as f32, points, ..plain })
    }
}

#[derive(Args, Clone)]
pub(in crate::cli) struct TensorboardArg {
    /// Write scores and pictures as TensorBoard events, in DIR/tensorboard
    #[arg(long, help_heading = "Output")]
    tensorboard: bool,
    /// Write the TensorBoard events in this folder
    #[arg(long, value_name = "FOLDER", help_heading = "Output")]
    pub tensorboard_dir: Option<PathBuf>,
}

impl TensorboardArg {
    pub fn folder(&self, destination: &Destination) -> Option<PathBuf> {
        self.tensorboard_dir.clone().or(self.tensorboard.then(|| destination.folder.join("tensorboard")))
    }
}
