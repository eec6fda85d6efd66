//! The shaders' sources. A stage is plain WGSL: its own file after the shared files that it uses, with `override`
//! constants for the model's parts. Only the MLP's kernels are templates.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value};

use super::handle::{BufferBinding, Handle};
use crate::error::{Error, Result};

/// The values of `override` constants, by name. A shader is given only those that it declares.
pub(super) type Overrides = Vec<(&'static str, f64)>;

/// A name without a value stands for the Rust constant of that name.
macro_rules! overrides {
    ($($name:ident $(= $value:expr)?),* $(,)?) => { Vec::from([$((stringify!($name), f64::from(overrides!(@ $name $($value)?)))),*]) };
    (@ $name:ident $value:expr) => { $value };
    (@ $name:ident) => { $name };
}

macro_rules! wgsl {
    ($name:literal) => {
        include_str!(concat!("../../../shaders/", $name, ".wgsl"))
    };
}

/// Makes the [`Shader`] of one stage from its file, and from the files that it uses besides `common/layout`.
macro_rules! stage {
    ($name:literal $(, $shared:literal)*) => {
        Shader::new($name, concat!(wgsl!("common/layout"), $(wgsl!($shared),)* wgsl!($name)).into())
    };
}
pub(super) use {overrides, stage, wgsl};

#[derive(Clone)]
pub(super) enum Size {
    Fixed(usize, usize),
    /// The dispatch has this many threads for each item. They are told apart by `y`.
    PerItem(usize),
    /// The size is read from this entry of the buffer that `schedule.wgsl` fills.
    Queue(Handle<[u32; 4]>, usize),
}

/// Everything that a [`Program`](super::program::Program) is compiled from.
#[derive(Clone)]
pub(super) struct Shader {
    pub name: &'static str,
    pub source: String,
    pub entry: &'static str,
    pub bindings: Vec<BufferBinding>,
    pub size: Size,
}

impl Shader {
    pub fn new(name: &'static str, source: String) -> Self {
        Self {
            name,
            source: source + &super::layout::declarations(),
            entry: "main",
            bindings: Vec::new(),
            size: Size::PerItem(1),
        }
    }

    /// Fills in the template of an MLP kernel.
    pub fn from_template(name: &'static str, context: Value) -> Result<Self> {
        let source = TEMPLATES.get_template(name).and_then(|template| template.render(context));
        let faulty = |error| Error::device(format!("shader {name} is faulty: {error:#}"), "report this as a bug");
        Ok(Self::new(name, source.map_err(faulty)?))
    }

    /// Adds what an override cannot hold, such as a type or the length of an array.
    pub fn with(self, declarations: &str) -> Self {
        Self { source: self.source + declarations, ..self }
    }

    /// Keeps the overrides that this shader declares, because wgpu refuses any other.
    pub fn declared(&self, overrides: &[(&'static str, f64)]) -> Overrides {
        let is_declared = |name| [":", " ="].iter().any(|end| self.source.contains(&format!("override {name}{end}")));
        overrides.iter().copied().filter(|&(name, _)| is_declared(name)).collect()
    }

    pub fn bind(self, more: &[BufferBinding]) -> Self {
        Self { bindings: [&self.bindings, more].concat(), ..self }
    }

    pub fn over(self, size: Size) -> Self {
        Self { size, ..self }
    }
}

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().unwrap_or_default());
    let sources = [
        ("common/layout.wgsl", wgsl!("common/layout")),
        ("lpips/layout.wgsl", wgsl!("lpips/layout")),
        ("lpips/bindings.wgsl", wgsl!("lpips/bindings")),
        ("mlp/bindings.wgsl", wgsl!("mlp/bindings")),
        ("mlp/features.wgsl", wgsl!("mlp/features")),
        ("mlp/direct.wgsl", wgsl!("mlp/direct")),
        ("mlp/shuffle.wgsl", wgsl!("mlp/shuffle")),
        ("mlp/tiled.wgsl", wgsl!("mlp/tiled")),
        ("mlp/fused.wgsl", wgsl!("mlp/fused")),
        ("mlp/cooperative.wgsl", wgsl!("mlp/cooperative")),
    ];
    environment.set_loader(move |name| Ok(sources.iter().find(|it| it.0 == name).map(|it| it.1.to_owned())));
    environment
});
