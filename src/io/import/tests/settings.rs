//! Gin and ConfigArgParse files, as people write them.

use super::*;

/// Beside a net of depth 9 and width 5, with skips every 4 layers, 3 octaves and 2 view layers.
fn with_gin(files: &[(&str, &str)]) -> Result<Checkpoint> {
    let net = bytes(fixture("flax-heads-take-skip"));
    let files = files.iter().map(|&(name, text)| (name, text.as_bytes()));
    load_folder(&files.chain([("checkpoint_1", net.as_slice())]).collect::<Vec<_>>())
}

/// Beside nets of 3 x 5 and 4 x 7, with 2 and 1 octaves.
fn with_args(name: &str, text: &[u8]) -> Result<Settings> {
    Ok(load_folder(&[("1.tar", &bytes(fixture("torch-bf16-compiled.tar"))), (name, text)])?.model.stated)
}

#[test]
fn gin_syntax_is_understood() {
    let text = "\u{feff}import internal.models\r\n\
        # MipNerfModel.num_levels = 9\r\n\
        N = %M  # it's a macro (\r\n\
        M/macro.value = 1_0\r\n\
        Config.batching = 'a # b ('\r\n\
        Config.lr_init = [\r\n  1,  # one\r\n]\r\n\
        Config.far = 1\r\n\
        internal.utils.Config.far = \\\r\n    65e-1\r\n\
        train/Config.far = 3\r\n\
        MipNerfModel:\r\n  num_samples = %N\r\n\r\n  disable_integration=True\r\n\
        MipNerfModel.density_activation = @jax.nn.softplus\r\n\
        MipNerfModel.ray_shape = \"cone\"\r\n\
        MipNerfModel.min_deg_point = 2\r\nMipNerfModel.max_deg_point = 5\r\nMipNerfModel.deg_view = 2\r\n\
        MLP.net_depth = 9\r\nMLP.skip_layer = 4\r\nMLP.net_depth_condition = 2\r\nMLP.net_activation = @relu";
    let model = with_gin(&[("config.gin", text)]).unwrap().model;
    let expected = Settings {
        samples: Some(10),
        far: Some(6.5),
        integrate: Some(false),
        density_activation: Some(Activation::Softplus),
        ray_shape: Some(RayShape::Cone),
        ..Settings::default()
    };
    assert_eq!(model.stated, expected);
    assert_eq!(model.networks[0].position.octaves(), 2..5);
}

#[test]
fn gin_files_may_override_by_inclusion_or_agree() {
    let base = ("base.gin", "Config.near = 1\nConfig.far = 2");
    let run = ("run.gin", "include 'configs/base.gin'\nConfig.far = 3");
    let checkpoint = with_gin(&[base, run, ("same.gin", "Config.far = 3.0")]).unwrap();
    let Settings { near, far, .. } = checkpoint.model.stated;
    assert_eq!((near, far, checkpoint.files.len()), (Some(1.0), Some(3.0), 4));
    assert_refused(with_gin(&[base, ("other.gin", "Config.far = 3")]), &["other.gin: line 1", "base.gin says `2`"]);
}

#[test]
fn gin_that_cannot_be_honoured_is_refused() {
    for (text, phrase) in [
        ("MLP.net_activation = @flax.nn.sigmoid", "it is relu"),
        ("MipNerfModel.rgb_activation = @flax.nn.relu", "it is sigmoid"),
        ("MipNerfModel.density_activation = @exp", "relu or softplus"),
        ("MLP.net_width = 256", "tensors give 5"),
        ("MLP.skip_layer = 2", "skips elsewhere"),
        ("MLP.skip_layer = 0", "skips elsewhere"),
        ("MipNerfModel.use_viewdirs = False", "contradicts"),
        ("MipNerfModel.max_deg_point = 16", "tensors give 3"),
        ("MipNerfModel.min_deg_point = -1", "whole number"),
        ("MipNerfModel.num_sample = 64", "did you mean `MipNerfModel.num_samples`"),
        ("Config.near = nan", "finite"),
        ("Config.near = %A\nA = %A", "%A"),
        ("Config.near = (1", "never closed"),
        ("Config.near 2", "not a gin statement"),
        ("include 'gone.gin'", "missing"),
    ] {
        assert_refused(with_gin(&[("config.gin", &format!("\n{text}"))]), &["config.gin: line 2", phrase]);
    }
    assert_refused(with_gin(&[("a.gin", "include 'a.gin'")]), &["includes itself"]);
    assert_refused(with_gin(&[("a.gin", "MipNerfModel.min_deg_point = 22")]), &["25 octaves", "limit is 24"]);
}

#[test]
fn args_are_understood() {
    let text = "N_importance = 16\nN_samples = 8\ndataset_type = llff\nft_path = None\nlindisp = True\nmultires = 2\n\
        multires_views = 1\nnetdepth = 3\nnetwidth_fine = 7\nno_ndc = False\nspherify = False\nwhite_bkgd = False\n";
    let ndc = Settings {
        samples: Some(8),
        fine_samples: Some(16),
        ndc: Some(true),
        lindisp: Some(false),
        background: Some([0.0; 3]),
        ..Settings::default()
    };
    assert_eq!(with_args("args.txt", text.as_bytes()).unwrap(), ndc);
    let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(with_args("args.txt", &utf16).unwrap(), ndc);

    let text = "\u{feff}N_samples: 8 # few\r\n; N_samples = 1\r\n--N_importance 16\r\ndataset_type='llff'\r\nno_ndc\r\n\
        lindisp = yes\r\nwhite_bkgd\r\n";
    let world = Settings { ndc: Some(false), lindisp: Some(true), background: Some([1.0; 3]), ..ndc };
    assert_eq!(with_args("config.txt", text.as_bytes()).unwrap(), world);
}

#[test]
fn args_that_cannot_be_honoured_are_refused() {
    for (text, phrase) in [
        ("netdepth_fine = 8", "tensors give 4"),
        ("multires = 10", "tensors give 2"),
        ("i_embed = -1", "contradicts"),
        ("N_samples = many", "whole number"),
    ] {
        assert_refused(with_args("args.txt", text.as_bytes()), &["args.txt: line 1", phrase]);
    }
}
