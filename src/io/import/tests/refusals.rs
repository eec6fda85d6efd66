//! Files that cannot be used, and what is said about each.

use super::*;

#[test]
fn impostors_are_named_for_what_they_are() {
    let impostors: [(&[u8], &str); 7] = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 2458463\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>Not found</title>", "HTML"),
        (b"", "empty"),
        (b"\x1f\x8b\x08\x00", "unpack"),
        (b"\x80\x04N.", "no named tensors"),
        (b"\x93NUMPY\x01\x00\x10\x00{'descr': '<f8'}", "one NumPy array"),
        (b"plain words", "not a checkpoint"),
    ];
    // The sound but older checkpoint must not be read instead.
    let older = bytes(fixture("flax-no-directions"));
    for (content, phrase) in impostors {
        assert_refused(
            load_folder(&[("checkpoint_1", &older), ("checkpoint_2", content)]),
            &["checkpoint_2: ", phrase],
        );
    }
}

#[test]
fn truncation_is_recognised_in_every_container() {
    for source in [
        tiny("nerf-tf/model_001500.npy"),
        tiny("nerf-pytorch/001500.tar"),
        tiny("nerf-pytorch-legacy/001500.tar"),
        tiny("mip-flax/checkpoint_1500"),
        fixture("../version-1.safetensors"),
    ] {
        let whole = bytes(source);
        for length in [40, 200, whole.len() / 2, whole.len() - 1] {
            assert_refused(load_folder(&[("cut.pt", &whole[..length])]), &["cut.pt: ", "truncated"]);
        }
    }
}

#[test]
fn a_flipped_bit_fails_the_zip_checksum() {
    let mut content = bytes(tiny("mip-pytorch/model.pt"));
    content[10_000] ^= 1;
    assert_refused(load_folder(&[("model.pt", &content)]), &["damaged", "data/1"]);
}

#[test]
fn unknown_layouts_list_their_tensors() {
    assert_refused(load(&fixture("torch-unknown.pt")), &["layout is unknown", "`encoder.fc.weight` [5, 15]"]);
    assert_refused(load(&fixture("torch-variant.tar")), &["variant", "`network_fn_state_dict.uncertainty.bias` [1]"]);
}

#[test]
fn a_nan_is_located_as_the_file_has_it() {
    let phrases = ["torch-nan.tar: ", "`network_fn_state_dict.pts_linears.1.weight` holds NaN at index [2, 4]"];
    assert_refused(load(&fixture("torch-nan.tar")), &phrases);

    let (coarse, mut fine) = (bytes(tiny("nerf-tf/model_001500.npy")), bytes(tiny("nerf-tf/model_fine_001500.npy")));
    let weight = load(&tiny("nerf-tf")).unwrap().model.networks[1].trunk[1].weights[32 + 5];
    let at = fine.windows(4).position(|window| window == weight.to_le_bytes()).unwrap();
    fine[at..at + 4].copy_from_slice(&f32::INFINITY.to_le_bytes());
    let result = load_folder(&[("model_1.npy", &coarse), ("model_fine_1.npy", &fine)]);
    assert_refused(result, &["model_fine_1.npy: ", "`array 2` holds inf at index [1, 5]"]);
}

#[test]
fn half_of_a_pair_is_not_enough() {
    let net = bytes(fixture("tf-no-directions.npy"));
    assert_refused(load_folder(&[("model_fine_5.npy", &net)]), &["put model_5.npy beside it"]);
    let files = [("model_5.npy", net.as_slice()), ("args.txt", b"N_importance = 64")];
    assert_refused(load_folder(&files), &["N_importance = 64", "put model_fine_5.npy beside it"]);
    let net = bytes(fixture("torch-no-directions-no-encoding.tar"));
    assert_refused(load_folder(&[("5.tar", &net), files[1]]), &["N_importance = 64", "no fine network"]);
}

#[test]
fn a_folder_must_have_one_latest_checkpoint() {
    let net = bytes(fixture("mip-torch-wrapped.pt"));
    assert_refused(load_folder(&[("notes.txt", b"none yet")]), &["holds no checkpoint"]);
    assert_refused(load_folder(&[("model.pt", &net), ("model_fine.pt", &net)]), &["model.pt", "model_fine.pt"]);
    assert_refused(load(&fixture("absent")), &["absent: ", "check the path"]);
}
