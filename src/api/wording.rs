//! Errors in the terms of the Rust API.

use std::fmt;

use crate::error::{Error, Setting};

/// Names settings as this API does, such as `Options::memory("300KiB")`.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message(&as_rust))
    }
}

pub(crate) fn as_rust(setting: Setting, value: Option<&str>) -> Option<String> {
    use Setting::*;
    let owner = match setting {
        Device | Exact | Fast | Lpips | LpipsWeights | Memory | Precision | Protocol => "Options",
        Downscale | Masked | Split | Views => "Dataset",
        Background | DensityBias | Far | Near | Ndc | RgbPadding => "Settings",
        FineSamples | Levels | Lindisp | ResamplePadding | Samples | TrainedDownscale => "Settings",
        Out => return Some("folder to Renderer::evaluate_into".into()),
        _ => return None,
    };
    Some(match value {
        None => format!("{owner}::{setting}"),
        Some(value) if owner == "Settings" => format!("{owner}::{setting} = {value}"),
        Some(value) if setting == Downscale => format!("{owner}::{setting}({value})"),
        Some(value) => format!("{owner}::{setting}({value:?})"),
    })
}

#[test]
fn only_declared_settings_are_reworded_and_only_offered_ones_are_advised() {
    let error = Error::usage("`near` and `far` upset `kernel`", "use `kernel=tiled`, or set `near=0`, or wait");
    let error = error.about([Setting::Near, Setting::Kernel]).at("`near`").in_file("`near`".as_ref());
    let message = "`near`: `near`: Settings::near and `far` upset kernel; set Settings::near = 0, or wait";
    assert_eq!(error.to_string(), message);
    assert_eq!(error.without_remedy(), "`near`: `near`: near and `far` upset kernel");
    assert_eq!(Error::usage("it is odd", "use `kernel`").about([Setting::Kernel]).to_string(), "it is odd");
}
