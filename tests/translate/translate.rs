//! Translates the shaders that a unit test has written into the languages of Metal and DX12. Nothing compiles the results.

use std::error::Error;

use naga::back::{hlsl, msl, pipeline_constants};
use naga::valid::{Capabilities, ValidationFlags, Validator};

fn translate(source: &str) -> Result<(), Box<dyn Error>> {
    // The first line is a comment with the entry point and the overrides.
    let mut words = source.lines().next().unwrap_or_default().split(' ').skip(1);
    let entry = words.next().map(|name| (naga::ShaderStage::Compute, name));
    let pairs = words.filter_map(|word| word.split_once('='));
    let constants =
        pairs.map(|(name, value)| value.parse().map(|it| (name.to_owned(), it))).collect::<Result<_, _>>()?;
    let module = naga::front::wgsl::parse_str(source)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    let (module, info) = pipeline_constants::process_overrides(&module, &info, entry, &constants)?;

    // Metal has only 8 x 8 cooperative matrices, and DX12 has none.
    if !source.contains("coop_mat16x16") {
        let options = msl::Options { lang_version: (3, 0), ..Default::default() };
        let (_, written) = msl::write_string(&module, &info, &options, &Default::default())?;
        written.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    }
    if !source.contains("coop_mat") {
        let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_2, ..Default::default() };
        let written = hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None)?;
        written.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<String> = std::env::args().skip(1).collect();
    for path in &paths {
        translate(&std::fs::read_to_string(path)?).map_err(|error| format!("{path}: {error:?}"))?;
    }
    println!("{} shaders translate", paths.len());
    Ok(())
}
