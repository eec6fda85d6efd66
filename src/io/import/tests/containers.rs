//! What a container reads, and what it leaves in the file.

use std::io::{Cursor, Write};

use serde_json::json;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::*;
use crate::io::import::containers::{dictionaries, torch};

#[test]
fn a_storage_is_checked_only_if_it_is_used() {
    let entry = |key: &str| {
        let id = format!("(U\x07storagectorch\nFloatStorage\nU\x01{key}tQ");
        format!("U\x01{key}ctorch._utils\n_rebuild_tensor_v2\n({id}K\0(K\x01t(K\x01ttR")
    };
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let pickle = format!("}}({}{}u.", entry("a"), entry("b"));
        for (name, content) in [("data.pkl", pickle.as_bytes()), ("data/a", &2_f32.to_le_bytes()), ("data/b", b"Adam")]
        {
            let method = if name == "data/b" { CompressionMethod::Stored } else { method };
            zip.start_file(format!("run/{name}"), SimpleFileOptions::default().compression_method(method)).unwrap();
            zip.write_all(content).unwrap();
        }
        let mut file = zip.finish().unwrap().into_inner();
        let at = file.windows(4).position(|window| window == b"Adam").unwrap();
        file[at] ^= 1;
        let mut contents = torch::read_zip(&file.into()).unwrap();
        assert_eq!(contents.take_floats("a").unwrap().1, [2.0]);
        assert_refused(contents.take_floats("b"), &["damaged", "data/b"]);
    }
}

#[test]
fn python_2s_ordered_dictionaries_and_parameters_are_read() {
    let tensor = "ctorch._utils\n_rebuild_tensor\n((U\x07storagectorch\nFloatStorage\nU\x010tQK\0(K\x01t(K\x01ttR";
    let pairs = format!("(](U\x01a{tensor}e](U\x01bctorch.nn.parameter\nParameter\n({tensor}tRee");
    let pickles = format!("N.N.N.ccollections\nOrderedDict\n(]{pairs}tR.]U\x010a.");
    let file = [pickles.as_bytes(), &1_u64.to_le_bytes(), &2_f32.to_le_bytes()].concat();
    let mut contents = torch::read_legacy(&file.into()).unwrap();
    assert_eq!(["a", "b"].map(|name| contents.take_floats(name).unwrap().1), [[2.0]; 2]);
}

#[test]
fn plain_values_are_kept_and_other_objects_are_named() {
    let scalar = b"cnumpy.core.multiarray\nscalar\ncnumpy\ndtype\nU\x02i4\x85R(K\x03U\x01<tbC\x04\x07\0\0\0\x86R";
    let pickle = [&b"}U\x01h}(U\x01a(K\x01\x88NU\x01xtU\x01bctorch.nn\nReLU\n)RU\x01c"[..], scalar, b"us."].concat();
    let values = dictionaries::read_pickle(&pickle.into()).unwrap().values;
    assert_eq!(json!(values), json!({"h.a": [1, true, null, "x"], "h.b": "<torch.nn.ReLU>", "h.c": 7}));
}

#[test]
fn a_file_that_is_cut_short_while_it_is_read_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes(tiny("nerf-pytorch-legacy/001500.tar"))).unwrap();
    let mut contents = torch::read_legacy(&crate::io::import::Storage::open(file.path()).unwrap()).unwrap();
    file.as_file().set_len(0).unwrap();
    assert_refused(contents.take_floats("network_fn_state_dict.pts_linears.0.weight"), &["truncated"]);
}
