//! NumPy's pickled arrays and scalars, and the `.npy` file that holds a list of arrays.

use super::contents::Contents;
use super::pickle::{Pickle, Value};
use super::storage::{Storage, Stream};
use super::tensor::{Element, Tensor};
use crate::error::Result;
use crate::io::import::errors::{damaged, unsupported};

/// The file has only the arrays' order, so they are named `array 0`, `array 1` and so on.
pub(crate) fn read(file: &Storage) -> Result<Contents> {
    let pickle = Pickle::read(&mut after_header(file).ok_or_else(|| damaged("it ends inside its header"))?)?;
    let items = pickle.root().state().and_then(|state| state.item(4)?.items());
    let mut tensors = Contents::default();
    for (index, item) in items.ok_or_else(|| damaged("its pickle is not an array of objects"))?.enumerate() {
        let tensor = array(item).ok_or_else(|| unsupported(format!("its item {index} is not an array of numbers")))?;
        tensors.insert(format!("array {index}"), tensor)?;
    }
    Ok(tensors)
}

/// The pickle repeats all that the header says.
fn after_header(file: &Storage) -> Option<Stream> {
    let mut stream = Stream::new(file);
    let length = match stream.array()? {
        [_, _, _, _, _, _, 1, _] => u16::from_le_bytes(stream.array()?).into(),
        _ => u32::from_le_bytes(stream.array()?).into(),
    };
    stream.skip(length).map(|_| stream)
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
    let mut shape = shape.sizes()?;
    if fortran_order {
        shape.reverse();
    }
    typed(data, dtype, shape).map(|tensor| if fortran_order { tensor.transposed() } else { tensor })
}

fn typed(data: Value, dtype: Value, shape: Vec<usize>) -> Option<Tensor> {
    let element = match dtype.call("numpy")?.1.item(0)?.name()? {
        "f2" => Element::F16,
        "f4" => Element::F32,
        "f8" => Element::F64,
        "u1" | "b1" => Element::U8,
        "i4" => Element::I32,
        "i8" => Element::I64,
        _ => Element::Other(1),
    };
    let tensor = Tensor::stored(data.storage()?, element, shape);
    Some(Tensor { big_endian: dtype.state()?.item(1)?.name()? == ">", ..tensor })
}
