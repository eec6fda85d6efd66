//! The tensors and plain values in a pickle's nested dictionaries, named by their keys joined with dots.

use serde_json::Value as Json;

use super::pickle::{Pickle, Value};
use super::{Contents, Storage, Tensor, numpy};
use crate::error::Result;
use crate::io::import::errors::check_limit;

/// These limits bound the walk through dictionaries and lists, which may share or contain one another.
const MAX_NESTING: usize = 16;
const MAX_ENTRIES: usize = 1 << 18;
/// A longer list is a history of losses or the like, and no setting.
const MAX_ITEMS: usize = 1024;

/// Reads a file that is one pickle, as Jittor writes. Its checksum covers the optimisers too, and so is not verified.
pub(crate) fn read_pickle(file: &Storage) -> Result<Contents> {
    flatten(Pickle::read(&mut file.stream())?.root(), &|value| match value.call("jittor") {
        Some((class, arguments)) if class.ends_with("Var") => numpy::array(arguments.item(0)?),
        _ => numpy::array(value),
    })
}

/// `tensor` gives `None` for an object that is not a tensor.
pub(super) fn flatten(root: Value, tensor: &dyn Fn(Value) -> Option<Tensor>) -> Result<Contents> {
    let mut walk = Walk { tensor, n_entries: 0, n_items: 0, contents: Contents::default() };
    walk.visit(root, "", 0)?;
    Ok(walk.contents)
}

struct Walk<'a> {
    tensor: &'a dyn Fn(Value) -> Option<Tensor>,
    n_entries: usize,
    n_items: usize,
    contents: Contents,
}

impl Walk<'_> {
    fn visit(&mut self, dictionary: Value, prefix: &str, depth: usize) -> Result<()> {
        check_limit(depth, MAX_NESTING, "levels of nesting")?;
        for (key, value) in dictionary.entries() {
            self.n_entries += 1;
            check_limit(self.n_entries, MAX_ENTRIES, "dictionary entries")?;
            // An optimiser's state has integer keys.
            let Some(key) = key.name() else { continue };
            let name = format!("{prefix}{key}");
            // An `argparse.Namespace` is read as the dictionary that it holds.
            let value = value.call("argparse").and(value.state()).unwrap_or(value);
            if let Some(tensor) = (self.tensor)(value) {
                self.contents.insert(name, tensor)?;
            } else if value.entries().next().is_some() {
                self.visit(value, &format!("{name}."), depth + 1)?;
            } else {
                let plain = self.plain(value, depth);
                self.contents.values.insert(name, plain);
            }
        }
        Ok(())
    }

    /// Any other object becomes a text such as `<torch.nn.ReLU>`, so that a setting is never taken to be absent.
    fn plain(&mut self, value: Value, depth: usize) -> Json {
        if let Some(scalar) = value.plain().or_else(|| numpy::scalar(value)) {
            return scalar;
        }
        let length = value.items().map_or(value.entries().count(), |items| items.len());
        if length > MAX_ITEMS || self.n_items + length > MAX_ENTRIES || depth > MAX_NESTING {
            return "<too large>".into();
        }
        self.n_items += length;
        match (value.items(), value.class()) {
            (Some(items), _) => items.map(|item| self.plain(item, depth + 1)).collect(),
            (_, Some((module, name))) if length == 0 && name != "OrderedDict" => format!("<{module}.{name}>").into(),
            _ if value.is_object() => {
                value.entries().filter_map(|(key, item)| Some((key.name()?, self.plain(item, depth + 1)))).collect()
            }
            _ => "<too large>".into(),
        }
    }
}
