//! NumPy's pickled arrays and scalars, and the `.npy` file that holds a list of arrays.

use std::io;

use byteorder::{LE, ReadBytesExt};

use super::pickle::{Pickle, Value};
use super::storage::skip;
use super::{Contents, Element, Storage, Stream, Tensor};
use crate::error::Result;
use crate::io::import::errors::{damaged, unsupported};

/// The file has only the arrays' order, so they are named `array 0`, `array 1` and so on.
pub(crate) fn read(file: &Storage) -> Result<Contents> {
    let pickle = Pickle::read(&mut after_header(file.stream()).map_err(|_| damaged("it ends inside its header"))?)?;
    let items = pickle.root().state().and_then(|state| state.item(4)?.items());
    let mut tensors = Contents::default();
    for (index, item) in items.ok_or_else(|| damaged("its pickle is not an array of objects"))?.enumerate() {
        let tensor = array(item).ok_or_else(|| unsupported(format!("its item {index} is not an array of numbers")))?;
        tensors.insert(format!("array {index}"), tensor)?;
    }
    Ok(tensors)
}

/// The pickle repeats all that the header says.
fn after_header(mut stream: Stream) -> io::Result<Stream> {
    let [.., version, _] = stream.read_u64::<LE>()?.to_le_bytes();
    let length = stream.read_uint::<LE>(if version == 1 { 2 } else { 4 })?;
    skip(&mut stream, length).map(|_| stream)
}

pub(super) fn scalar(value: Value) -> Option<serde_json::Value> {
    let ("scalar", arguments) = value.call("numpy")? else { return None };
    let tensor = typed(arguments.item(1)?, arguments.item(0)?, Vec::new())?;
    let number = *tensor.values().ok()?.first()?;
    Some(if tensor.element.is_float() { number.into() } else { (number as i64).into() })
}

pub(super) fn array(value: Value) -> Option<Tensor> {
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
    let shape = shape.sizes()?;
    if !fortran_order {
        return typed(data, dtype, shape);
    }
    let mut tensor = typed(data, dtype, shape.iter().rev().copied().collect())?;
    tensor.strides.reverse();
    Some(Tensor { shape, ..tensor })
}

fn typed(data: Value, dtype: Value, shape: Vec<usize>) -> Option<Tensor> {
    let tensor = Tensor::contiguous(data.storage()?, Element::named(dtype.call("numpy")?.1.item(0)?.name()?), shape);
    Some(Tensor { big_endian: dtype.state()?.item(1)?.name()? == ">", ..tensor })
}
