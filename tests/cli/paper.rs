//! `table` and `figure`, and the tutorial that leads to them.

use image::RgbImage;
use serde_json::{Value, json};

use crate::support::*;

const QUICK: &str = "--exact --samples 8 --device cpu";

/// Writes two photographs in `scene`, and scores renders that are darker than them by these levels into `label-scene`.
fn scored(sandbox: &Sandbox, label: &str, scene: &str, levels: [u8; 2], flags: &str) -> Value {
    for (index, level) in levels.into_iter().enumerate() {
        let grey = 200 + 10 * index as u8 + scene.len() as u8;
        for (folder, grey) in [(scene, grey), (label, grey - level)] {
            let path = format!("{folder}/r_{index}.png");
            sandbox.write(&path, "");
            RgbImage::from_pixel(32, 32, [grey; 3].into()).save(sandbox.path(&path)).unwrap();
        }
    }
    sandbox.json(&format!("compare {label} {scene} --device cpu --out {label}-{scene} {flags}"))
}

/// The cells of a Markdown table's first row that starts with this label.
fn row(table: &str, label: &str) -> Vec<String> {
    let cells = |line: &str| Vec::from_iter(line.split('|').map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()));
    table.lines().map(cells).find(|cells| cells.first().is_some_and(|first| first == label)).unwrap().split_off(1)
}

#[test]
fn a_table_has_methods_by_scenes_with_means_and_paired_differences() {
    let sandbox = Sandbox::new();
    for (label, scene, levels) in
        [("a", "fox", [10, 10]), ("a", "lego", [1, 1]), ("b", "fox", [1, 2]), ("b", "lego", [2, 4])]
    {
        scored(&sandbox, label, scene, levels, "");
    }
    scored(&sandbox, "c", "fox", [100, 100], "");
    let runs = "a-fox a-lego/report.json b-fox b-lego c-fox";
    let table = sandbox.prints(&format!("table {runs} --against a"), 0);
    // A difference of one level is 48.13 dB.
    assert_eq!(row(&table, "PSNR ↑"), ["fox", "lego", "mean"]);
    assert_eq!(row(&table, "a"), ["*28.13*", "**48.13**", "38.13"]);
    assert_eq!(row(&table, "b"), ["**45.12**", "39.10", "**42.11**"]);
    assert_eq!(row(&table, "c"), ["8.13", "-", "-"]);
    // Each scene's two differences are 6.02 dB apart, and t is 12.706 for one degree of freedom and 4.303 for two.
    let differences = table.split_once("PSNR against a").unwrap().1;
    assert_eq!(row(differences, "b"), ["+16.99 ± 38.25", "-9.03 ± 38.25", "+3.98 ± 9.16"]);

    sandbox.prints(&format!("table {runs} --out table.csv"), 0);
    // The renders of c are far too dark, and its run's warning about that is a note of the table.
    let csv = sandbox.text("table.csv");
    assert!(csv.starts_with("metric,method,fox,lego,mean,notes\npsnr,a,28.130") && csv.contains("c on fox: "), "{csv}");
    sandbox.fails(&format!("table {runs} --against A"), 2, &["did you mean `a`?"]);
    sandbox.fails("table a-fox a-fox/report.json", 2, &["given twice"]);
    sandbox.fails("table a-fox --out a-fox/scores.csv", 2, &["scores.csv", "in the way"]);
    assert_eq!(sandbox.json("table a-fox table.csv"), sandbox.json("table a-fox"));
    sandbox.fails("table table.csv", 1, &["table.csv", "give a report.json"]);

    // Leaving out the view that is perfect would put the better method behind.
    scored(&sandbox, "d", "fox", [0, 2], "");
    assert_eq!(row(&sandbox.prints("table b-fox d-fox", 0), "d"), ["**inf**", "**inf**"]);
    sandbox.fails("table @tiny/spheres/transforms_test.json", 1, &["transforms_test.json", "not a report"]);
}

#[test]
fn a_table_finds_the_runs_below_a_folder_and_names_orders_and_quotes_them() {
    let sandbox = Sandbox::new();
    for (label, level) in [("a", 1), ("b", 2), ("c", 10)] {
        for scene in ["fox", "lego"] {
            scored(&sandbox, label, scene, [level; 2], &format!("--out all/{label}/{scene}"));
        }
    }
    sandbox.write("all/notes.json", "{\"about\": \"not a run\"}");
    sandbox.write("all/d/fox/progress.jsonl", "");
    sandbox.write("papers.csv", "\u{feff}Method;Scene;PSNR;source\r\nNeRF;Lego;45,5;A et al.\r\nNeRF;Fox;46,5;A et al.\r\nOld;mean;20;\r\n;;;\r\n");
    sandbox.fails("table all", 0, &["left out", "all/d/fox", "unfinished"]);
    let table = sandbox.prints(
        "table all --quote papers.csv --rename a=x=1 --rename fox=Fox --methods NeRF,b,x=1 --scenes lego,Fox",
        0,
    );
    let names = Vec::from_iter(table.lines().take(5).map(|line| line.split('|').nth(1).unwrap().trim()));
    assert_eq!([names[2], names[3], names[4]], ["NeRF†", "b", "x=1"]);
    assert_eq!(
        [row(&table, "PSNR ↑"), row(&table, "NeRF†")],
        [["lego", "Fox", "mean"], ["*45.50*", "*46.50*", "*46.00*"]]
    );
    let phrases =
        ["Protocol: mipnerf. Size: 32 x 32. Background: white. Sampling: not stated.", "Quoted", "NeRF from A et al."];
    assert!(phrases.iter().all(|it| table.contains(it)) && !table.contains("Old"), "{table}");

    let summary = sandbox.prints("table all --summary --quote papers.csv --rename all/c=third", 0);
    assert_eq!([row(&summary, "method"), row(&summary, "Old†")], [["PSNR ↑", "SSIM ↑"], ["20.00", "-"]]);
    assert_eq!([&row(&summary, "a")[0], &row(&summary, "third")[0]], ["**48.13**", "28.13"]);
    for name in ["summary.md", "summary.tex", "summary.csv"].repeat(2) {
        sandbox.prints(&format!("table all --summary --against a --out {name}"), 0);
    }
    // Two methods of one name keep a row each, over all their scenes.
    assert_eq!(row(&sandbox.prints("table all --rename a=b", 0), "b (a)").len(), 3);
    sandbox.fails("table all --rename legos=L", 2, &["did you mean `lego`?"]);
    sandbox.fails("table all --methods a,e", 2, &["no run has the method `e`"]);
    sandbox.write("papers.csv", "method,scene,psnr\nNeRF,Lego,20\nNeRF,Foxes,21\nNeRF,Avg.,22");
    let renamed = "table all --quote papers.csv --rename lego=Bulldozer --scenes Bulldozer,fox";
    assert_eq!(row(&sandbox.prints(renamed, 0), "NeRF†"), ["20.00", "-", "22.00"]);
    sandbox.fails(renamed, 0, &["left out: Foxes"]);
    sandbox.write("papers.csv", "method,scene,ssim\nNeRF,lego,96.1");
    sandbox.fails("table all --quote papers.csv", 1, &["line 2", "percent"]);
    std::fs::write(sandbox.path("papers.csv"), b"method,scene,psnr\nM\xfcller,lego,30").unwrap();
    sandbox.fails("table all --quote papers.csv", 1, &["papers.csv", "CSV UTF-8"]);
    sandbox.write("papers.csv", "method,scene,lpips\nNeRF,lego,0.1");
    sandbox.fails("table all --quote papers.csv", 1, &["papers.csv", "which network", "lpips_vgg"]);
}

#[test]
fn a_table_refuses_what_was_not_scored_alike() {
    let sandbox = Sandbox::new();
    let eval = |flags: &str| sandbox.json(&format!("eval --model @tiny/models/mip-flax {QUICK} --no-html {flags}"));
    eval("--data @tiny/spheres --label first --out first");
    sandbox.copy("spheres", "copy/spheres");
    let path = sandbox.path("copy/spheres/test/r_1.png");
    image::open(&path).unwrap().fliph().save(&path).unwrap();
    for (flags, phrase) in [
        ("--downscale 2", "the size is"),
        ("--background black", "the background is"),
        ("--protocol skimage", "the protocol is mipnerf for first on spheres, and skimage for"),
        ("--protocol skimage --scene-name other", "the protocol is"),
        ("--crop 0,0,12,12", "the crop is"),
        ("--views 0", "the number of photographs is 2"),
        ("--data copy/spheres", "the photograph of view r_1"),
    ] {
        eval(&format!("--data @tiny/spheres {flags}"));
        sandbox.fails("table first out", 2, &[phrase, "--mixed"]);
        assert!(sandbox.prints("table first out --mixed", 0).split_once("Not comparable").unwrap().1.contains(phrase));
    }
    sandbox.json("compare first/rgb --data @tiny/spheres --every 1 --device cpu --out compared");
    assert!(!sandbox.prints("table first compared", 0).contains("subset"));
    eval("--data @tiny/spheres --label first");
    assert_eq!(row(&sandbox.prints("table first out", 0), "first (out)").len(), 2);
}

#[test]
fn a_table_reads_older_reports_and_other_programs_results() {
    let sandbox = Sandbox::new();
    scored(&sandbox, "ours", "lego", [1, 1], "--protocol nerfstudio");
    let results = json!({"psnr": 30.5, "psnr_std": 1.0, "ssim": 0.9, "lpips": 0.05});
    sandbox.write(
        "ns.json",
        json!({"experiment_name": "lego", "method_name": "nerfacto", "results": results}).to_string(),
    );
    let table = sandbox.prints("table ours-lego ns.json", 0);
    assert_eq!(row(&table, "nerfacto"), ["30.50", "30.50"]);
    assert!(table.contains("LPIPS (AlexNet) ↓") && table.contains("do not all say which photographs"), "{table}");
    sandbox.write("splatfacto.json", sandbox.text("ns.json").replace("nerfacto", "splatfacto"));
    sandbox.fails("table ns.json splatfacto.json", 2, &["mipnerf for splatfacto"]);

    // These are the floats 30 and 32, and then 31 and 33.
    for (method, mean, raw) in [("zipnerf", 31.0, "AADwQQAAAEI="), ("splat", 32.0, "AAD4QQAABEI=")] {
        let file = json!({
            "render_dataset_metadata": {"scene": "lego"}, "nb_info": {"method": method}, "evaluation_protocol": "nerf",
            "metrics": {"psnr": mean}, "metrics_raw": {"psnr": raw}, "ground_truth_sha256": "ab",
        });
        sandbox.write(&format!("{method}.json"), file.to_string());
    }
    assert!(sandbox.prints("table zipnerf.json splat.json --against zipnerf", 0).contains("+1.00 ± 0.00"));
    sandbox.fails("table zipnerf.json ns.json", 2, &["nerfbaselines for zipnerf"]);

    sandbox.write("old/report.json", sandbox.text("ours-lego/report.json"));
    sandbox.edit_json("old/report.json", |it| {
        it.as_object_mut().unwrap().retain(|key, _| key != "label" && key != "scene")
    });
    assert_eq!(row(&sandbox.prints("table ours-lego old", 0), "old"), ["**48.13**", "**48.13**"]);
}

#[test]
fn a_table_pairs_the_views_of_gaussian_splattings_results() {
    let sandbox = Sandbox::new();
    for (method, mean, views) in
        [("a", 21, json!({"0.png": 20, "1.png": 22})), ("b", 23, json!({"1.png": 24, "0.png": 22}))]
    {
        let results = json!({"ours_7000": {"PSNR": 10}, "ours_30000": {"PSNR": mean, "LPIPS": 0.25}});
        sandbox.write(&format!("{method}/room/results.json"), results.to_string());
        sandbox.write(&format!("{method}/room/per_view.json"), json!({"ours_30000": {"PSNR": views}}).to_string());
    }
    let table = sandbox.prints("table a/room b/room/results.json --against a/ours_30000", 0).replace('\\', "");
    assert_eq!([row(&table, "b/ours_30000"), row(&table, "b/ours_7000")], [["**23.00**"; 2], ["10.00"; 2]]);
    assert!(["+2.00 ± 0.00", "LPIPS (VGG)", "do not all say"].iter().all(|it| table.contains(it)), "{table}");
    assert_eq!(sandbox.json("table a/room/per_view.json")["blocks"][0]["rows"][0]["cells"][0]["value"], 21.0);
    scored(&sandbox, "ours", "room", [1, 1], "");
    sandbox.fails("table a/room ours-room", 2, &["the protocol is 3dgs"]);
}

#[test]
fn a_report_of_as_many_views_as_a_dataset_may_have_is_read_back_and_paired() {
    let sandbox = Sandbox::new();
    // A real view takes over 700 bytes. Spaces stand for the fields that do not matter here, and are quicker to read.
    for (label, psnr, padding) in [("a", 30, " ".repeat(700)), ("b", 31, String::new())] {
        let view = |index| {
            format!(
                r#"{{"name":"{label}{index}","index":0,"width":1,"height":1,"photo_hash":"{index}","psnr":{psnr}}}"#
            )
        };
        let views = Vec::from_iter((0..100_000).map(view)).join(&format!(",{padding}"));
        let report = format!(r#"{{"format":1,"scene":"s","mean":{{"psnr":{psnr}}},"views":[{views}]}}"#);
        sandbox.write(&format!("{label}/report.json"), report);
    }
    assert!(sandbox.prints("table a b --against a", 0).contains("+1.00 ± 0.00"));
}

#[test]
fn insets_go_where_the_methods_differ_most() {
    let sandbox = Sandbox::new();
    scored(&sandbox, "a", "lego", [20, 20], "");
    let mut render = image::open(sandbox.path("a/r_0.png")).unwrap().into_rgb8();
    render[(25, 6)].0 = [0, 0, 0];
    render.save(sandbox.path("a/r_0.png")).unwrap();
    sandbox.json("compare a lego --device cpu --label b --out b-lego");

    let figure = sandbox.json("figure a-lego b-lego --rows error --out figure.png");
    let [x, y, side] = ["x", "y", "width"].map(|key| number(&figure["views"][0]["insets"][0][key]));
    assert!((x..x + side).contains(&25.0) && (y..y + side).contains(&6.0) && side == 8.0, "{figure}");
    assert_eq!(figure["error_scale"], 0.1);
    assert_eq!(json!(image::image_dimensions(sandbox.path("figure.png")).unwrap()), figure["size"]);

    let figure = sandbox.json("figure a-lego b-lego --view r_1 --view r_0 --inset 1,2,3,4 --out figure.svg");
    assert_eq!(figure["views"][1]["insets"], json!([{"x": 1, "y": 2, "width": 3, "height": 4}]));
    sandbox.fails("figure a-lego --inset 30,0,3,3 --out figure.png", 2, &["not inside", "32 x 32"]);
    sandbox.fails("figure a-lego --view r1 --out figure.png", 2, &["did you mean `r_1`?"]);
    sandbox.fails("figure a-lego --out figure.jpg", 2, &[".png or .svg"]);
    sandbox.fails("figure a-lego --out a-lego/report_files/rgb-r_0.png", 2, &["rgb-r_0.png", "in the way"]);
}

#[test]
fn depth_that_is_read_back_from_its_picture_has_the_colours_of_the_raw_values() {
    let sandbox = Sandbox::new();
    let figures = ["", "--outputs rgb,depth --raw npy"].map(|flags| {
        sandbox.json(&format!("eval --model @tiny/models/mip-flax --data @tiny/spheres --views 0 {QUICK} {flags}"));
        let figure = sandbox.json("figure out --rows depth --out figure.png");
        (figure["views"][0]["depth_range"].clone(), image::open(sandbox.path("figure.png")).unwrap().into_rgb8())
    });
    let [(of_picture, picture), (of_values, values)] = &figures;
    assert!(
        (0..2).all(|end| (number(&of_picture[end]) / number(&of_values[end]) - 1.0).abs() < 0.01),
        "{of_picture} {of_values}"
    );
    let n_unlike = picture.iter().zip(values.iter()).filter(|(a, b)| a.abs_diff(**b) > 16).count();
    assert!(n_unlike < picture.len() / 200, "{n_unlike}");

    sandbox.json(&format!("eval --model @tiny/models/nerf-tf --data @tiny/spheres {QUICK} --downscale 2 --out small"));
    sandbox.fails("figure out small --out figure.png", 2, &["14 x 10", "28 x 20"]);
    sandbox.json(&format!("eval --model @tiny/models/nerf-tf --data @tiny/spheres {QUICK} --no-html --out bare"));
    sandbox.fails("figure bare --out figure.png", 1, &["no photograph", "--outputs rgb,truth"]);
}

#[test]
#[cfg(unix)]
fn the_tutorials_commands_run() {
    let (sandbox, tutorial) = (Sandbox::new(), std::fs::read_to_string(project().join("docs/tutorial.md")).unwrap());
    let script = String::from_iter(tutorial.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()));
    // The viewer runs until it is stopped, and the other commands are given less to do.
    let lines =
        script.lines().filter(|line| !line.starts_with("raybatch view")).map(|line| match line.split(' ').nth(1) {
            Some("demo" | "eval") => format!("{line} --downscale 8\n"),
            Some("train") => {
                line.replace("--seconds 60", "--steps 30 --table-size 12 --samples-per-step 4096 --downscale 8") + "\n"
            }
            Some("mesh") => format!("{line} --resolution 16\n"),
            _ => format!("{line}\n"),
        });
    sandbox.shell(&String::from_iter(lines).replace("--min-psnr 30", "--min-psnr 10"));
    assert!(sandbox.text("gates.xml").contains(r#"tests="2" failures="0""#) && sandbox.path("toy.png").is_file());
    assert!(sandbox.text("table.tex").contains("mine") && sandbox.path("figure.pdf").is_file());
}
