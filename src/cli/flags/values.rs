//! Parsers for the values of flags.

use clap::ValueEnum;
use clap::builder::PossibleValue;
use glam::DVec3;
use strum::{EnumMessage, VariantArray};

use crate::backend::Kernel;
use crate::camera::{self, Bounds, Window};
use crate::io::{dataset::Split, images::RawFormat};
use crate::mesh::Method;
use crate::metrics::Scoring;
use crate::render::PrecisionChoice;
use crate::report::{FigureRow, FileLayout, Output, Scoped, TableFormat, Video};

/// Lets flags take these enums by their variants' names. A variant's doc comment becomes its help.
macro_rules! value_enums {
    ($($name:ty),*) => {$(
        impl ValueEnum for $name {
            fn value_variants<'a>() -> &'a [Self] {
                Self::VARIANTS
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                let value = PossibleValue::new(self.get_serializations()[0]);
                Some(self.get_documentation().into_iter().fold(value, PossibleValue::help))
            }
        }
    )*};
}
value_enums!(
    FigureRow,
    FileLayout,
    Kernel,
    Method,
    Output,
    PrecisionChoice,
    RawFormat,
    Scoring,
    Split,
    TableFormat,
    Video
);

fn numbers<T: std::str::FromStr, const N: usize>(text: &str, separators: &[char]) -> Option<[T; N]> {
    text.split(separators).map(|part| part.trim().parse().ok()).collect::<Option<Vec<T>>>()?.try_into().ok()
}

pub(in crate::cli) fn crop(text: &str) -> Result<Window, &'static str> {
    match numbers(text, &[',']) {
        Some([x, y, width, height]) if width > 0 && height > 0 => Ok(Window { x, y, width, height }),
        _ => Err("write it as X,Y,W,H, such as 224,77,16,13, with W and H above 0"),
    }
}

pub(in crate::cli) fn scoped_window(text: &str) -> Result<Scoped, &'static str> {
    let (scope, window) = text.rsplit_once(':').map_or((None, text), |(scope, window)| (Some(scope.into()), window));
    Ok(Scoped { scope, window: crop(window)? })
}

pub(in crate::cli) fn bounds(text: &str) -> Result<Bounds, &'static str> {
    let bounds = numbers::<f32, 6>(text, &[',']).map(Bounds::from);
    let is_valid = |bounds: &Bounds| bounds.size().to_array().iter().all(|side| (1e-15..1e15).contains(side));
    bounds.filter(is_valid).ok_or("write it as X0,Y0,Z0,X1,Y1,Z1, such as -1,-1,0,1,1,2, with the low corner first")
}

pub(in crate::cli) fn point(text: &str) -> Result<DVec3, &'static str> {
    let point = numbers::<f64, 3>(text, &[',']).filter(|point| point.iter().all(|value| value.abs() < 1e15));
    point.map(DVec3::from).ok_or("write it as X,Y,Z, such as 0,0,0.5")
}

pub(in crate::cli) fn axis(text: &str) -> Result<DVec3, &'static str> {
    let (sign, name) = text.strip_prefix('-').map_or((1.0, text.trim_start_matches('+')), |name| (-1.0, name));
    let named =
        ["x", "y", "z"].iter().position(|axis| name.eq_ignore_ascii_case(axis)).map(|it| sign * DVec3::AXES[it]);
    named.or_else(|| point(text).ok()?.try_normalize()).ok_or("write x, y, z, -x, -y, -z, or X,Y,Z that is not zero")
}

/// Gives radians.
pub(in crate::cli) fn elevation(text: &str) -> Result<f64, &'static str> {
    finite(text).ok().filter(|degrees| degrees.abs() <= 90.0).map(f64::to_radians).ok_or("write -90 to 90 degrees")
}

/// Gives radians.
pub(in crate::cli) fn field_of_view(text: &str) -> Result<f64, &'static str> {
    camera::field_of_view(finite(text)?).map_err(|_| "write between 0 and 179 degrees")
}

pub(in crate::cli) fn share(text: &str) -> Result<f64, &'static str> {
    finite(text).ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("write a number from 0 to 1")
}

pub(in crate::cli) fn size(text: &str) -> Result<[u32; 2], &'static str> {
    numbers(text, &['x', 'X', ',']).filter(|size| !size.contains(&0)).ok_or("write it as WxH, such as 800x600")
}

pub(in crate::cli) fn background(text: &str) -> Result<[f32; 3], &'static str> {
    match text {
        "white" => Some([1.0; 3]),
        "black" => Some([0.0; 3]),
        _ => numbers(text, &[',']).filter(|rgb| rgb.iter().all(|channel| (0.0..=1.0).contains(channel))),
    }
    .ok_or("write white, black, or R,G,B with each from 0 to 1")
}

pub(in crate::cli) fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("write a finite number")
}

pub(in crate::cli) fn positive(text: &str) -> Result<f64, &'static str> {
    finite(text).ok().filter(|value| (1e-30..=1e30).contains(value)).ok_or("write a number above 0")
}

/// The outputs that were listed by name, and whether `all` was among them.
#[derive(Clone, Debug)]
pub(in crate::cli) struct Outputs {
    pub all: bool,
    pub listed: Vec<Output>,
}

pub(in crate::cli) fn outputs(text: &str) -> Result<Outputs, String> {
    let output = |name: &str| {
        Output::from_str(&name.trim().replace('-', "_"), true).map_err(|_| {
            let known: Vec<String> = Output::VARIANTS.iter().map(Output::to_string).collect();
            format!("`{name}` is not an output; choose from {} and all", known.join(", "))
        })
    };
    let (all, names): (Vec<_>, Vec<_>) = text.split(',').partition(|name| name.trim() == "all");
    Ok(Outputs { all: !all.is_empty(), listed: names.into_iter().map(output).collect::<Result<_, _>>()? })
}
