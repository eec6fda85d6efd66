//! Runs the cases in `inputs` and `faults` of `$RAYBATCH_TEST_DATA`: small inputs of the kinds that users bring, each with its result.
//! The scores that instant-ngp and nerfstudio print for the golden cases are checked here too.

use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "needs the real scenes"]
fn real_scenes_every_input_case_holds() {
    let cases = ["inputs", "faults"].into_iter().flat_map(|folder| real().join(folder).read_dir().unwrap());
    let cases = Vec::from_iter(cases.map(|entry| entry.unwrap().path()));
    let (mut check, sandbox) = (Command::new("python3"), Sandbox::new());
    check.arg(real().join("tools/check")).args(["--bin", env!("CARGO_BIN_EXE_raybatch")]);
    check.args(cases.iter().filter(|case| case.is_dir())).env("RAYBATCH_CACHE_DIR", sandbox.path("cache"));
    let output = check.output().unwrap();
    assert!(output.status.success(), "{}{}", String::from_utf8_lossy(&output.stdout), stderr(&output));
}

#[test]
#[ignore = "needs the real scenes"]
fn real_scenes_protocols_give_the_scores_that_their_programs_print() {
    let sandbox = Sandbox::new();
    for (folder, protocol, key) in [("ngp", "instant-ngp", "run_py"), ("nerfstudio", "nerfstudio", "ns_eval")] {
        let cases = real().join("golden").join(folder).join("cases").read_dir().unwrap();
        let cases = Vec::from_iter(
            cases.map(|it| read_json(it.unwrap().path().join("case.json"))).filter(|it| it[key].is_object()),
        );
        assert!(!cases.is_empty());
        for case in cases {
            let [model, data, args] = ["model", "data", "args"].map(|key| case[key].as_str().unwrap());
            let line = format!("eval --model @real/{model} --data @real/{data} {args} --exact --device cpu --no-html");
            let message = sandbox.fails(&line, 0, &[&format!("use --protocol {protocol}")]);
            assert!(!message.contains("background is probably wrong"), "{model}: {message}");
            let view = sandbox.json(&format!("{line} --protocol {protocol}"))["views"][0].take();
            let [psnr, ssim] = ["psnr", "ssim"].map(|score| (number(&view[score]) - number(&case[key][score])).abs());
            assert!(psnr < 0.005 && ssim < 1e-4, "{model}: {view}, not {}", case[key]);
        }
    }
}
