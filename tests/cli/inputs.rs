//! Runs the cases in `$RAYBATCH_TEST_DATA/inputs`: small inputs of the kinds that users bring, each with its result.

use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "needs the real scenes"]
fn real_scenes_every_input_case_holds() {
    let cases = Vec::from_iter(real().join("inputs").read_dir().unwrap().map(|entry| entry.unwrap().path()));
    let (mut check, sandbox) = (Command::new("python3"), Sandbox::new());
    check.arg(real().join("tools/check")).args(["--bin", env!("CARGO_BIN_EXE_raybatch")]);
    check.args(cases.iter().filter(|case| case.is_dir())).env("RAYBATCH_CACHE_DIR", sandbox.path("cache"));
    let output = check.output().unwrap();
    assert!(output.status.success(), "{}{}", String::from_utf8_lossy(&output.stdout), stderr(&output));
}
