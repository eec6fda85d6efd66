//! JNeRF's pickle and config. `tests/cli/conformance.rs` compares its pixels.

use serde_json::json;

use super::*;
use crate::io::dataset::{Dataset, Split};
use crate::io::import::config::python::{self, NOT_DATA};
use crate::io::import::from_arrays;
use crate::model::{Model, Placement, Steps};

const CONFIG: &str = include_str!("../../../../fuzz/seeds/python/jnerf-config");
/// The lengths of tables with 2^14 entries in a level, at an `aabb_scale` of 1 and of 4.
const LEGO: usize = 491_280;
const FOX: usize = 498_208;
/// This byte of the bitfield is a corner of the third cascade, which a box of side 4 reaches.
const CORNER: usize = 2 << 18;

fn text(text: &str) -> Vec<u8> {
    [&[0x8c, text.len() as u8], text.as_bytes()].concat()
}

/// A flat NumPy array inside Jittor's `Var`. It is all zeros, except that a bitfield has one cell at [`CORNER`].
fn var(dtype: &str, n_values: usize) -> Vec<u8> {
    let n_bytes = n_values * dtype[1..].parse::<usize>().unwrap();
    let [count, length] = [n_values, n_bytes].map(|n| (n as u32).to_le_bytes());
    let head = b"cjittor\njittor_core.Var\ncnumpy.core.multiarray\n_reconstruct\n)R(K\x01J";
    let data = Vec::from_iter((0..n_bytes).map(|at| u8::from(dtype == "u1" && at == CORNER)));
    let (dtype, order) = (text(dtype), b"\x85R(K\x03U\x01<tb\x89B");
    [&head[..], &count, b"\x85cnumpy\ndtype\n", &dtype, order, &length, &data, b"tb\x85R"].concat()
}

/// The sampler holds the table again, by a memo reference.
fn params(n_values: usize) -> Vec<u8> {
    let networks = [text("density_mlp.con_weights"), var("f2", 3072), text("rgb_mlp.con_weights"), var("f2", 7168)];
    let model = [text("pos_encoder.m_grid"), var("f2", n_values), b"\x94".into(), networks.concat()];
    let sampler = [text("density_grid_bitfield"), var("u1", 5 << 18), text("model.pos_encoder.m_grid"), b"h\0".into()];
    let dictionary = |name, entries: &[Vec<u8>]| [text(name), b"}(".into(), entries.concat(), b"u".into()].concat();
    [b"\x80\x04}(".into(), dictionary("model", &model), dictionary("sampler", &sampler), b"u.".into()].concat()
}

fn with_config(n_values: usize, more: &str) -> Result<Model> {
    let own = format!("_base_ = ['base.py']\n{more}");
    let files = [("params.pkl", &params(n_values)[..]), ("base.py", CONFIG.as_bytes()), ("own.py", own.as_bytes())];
    load_folder(&files).map(|checkpoint| checkpoint.model)
}

fn box_and_step(model: &Model) -> (f32, f32) {
    let steps = model.sampler.steps().unwrap();
    (steps.crop.max[0] - steps.crop.min[0], steps.max_step / Steps::PAPER_STEP)
}

#[test]
fn without_a_config_the_stock_settings_that_fit_are_taken() {
    let [lego, fox] = [LEGO, FOX].map(|n_values| load_folder(&[("params.pkl", &params(n_values))]).unwrap());
    assert_eq!((box_and_step(&lego.model), box_and_step(&fox.model)), ((1.0, 0.5), (4.0, 128.0)));
    assert!(fox.format == "jnerf" && fox.model.networks[0].position.grid().unwrap().table.is_f16());

    let sizes = [
        ("pos_encoder.m_grid", FOX),
        ("density_mlp.con_weights", 3072),
        ("rgb_mlp.con_weights", 7168),
        ("sampler.density_grid_bitfield", 5 << 18),
    ];
    let mut arrays = sizes.map(|(name, n)| (name.to_owned(), vec![n], vec![0.0; n]));
    arrays[3].2[CORNER] = 1.0;
    assert!(from_arrays(arrays, None).unwrap().model == fox.model);
}

#[test]
fn a_config_is_merged_with_its_base_and_honoured() {
    let model = with_config(
        FOX,
        "hash_func = '(7u * p2) ^ p0 ^ p1*0x10'\nnear_distance = 1 / 4\nbackground_color = [1, 1, 1]\n\
         poses = dict(correct_pose=[-1, -1, 1], scale=0.05, offset={'Car': [-2.0, -.5, 0]}['Car'])\n\
         dataset = dict(train=poses, test=poses)",
    );
    let model = model.unwrap();
    assert_eq!(model.networks[0].position.grid().unwrap().primes, [1, 16, 7]);
    assert_eq!((model.rays.near, model.rays.flips_axes, model.rays.follows_lens), (0.25, [true, false, true], false));
    assert_eq!((box_and_step(&model), model.background.colour), ((4.0, 0.5), [1.0; 3]));
    assert!(matches!(model.placement, Placement::Fixed { scale: 0.05, rigid } if rigid[2][3] == -2.0));
}

#[test]
fn an_llff_capture_is_recentred_reduced_and_split_as_the_config_says() {
    let llff = |more: &str| {
        let both = format!("llff = dict(type='LLFFDataset', aabb_scale=4, scale=9, {more})");
        with_config(FOX, &format!("{both}\ndataset = dict(train=llff, test=llff)"))
    };
    let capture = Dataset::open(&crate::testing::test_file("tiny/spheres-llff")).unwrap();
    let read = |more| capture.as_read_for(&llff(more).unwrap()).unwrap();
    let sizes = |it: Dataset| (it.split(Split::Test).unwrap().len(), it.followed.unwrap().downscale);
    assert_eq!([read(""), read("factor=2, llffhold=2, bd_factor=.75, recenter=True")].map(sizes), [(1, 4), (2, 2)]);

    let model = llff("").unwrap();
    let place =
        |dataset: &Dataset| dataset.place(model.placement, model.dataset.as_ref().unwrap()).map(|it| it.placement);
    let Ok(Placement::Fixed { scale, rigid }) = place(&capture) else { panic!() };
    assert_eq!(scale, 0.33 * capture.forward_facing.unwrap().scale);
    // The cameras' mean position lands in the middle of the cube, and their mean z axis on the second of its axes.
    let sum: glam::DMat4 = capture.views.iter().map(|view| view.world_from_camera).sum();
    let (middle, back) = ((scale * sum.w_axis.truncate() / 3.0).extend(1.0), sum.z_axis.normalize());
    for (row, along) in rigid.map(glam::DVec4::from).into_iter().zip([0.0, 1.0, 0.0]) {
        assert!((row.dot(middle) - 0.5).abs() < 1e-9 && (row.dot(back) - along).abs() < 1e-9);
    }
    let other = place(&Dataset::open(&crate::testing::test_file("tiny/spheres")).unwrap());
    assert!(other.unwrap_err().to_string().contains("poses_bounds.npy"));
    assert_refused(llff("recenter=False"), &["recenter"]);
    assert_refused(llff("bd_factor=None"), &["bd_factor"]);
}

#[test]
fn what_cannot_be_followed_is_refused_by_name() {
    let cases: [(&str, &[&str]); 9] = [
        ("hash_func = 'p0 + p1 * 3 + p2 * 5'", &["own.py: ", "`hash_func = "]),
        ("near_distance = float(input())", &["near_distance", "only Python can evaluate"]),
        ("dataset = dict(train=dict(**other))", &["dataset.train", "plain dictionary"]),
        ("if True:\n    const_dt = False", &["own.py: line 2: ", "runs no code"]),
        ("dataset['train']['scale'] = 2", &["runs no code"]),
        ("dataset = dict(test=dict(scale=2))", &["differ in `scale`"]),
        ("model = dict(type='OriginNeRFNetworks')", &["OriginNeRFNetworks"]),
        ("_base_ = 'absent.py'", &["absent.py"]),
        ("dataset = dict(train=dict(aabb_scale=1))", &["aabb_scale 1", "has 498208 values", "12196240"]),
    ];
    cases.into_iter().for_each(|(more, phrases)| assert_refused(with_config(FOX, more), phrases));
    assert_refused(with_config(FOX + 2, ""), &["has 498210 values", "state `aabb_scale`"]);
    assert_refused(load_folder(&[("params.pkl", &params(FOX)[..5000])]), &["params.pkl: ", "truncated"]);
}

#[test]
fn python_is_data_within_bounds() {
    let names =
        python::parse("import os\na = 1<<3; b = (a, -2**2, 1e-1,\n'#' + \"x\", (2), os.system('ls'))  # c").unwrap();
    assert_eq!(names["b"], json!([8.0, -4.0, 0.1, "#x", 2.0, NOT_DATA]));
    let deep = format!("a = {}{}", "[".repeat(30_000), "]".repeat(30_000));
    for text in [format!("a = 'x'\n{}", "a = a + a\n".repeat(99)), "a = [a, a]\n".repeat(5000), deep] {
        assert!(python::parse(&text).unwrap()["a"].to_string().contains(NOT_DATA));
    }
}
