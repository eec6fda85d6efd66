//! Seeded property tests and extreme files: a reader may refuse, but not panic, hang or fill memory.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::io::import::config::{gin, python, yaml};
use crate::io::import::containers::pickle::Pickle;
use crate::io::import::containers::storage::Storage;
use crate::io::import::containers::tensor::{Element, Tensor};
use crate::io::import::containers::{dictionaries, msgpack, torch};

const OPCODES: &[u8] = b"( ) ] } N K\x01 0 1 t \x85 \x86 a e s u b R Q q\x00 h\x00 \x94 \x93 U\x01k \
    c_codecs\nencode\n ctorch._utils\n_rebuild_tensor_v2\n";

/// A legacy PyTorch stream around a pickle's opcodes, with no storages.
fn legacy(opcodes: &[u8]) -> Storage {
    [b"N.N.N.", opcodes, b".]."].concat().into()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1024,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_checkpoint_is_valid_or_refused_by_name(
        name in select(&[
            "tf-protocol2-old-numpy.npy",
            "tf-protocol5-fortran.npy",
            "torch-f16-parallel-legacy.tar",
            "torch-no-directions-no-encoding.tar",
            "mip-torch-wrapped.pt",
            "flax-chunked-no-view-layer",
            "flax-heads-take-skip",
            "../version-1.safetensors",
        ][..]),
        edits in vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut content = bytes(fixture(name));
        for (place, byte) in edits {
            *place.get_mut(&mut content) = byte;
        }
        match load_folder(&[("damaged.pt", &content)]) {
            Ok(checkpoint) => prop_assert!(checkpoint.model.validate().is_ok()),
            Err(error) => prop_assert!(error.to_string().contains("damaged.pt: "), "{error}"),
        }
    }

    #[test]
    fn any_opcodes_without_a_storage_give_no_tensor(
        opcodes in vec(select(OPCODES.split(|&byte| byte == b' ').collect::<Vec<_>>()), 0..16),
    ) {
        let opcodes = [&b"}q\x00(U\x01k}U\x01kh\x00"[..], &opcodes.concat()].concat();
        if let Ok(tensors) = torch::read_legacy(&legacy(&opcodes)) {
            prop_assert!(tensors.prefixes("k").is_empty());
        }
    }

    #[test]
    fn any_opcodes_in_a_plain_pickle_are_read_or_refused(
        opcodes in vec(select(OPCODES.split(|&byte| byte == b' ').collect::<Vec<_>>()), 0..16),
    ) {
        _ = dictionaries::read_pickle(&[&b"}q\x00U\x01k]q\x01h\x01a"[..], &opcodes.concat(), b"s."].concat().into());
    }

    #[test]
    fn any_python_text_is_read_or_refused_by_line(
        text in "(a = |b=|dict\\(|'{3}|\"a\"|1e|<<|[-ab01.,:;=*/+#'()\\[\\]{}\\\\ \né]){0,24}",
    ) {
        if let Err(error) = python::parse(&text) {
            prop_assert!(error.to_string().starts_with("line "), "{error}");
        }
    }

    #[test]
    fn any_yaml_text_is_read_or_refused(
        text in "(a: |- |&x |\\*x|<<: |!!python/tuple |!t |[?|>#'\"\\[\\]{}, \né1]){0,24}",
    ) {
        _ = yaml::parse(&text);
    }

    #[test]
    fn any_msgpack_is_read_or_refused(rest in vec(prop_oneof![any::<u8>(), 0x80..0xa4_u8, 0..4_u8], 0..32)) {
        let content = [&b"\x81\xa1k"[..], &rest].concat();
        _ = (msgpack::read_snapshot(content.as_slice()), msgpack::read_flax(&content.into()));
    }

    #[test]
    fn pickled_integers_keep_their_value(value in any::<i64>(), n_dropped in 0..64_u32) {
        let value: i64 = value >> n_dropped;
        let width = (65 - (value ^ (value >> 63)).leading_zeros()).div_ceil(8) as u8;
        let content = [&[0x8a, width], &value.to_le_bytes()[..width.into()], b"."].concat();
        prop_assert_eq!(Pickle::read(&mut Storage::from(content).stream()).unwrap().root().size(), usize::try_from(value).ok());
    }

    #[test]
    fn a_gin_binding_survives_any_spelling(
        value in 0..1000_u32,
        module in "([a-z]{1,5}\\.){0,2}",
        gap in "[ \t]{0,2}(\\\\\r?\n {0,2})?",
        comment in "( ?#[ -~]{0,20})?\r?\n",
        by_macro in any::<bool>(),
    ) {
        let text = match by_macro {
            true => format!("{comment}{module}MLP.net_width{gap}={gap}%W{comment}W = {value}{comment}"),
            false => format!("{comment}{module}MLP.net_width{gap}={gap}{value}{comment}"),
        };
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.gin"), text).unwrap();
        prop_assert_eq!(gin::read(folder.path(), None).unwrap().0.count("MLP.net_width").unwrap(), Some(value));
    }

    #[test]
    fn any_gin_text_is_read_or_refused_by_name(
        text in "(MLP|Config|\\.near|\\.skip_layer|include |macro\\.value|a\\.gin| = |[-=:/%@#'\"()\\\\ \n\ré1]){0,16}",
    ) {
        let net = bytes(fixture("flax-no-directions"));
        if let Err(error) = load_folder(&[("checkpoint_1", &net), ("a.gin", text.as_bytes())]) {
            prop_assert!(error.to_string().contains("a.gin: "), "{error}");
        }
    }
}

#[test]
fn extreme_pickles_meet_a_limit() {
    let deep = [b"}U\x01k".repeat(100_000), b"}".to_vec(), b"s".repeat(100_000)].concat();
    assert_refused(torch::read_legacy(&legacy(&deep)), &["levels of nesting"]);
    assert_refused(torch::read_legacy(&legacy(b"}q\x00U\x01kh\x00s")), &["levels of nesting"]);
    // Each dictionary holds the one before it ten times over.
    let level = [&b"}("[..], &b"U\x01kh\x00".repeat(10), b"uq\x00"].concat();
    assert_refused(torch::read_legacy(&legacy(&[b"}q\x00", &level.repeat(12)[..]].concat())), &["dictionary entries"]);
    assert_refused(torch::read_legacy(&legacy(&b"N".repeat(1 << 21))), &["pickle opcodes"]);
    assert_refused(torch::read_legacy(&legacy(b"\x8e\xff\xff\xff\xff\xff\xff\xff\x7f")), &["ends early"]);
}

#[test]
fn extreme_msgpack_meets_a_limit() {
    assert_refused(msgpack::read_flax(&b"\x81\xa1k".repeat(100_000).into()), &["levels of nesting"]);
    assert_refused(
        msgpack::read_flax(&[&b"\xdd\xff\xff\xff\xff"[..], &vec![0; 1 << 21]].concat().into()),
        &["msgpack fields"],
    );
}

#[test]
fn a_tensor_cannot_reach_past_its_storage() {
    let tensor = Tensor::contiguous([0_u8; 16].into(), Element::F32, vec![2, 2]);
    assert_eq!(tensor.values().unwrap(), [0.0; 4]);
    assert_refused(Tensor { offset: 1, ..tensor.clone() }.values(), &["outside its storage"]);
    assert_refused(Tensor { strides: vec![usize::MAX; 2], ..tensor.clone() }.values(), &["outside its storage"]);
    assert_refused(Tensor { shape: vec![usize::MAX; 2], strides: vec![0; 2], ..tensor }.values(), &["limit"]);
}
