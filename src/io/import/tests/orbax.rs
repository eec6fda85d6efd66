//! Folders that Flax and Orbax wrote, as `make_orbax.py` says, and damaged copies of them.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;
use crate::io::import::containers::ocdbt;

/// Copies Flax's run, and returns it with its checkpoint.
fn copy_of_run() -> (TempDir, PathBuf) {
    let (from, run) = (fixture("orbax/flax"), tempfile::tempdir().unwrap());
    for entry in walkdir::WalkDir::new(&from).min_depth(1).into_iter().map(|entry| entry.unwrap().into_path()) {
        let to = run.path().join(entry.strip_prefix(&from).unwrap());
        if entry.is_dir() { fs::create_dir(to) } else { fs::copy(entry, to).map(drop) }.unwrap();
    }
    let checkpoint = run.path().join("checkpoint_7");
    (run, checkpoint)
}

/// An uncompressed record with this body, and a right checksum.
fn record(magic: &[u8], body: &[u8]) -> Vec<u8> {
    let checked = [magic, &(body.len() as u64 + 18).to_le_bytes(), &[0, 0], body].concat();
    [&checked[..], &crc32c::crc32c(&checked).to_le_bytes()].concat()
}

/// Makes the store's root a node with this body, in a file of this name.
fn set_root(checkpoint: &Path, name: &str, body: &[u8]) {
    let (node, mut length) = (record(b"\x0c\xdb\x20\xde", body), Vec::new());
    leb128::write::unsigned(&mut length, node.len() as u64).unwrap();
    let manifest = [&[0; 21][..], &[1, name.len() as u8, 0], name.as_bytes(), &[1, 1, 0, 0, 0], &length].concat();
    fs::write(checkpoint.join(ocdbt::MANIFEST), record(b"\x0c\xdb\x3a\x2a", &manifest)).unwrap();
    fs::write(checkpoint.join(name), node).unwrap();
}

fn root_body(checkpoint: &Path) -> Vec<u8> {
    let node = bytes(fs::read_dir(checkpoint.join("d")).unwrap().next().unwrap().unwrap().path());
    ocdbt::unpack(&node[14..], 1 << 20).unwrap()
}

#[test]
fn every_layout_holds_the_model_of_the_msgpack_file() {
    let want = load(&fixture("flax-no-directions")).unwrap().model;
    let paths = ["flax", "flax/checkpoint_7", "flax/checkpoint_7/manifest.ocdbt", "manager", "manager/7/default"];
    for path in paths {
        let got = load(&fixture("orbax").join(path)).unwrap();
        assert!(got.model == want && (got.format, got.step) == ("mipnerf-jax", Some(7)), "{path}");
    }
    let run = tempfile::tempdir().unwrap();
    fs::create_dir(run.path().join("checkpoint_9")).unwrap();
    fs::copy(fixture("flax-no-directions"), run.path().join("checkpoint_9/checkpoint")).unwrap();
    assert!(load(run.path()).unwrap().model == want);
}

#[test]
fn the_settings_lie_beside_the_folder() {
    let (run, checkpoint) = copy_of_run();
    fs::write(run.path().join("config.gin"), "Config.near = 1.5").unwrap();
    for path in [run.path(), &checkpoint, &checkpoint.join("_METADATA")] {
        assert_eq!(load(path).unwrap().model.stated.near, Some(1.5), "{path:?}");
    }
}

#[test]
fn a_tensor_that_is_not_used_is_not_read() {
    let (run, checkpoint) = copy_of_run();
    assert!(ocdbt::read(&checkpoint).unwrap()["opt_state.large/0"].to_vec::<u8>().is_ok());
    fs::remove_dir_all(checkpoint.join("ocdbt.process_0")).unwrap();
    assert!(ocdbt::read(&checkpoint).unwrap()["opt_state.large/0"].to_vec::<u8>().is_err());
    assert!(load(run.path()).is_ok());
}

#[test]
fn what_cannot_be_read_is_refused_by_its_cause() {
    assert_refused(load(&fixture("orbax/zarr-3")), &["zarr-3", "zarr 3", "to_bytes"]);
    let (run, checkpoint) = copy_of_run();
    let (body, manifest) = (root_body(&checkpoint), checkpoint.join(ocdbt::MANIFEST));
    let mut changed = bytes(manifest.clone());
    changed[20] ^= 1;
    fs::write(manifest, changed).unwrap();
    assert_refused(load(run.path()), &["checkpoint_7", "Orbax", "checksum"]);

    set_root(&checkpoint, "node", &body);
    assert!(load(run.path()).is_ok());
    set_root(&checkpoint, "../node", &body);
    assert_refused(load(&checkpoint), &["outside its folder"]);
    set_root(&checkpoint, "node", &[&[1], &body[1..]].concat());
    assert_refused(load(&checkpoint), &["several levels"]);
    let mut in_chunks = body.clone();
    let is_chunks = |&at: &usize| body[at..].starts_with(b"\"chunks\":[") && body[at + 10] != b']';
    (0..body.len()).filter(is_chunks).for_each(|at| in_chunks[at + 10] = b'1' + (body[at + 10] - b'0') % 9);
    set_root(&checkpoint, "node", &in_chunks);
    assert_refused(load(&checkpoint), &["Dense_0", "several chunks"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The checksums are made right again, so that the damage reaches the parser.
    #[test]
    fn a_damaged_index_is_valid_or_refused_by_name(edits in vec((any::<Index>(), any::<u8>()), 1..4), in_lists: bool) {
        let (_run, checkpoint) = copy_of_run();
        let mut body = root_body(&checkpoint);
        let end = if in_lists { 600 } else { body.len() };
        edits.into_iter().for_each(|(place, byte)| *place.get_mut(&mut body[..end]) = byte);
        set_root(&checkpoint, "node", &body);
        match load(&checkpoint) {
            Ok(checkpoint) => prop_assert!(checkpoint.model.validate().is_ok()),
            Err(error) => prop_assert!(error.to_string().contains("checkpoint_7"), "{error}"),
        }
    }
}
