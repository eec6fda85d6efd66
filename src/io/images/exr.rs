//! OpenEXR. Colour is taken to be linear and premultiplied, except in files that raybatch wrote.

use std::io::{self, Seek, Write};
use std::sync::Mutex;

use exr::image::write::channels::WritableChannels;
use exr::meta::header::Header;
use exr::prelude::*;

use super::composited::srgb_from_linear;
use super::{ChannelValues, DecodedImage, ImageSource, Opened, Rows, check_decoded_bytes, check_size, damaged};
use crate::error::{Error, Result};
use crate::sync::lock;

/// This attribute marks a file whose values need no conversion, because they are sRGB or are not colours.
const RAW_VALUES: &str = "raybatchRawValues";

/// Reads the first part of the file.
pub(super) fn open(mut source: ImageSource) -> Result<Opened> {
    let headers = MetaData::read_from_buffered(&mut source, false).map_err(damaged)?.headers;
    let header = headers.into_iter().next().filter(|header| !header.deep);
    let header = header.ok_or_else(|| damaged("it is a deep EXR, or has no image"))?;
    let size = check_size(header.layer_size.width() as u64, header.layer_size.height() as u64)?;
    let window = header.shared_attributes.display_window;
    if (header.layer_size, header.own_attributes.layer_position) != (window.size, window.position) {
        return Err(Error::input("its data window is not its display window", "save it without crop or overscan"));
    }
    let n_planes = header.channels.list.len();
    // All the planes are decoded, and up to four are then interleaved.
    let own = super::Header::new(size, n_planes.min(4), 4 * (n_planes + n_planes.min(4)) as u64);
    Ok((own, Box::new(move || decode(source, &header, size))))
}

fn decode(mut source: ImageSource, header: &Header, size: [u32; 2]) -> Result<DecodedImage> {
    let names: Vec<String> = header.channels.list.iter().map(|channel| channel.name.to_string()).collect();
    let picked = pick_channels(&names).ok_or_else(|| {
        Error::input(format!("its channels are {}", names.join(", ")), "save it with R, G and B, or with one channel")
    })?;
    let n_pixels = header.layer_size.area();
    check_decoded_bytes(n_pixels as u64 * names.len() as u64 * 4)?;

    source.rewind().map_err(damaged)?;
    let reader = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels();
    let file = reader.first_valid_layer().all_attributes().non_parallel().from_buffered(source).map_err(damaged)?;
    let mut values = vec![0.0; n_pixels * picked.len()];
    for (offset, &index) in picked.iter().enumerate() {
        let plane = file.layer_data.channel_data.list[index].sample_data.values_as_f32();
        values[offset..].iter_mut().step_by(picked.len()).zip(plane).for_each(|(out, value)| *out = value);
    }
    let image = DecodedImage::new(size, picked.len(), ChannelValues::F32(values))?;
    let is_raw = header.own_attributes.other.contains_key(&Text::from(RAW_VALUES));
    if is_raw { Ok(image) } else { image.unpremultiply(srgb_from_linear) }
}

pub(super) fn write(sink: impl Write + Seek, image: &dyn Rows) -> io::Result<()> {
    // The encoder asks for the pixels in order and cannot take an error, so the latest row or error is kept here.
    let latest = Mutex::new((usize::MAX, Ok(Vec::new())));
    let value = |at: Vec2<usize>, channel: usize| {
        let (y, row) = &mut *lock(&latest);
        if *y != at.y() && row.is_ok() {
            (*y, *row) = (at.y(), image.row(at.y() as u32));
        }
        row.as_ref().map_or(0.0, |row| row[at.x() * image.channels() + channel])
    };
    // This encoding writes scan lines in order, so equal values give equal files.
    let (size, encoding) = ((image.size()[0] as usize, image.size()[1] as usize), Encoding::SMALL_LOSSLESS);
    if image.channels() == 1 {
        let grey = SpecificChannels::build().with_channel("Y").with_pixel_fn(|at| (value(at, 0),));
        encode(sink, &mut Image::from_encoded_channels(size, encoding, grey))?;
    } else {
        let rgb = SpecificChannels::rgb(|at| (value(at, 0), value(at, 1), value(at, 2)));
        encode(sink, &mut Image::from_encoded_channels(size, encoding, rgb))?;
    }
    lock(&latest).1.as_ref().map(drop).map_err(|error| io::Error::other(error.without_remedy()))
}

fn encode<'a>(sink: impl Write + Seek, file: &'a mut Image<Layer<impl WritableChannels<'a>>>) -> io::Result<()> {
    file.layer_data.attributes.other.insert(RAW_VALUES.into(), AttributeValue::I32(1));
    file.write().non_parallel().to_buffered(sink).map_err(io::Error::other)
}

/// The indices of the colour channels, then of alpha if there is one.
fn pick_channels(names: &[String]) -> Option<Vec<usize>> {
    let find = |layer: &str, channel: &str| {
        let wanted = format!("{layer}{channel}");
        names.iter().position(|name| name.eq_ignore_ascii_case(&wanted))
    };
    // Blender's multilayer files keep the picture in `<view layer>.Combined`.
    let combined = names.iter().find(|name| name.ends_with("Combined.R")).and_then(|name| name.strip_suffix('R'));
    let layer = if find("", "R").is_some() { "" } else { combined.unwrap_or("") };
    let mut picked = match (find(layer, "R"), find(layer, "G"), find(layer, "B")) {
        (Some(r), Some(g), Some(b)) => vec![r, g, b],
        _ if names.len() == 1 => return Some(vec![0]),
        _ if names.len() == 2 => vec![find("", "Y")?],
        _ => return None,
    };
    picked.extend(find(layer, "A"));
    Some(picked)
}
