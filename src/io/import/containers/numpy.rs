//! A `.npy` file that holds a pickled list of arrays.

use super::contents::Contents;
use super::pickle::{Pickle, Value};
use super::tensor::{Element, Tensor};
use crate::error::Result;
use crate::io::import::errors::{damaged, unsupported};

/// The file has only the arrays' order, so they are named `array 0`, `array 1` and so on.
pub(crate) fn read(bytes: &[u8]) -> Result<Contents> {
    let pickle = Pickle::read(&mut after_header(bytes).ok_or_else(|| damaged("it ends inside its header"))?)?;
    let items = pickle.root().state().and_then(|state| state.item(4)?.items());
    let mut tensors = Contents::default();
    for (index, item) in items.ok_or_else(|| damaged("its pickle is not an array of objects"))?.enumerate() {
        let tensor = array(item).ok_or_else(|| unsupported(format!("its item {index} is not an array of numbers")))?;
        tensors.insert(format!("array {index}"), tensor)?;
    }
    Ok(tensors)
}

/// The pickle repeats all that the header says.
fn after_header(bytes: &[u8]) -> Option<&[u8]> {
    match *bytes.strip_prefix(b"\x93NUMPY")? {
        [1, _, a, b, ref rest @ ..] => rest.get(u16::from_le_bytes([a, b]).into()..),
        [_, _, a, b, c, d, ref rest @ ..] => rest.get(u32::from_le_bytes([a, b, c, d]) as usize..),
        _ => None,
    }
}

fn array(value: Value) -> Option<Tensor> {
    let (data, dtype, shape, fortran_order) = match value.call("numpy")? {
        ("_reconstruct", _) => {
            let state = value.state()?;
            (state.item(4)?, state.item(2)?, state.item(1)?, state.item(3)?.size()? != 0)
        }
        // Protocol 5 writes this form.
        ("_frombuffer", arguments) => {
            let order = arguments.item(3)?.name().filter(|order| matches!(*order, "C" | "F"))?;
            (arguments.item(0)?, arguments.item(1)?, arguments.item(2)?, order == "F")
        }
        _ => return None,
    };
    let element = match dtype.call("numpy")?.1.item(0)?.name()? {
        "f2" => Element::F16,
        "f4" => Element::F32,
        "f8" => Element::F64,
        _ => Element::Other(1),
    };
    let (storage, mut shape) = (data.bytes()?.clone(), shape.sizes()?);
    let tensor = if fortran_order {
        shape.reverse();
        Tensor::contiguous(storage, element, shape).transposed()
    } else {
        Tensor::contiguous(storage, element, shape)
    };
    Some(Tensor { big_endian: dtype.state()?.item(1)?.name()? == ">", ..tensor })
}
