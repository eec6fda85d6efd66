//! Helpers that run the command in a temporary folder and read what it wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

/// Runs each named function as a test on both back ends. The function takes the value for `--device`.
macro_rules! on_both_back_ends {
    ($($name:ident),* $(,)?) => {
        mod on_cpu {
            $(#[test] fn $name() { super::$name("cpu") })*
        }
        mod on_adapter {
            $(#[test] #[ignore = "needs a wgpu adapter"] fn $name() { super::$name("0") })*
        }
    };
}
pub(crate) use on_both_back_ends;

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A temporary working folder that has its own caches of occupancy grids and of LPIPS's weights.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// A word in `line` may start with `@project`, with `@tiny` for `tests/tiny`, or with `@real` for the real scenes.
    pub fn command(&self, line: &str) -> Command {
        let expand = |word: &str| match word.split_once('/') {
            Some(("@tiny", rest)) => project().join("tests/tiny").join(rest),
            Some(("@project", rest)) => project().join(rest),
            Some(("@real", rest)) => real().join(rest),
            _ => word.into(),
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_raybatch"));
        command.args(line.split_whitespace().map(expand)).current_dir(&self.0);
        command.env("RAYBATCH_CACHE_DIR", self.path("cache"));
        command.env("TORCH_HOME", self.path("torch")).env("HF_HUB_CACHE", self.path("hub"));
        command
    }

    /// Copies the files of a folder in `tests/tiny`, and those of its subfolders.
    pub fn copy(&self, tiny: &str, name: &str) {
        for entry in project().join("tests/tiny").join(tiny).read_dir().unwrap().map(Result::unwrap) {
            let [from, to] = [tiny, name].map(|folder| format!("{folder}/{}", entry.file_name().display()));
            if entry.path().is_dir() { self.copy(&from, &to) } else { self.write(&to, fs::read(entry.path()).unwrap()) }
        }
    }

    pub fn edit_json(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut value = read_json(self.path(name));
        edit(&mut value);
        self.write(name, value.to_string());
    }

    pub fn json(&self, line: &str) -> Value {
        let output = self.command(line).arg("--json").output().unwrap();
        assert!(output.status.success(), "{line}: {}", stderr(&output));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Checks the exit code, and returns what the command printed on stdout.
    pub fn prints(&self, line: &str, code: i32) -> String {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {}", stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a script that finds `raybatch` on its `PATH`. Every command in it must succeed.
    #[cfg(unix)]
    pub fn shell(&self, script: &str) {
        let folder = Path::new(env!("CARGO_BIN_EXE_raybatch")).parent().unwrap();
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-ec", script])
            .current_dir(&self.0)
            .env("PATH", folder)
            .env("RAYBATCH_CACHE_DIR", self.path("cache"));
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", stderr(&output));
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Checks the exit code and that the message has every phrase, and returns the message.
    pub fn fails(&self, line: &str, code: i32, phrases: &[&str]) -> String {
        let output = self.command(line).output().unwrap();
        let message = stderr(&output);
        assert_eq!(output.status.code(), Some(code), "{line}: {message}");
        assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{line}: {message}");
        message
    }

    /// Reads every file in the subfolders of a run's folder, and gives each under its path there. There must be one.
    pub fn outputs(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let list = |folder: PathBuf| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        let root = self.path(folder);
        let files = Vec::from_iter(list(root.clone()).flat_map(list));
        assert!(!files.is_empty(), "{folder} holds no output");
        files.iter().map(|file| (file.strip_prefix(&root).unwrap().to_owned(), fs::read(file).unwrap())).collect()
    }
}

pub fn real() -> PathBuf {
    std::path::absolute(std::env::var_os("RAYBATCH_TEST_DATA").expect("RAYBATCH_TEST_DATA names no folder")).unwrap()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn read_npy(path: impl AsRef<Path>) -> (Vec<u64>, Vec<f32>) {
    let file = npyz::NpyFile::new(fs::File::open(path).unwrap()).unwrap();
    (file.shape().to_vec(), file.into_vec().unwrap())
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
