//! A snapshot saved in other ways, and changed into the variants that must be refused.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::ZlibEncoder;
use rmpv::Value;

use super::*;
use crate::io::dataset::Dataset;
use crate::model::Table;
use crate::testing::test_file;

fn unpacked() -> Vec<u8> {
    let mut plain = Vec::new();
    GzDecoder::new(&bytes(test_file("tiny/ngp/base.ingp"))[..]).read_to_end(&mut plain).unwrap();
    plain
}

/// Loads the snapshot with each path's value replaced or added.
fn changed(changes: &[(&str, Value)]) -> Result<Checkpoint> {
    let mut top = rmpv::decode::read_value(&mut &unpacked()[..]).unwrap();
    for (path, value) in changes {
        let place = path.split('/').fold(&mut top, |map, key| {
            let Value::Map(entries) = map else { panic!("{path}") };
            let at = entries.iter().position(|entry| entry.0.as_str() == Some(key)).unwrap_or(entries.len());
            entries.extend((at == entries.len()).then(|| (key.into(), Value::Map(Vec::new()))));
            &mut entries[at].1
        });
        *place = value.clone();
    }
    let mut plain = Vec::new();
    rmpv::encode::write_value(&mut plain, &top).unwrap();
    load_folder(&[("base.msgpack", &plain)])
}

#[test]
fn gzip_zlib_and_plain_bytes_hold_one_model_whose_table_stays_in_f16() {
    let gzip = load(&test_file("tiny/ngp/base.ingp")).unwrap();
    assert_eq!((gzip.format, gzip.step), ("instant-ngp", Some(700)));
    assert!(matches!(gzip.model.networks[0].position.grid().unwrap().table, Table::F16(_)));
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(&unpacked()).unwrap();
    assert!(load_folder(&[("a.ingp", &zlib.finish().unwrap())]).unwrap().model == gzip.model);
    assert!(changed(&[("snapshot/optimizer/moments", vec![7_u8; 999].into())]).unwrap().model == gzip.model);
}

#[test]
fn the_stored_cameras_are_the_datasets() {
    let cameras = load(&test_file("tiny/ngp/base.ingp")).unwrap().model.cameras;
    let views = Dataset::open(&test_file("tiny/ngp/blobs")).unwrap().views;
    let matches =
        cameras.iter().map(|camera| Vec::from_iter(views.iter().map(|it| camera.is_at(&it.world_from_camera))));
    assert_eq!(Vec::from_iter(matches), [[true, false], [false, true]]);
}

#[test]
fn a_variant_is_refused_by_name() {
    let variants: [(&str, Value, &str); 15] = [
        ("snapshot/mode", "sdf".into(), "`sdf` mode"),
        ("snapshot/version", 2.into(), "version 2"),
        ("snapshot/nerf/dataset/is_hdr", true.into(), "HDR"),
        ("snapshot/nerf/dataset/from_mitsuba", true.into(), "Mitsuba"),
        ("snapshot/nerf/dataset/n_extra_learnable_dims", 16.into(), "latent"),
        ("snapshot/nerf/dataset/scale", "large".into(), "nerf.dataset.scale"),
        ("snapshot/nerf/aabb_scale", 3.into(), "aabb_scale 3"),
        ("snapshot/density_grid_binary", Value::Binary(Vec::new()), "never trained"),
        ("snapshot/density_grid_binary", vec![0_u8; 64].into(), "has 32 values, where its settings give 2097152"),
        ("network/n_hidden_layers", 0.into(), "no hidden layer"),
        ("encoding/otype", "Frequency".into(), "`Frequency`"),
        ("encoding/interpolation", "Smoothstep".into(), "`Smoothstep`"),
        ("rgb_network/activation", "Sine".into(), "`Sine`"),
        ("rgb_network/n_hidden_layers", 3.into(), "values, where its settings give"),
        ("encoding/n_features_per_level", 0.into(), "hash grid"),
    ];
    variants.into_iter().for_each(|(path, value, phrase)| assert_refused(changed(&[(path, value)]), &[phrase]));
}

#[test]
fn a_damaged_snapshot_is_refused() {
    let mut packed = bytes(test_file("tiny/ngp/base.ingp"));
    for end in [600, packed.len() / 2, packed.len() - 3] {
        assert_refused(load_folder(&[("a.ingp", &packed[..end])]), &["a.ingp", "damaged"]);
    }
    let checksum_at = packed.len() - 6;
    packed[checksum_at] ^= 1;
    assert_refused(load_folder(&[("a.ingp", &packed)]), &["damaged", "checksum"]);
}

#[test]
fn stock_grids_have_the_programs_sizes() {
    for (n_levels, features, aabb_scale, n_values) in
        [(8, 4, 1, 11_681_792), (8, 4, 4, 12_855_296), (16, 2, 1, 12_196_240), (16, 2, 4, 13_074_912)]
    {
        let stock = changed(&[
            ("encoding/n_levels", n_levels.into()),
            ("encoding/n_features_per_level", features.into()),
            ("encoding/log2_hashmap_size", 19.into()),
            ("snapshot/nerf/aabb_scale", aabb_scale.into()),
        ]);
        assert_refused(stock, &[&format!("its settings give {}", 10_240 + n_values)]);
    }
}
