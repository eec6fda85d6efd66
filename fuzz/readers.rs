//! Feeds bytes to one of the readers that we wrote, through `raybatch inspect`. `FUZZ_READER` names it.
//!
//! `fuzz/run` builds this for libFuzzer. Built plainly, it replays the files that it is given.

#![cfg_attr(feature = "fuzz", no_main)]

use std::sync::LazyLock;
use std::{env, fs};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// This pickle holds one empty tensor, by whose name JNeRF is recognised.
const JNERF: &[u8] = b"\x80\x02}U\x12pos_encoder.m_gridcnumpy\n_frombuffer\n\
    (C\0cnumpy\ndtype\nU\x02f4\x85R(K\x03U\x01<tbK\0\x85U\x01CtRs.";

/// The manifest and the root node of an OCDBT store. Their checksums are right, so that `body` reaches the parser.
fn store_with_root(body: &[u8]) -> [Vec<u8>; 2] {
    let record = |magic: &[u8], body: &[u8]| {
        let checked = [magic, &(body.len() as u64 + 18).to_le_bytes(), &[0, 0], body].concat();
        [&checked[..], &crc32c::crc32c(&checked).to_le_bytes()].concat()
    };
    let node = record(b"\x0c\xdb\x20\xde", body);
    let mut manifest = [&[0; 21][..], b"\x01\x04\0node\x01\x01\0\0\0"].concat();
    leb128::write::unsigned(&mut manifest, node.len() as u64).unwrap();
    [record(b"\x0c\xdb\x3a\x2a", &manifest), node]
}

fn inspect(input: &[u8]) {
    let store = store_with_root(input);
    let files: Vec<(&str, &[u8])> = match env::var("FUZZ_READER").as_deref() {
        // These are told by their content, so the seeds decide which is read.
        Ok("pickle" | "model" | "msgpack") => vec![("model.pt", input)],
        Ok("gin") => vec![
            ("checkpoint_1", include_bytes!("../tests/fixtures/checkpoints/flax-no-directions")),
            ("config.gin", input),
        ],
        // A config is read before the tensors, so one name is enough to reach its reader.
        Ok("python") => vec![("params.pkl", JNERF), ("config.py", input)],
        Ok("yaml") => vec![
            ("step-1.ckpt", include_bytes!("../tests/tiny/nerfstudio/run/nerfstudio_models/step-000000249.ckpt")),
            ("dataparser_transforms.json", include_bytes!("../tests/tiny/nerfstudio/run/dataparser_transforms.json")),
            ("config.yml", input),
        ],
        Ok("colmap") => {
            let at = input.windows(4).position(|window| window == b"@@@@").unwrap_or(input.len());
            let (cameras, images) = (&input[..at], input.get(at + 4..).unwrap_or_default());
            let names =
                if cameras.contains(&0) { ["cameras.bin", "images.bin"] } else { ["cameras.txt", "images.txt"] };
            names.into_iter().zip([cameras, images]).collect()
        }
        Ok("orbax") => vec![("manifest.ocdbt", &store[0]), ("node", &store[1])],
        _ => panic!("set FUZZ_READER to pickle, model, msgpack, orbax, gin, python, yaml or colmap"),
    };
    files.iter().for_each(|(name, bytes)| fs::write(FOLDER.path().join(name), bytes).unwrap());
    let code = raybatch::cli::run(vec!["raybatch".into(), "inspect".into(), FOLDER.path().into()]);
    assert!(code <= 2);
    files.iter().for_each(|(name, _)| fs::remove_file(FOLDER.path().join(name)).unwrap());
}

#[cfg(feature = "fuzz")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| inspect(input));

#[cfg(not(feature = "fuzz"))]
fn main() {
    env::args_os().skip(1).for_each(|path| inspect(&fs::read(path).unwrap()));
}
