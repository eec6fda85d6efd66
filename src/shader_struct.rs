//! Structs that the host and the shaders share. Each is written once, in Rust, and its WGSL is made from that.

/// A type that a field of such a struct may have.
pub(crate) trait ShaderType {
    /// Its name in WGSL.
    const NAME: &str;
}

/// A `u32` that shaders change atomically.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Atomic(pub u32);

macro_rules! shader_types {
    ($($rust:ty => $name:expr),* $(,)?) => {
        $(impl $crate::shader_struct::ShaderType for $rust {
            const NAME: &str = $name;
        })*
    };
}

// A uniform's arrays must have elements of 16 bytes.
shader_types! {
    u32 => "u32", [u32; 2] => "vec2u", [u32; 3] => "vec3u", [u32; 256] => "array<vec4u, 64>", Atomic => "atomic<u32>",
    f32 => "f32", [f32; 2] => "vec2f", [f32; 3] => "vec3f", [f32; 4] => "vec4f", [f32; 12] => "array<vec4f, 3>",
    [[f32; 4]; 3] => "mat3x3f",
}

/// Declares structs of plain data, each with a function `wgsl` that gives its declaration for shaders. WGSL aligns
/// vectors more strictly than Rust does, so a struct fills its gaps with fields whose names start with `padding`. Shaders
/// do not see those. A test compares the two layouts.
macro_rules! shader_structs {
    ($($(#[$attribute:meta])* $visibility:vis struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        $visibility struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl $name {
            pub(crate) fn wgsl() -> String {
                use $crate::shader_struct::{ShaderType, declaration};
                let fields = [$((stringify!($field), <$type>::NAME, std::mem::offset_of!(Self, $field))),*];
                declaration(Self::NAME, &fields, size_of::<Self>())
            }
        }

        $crate::shader_struct::shader_types!($name => stringify!($name));
    )*};
}
pub(crate) use {shader_structs, shader_types};

/// Each field has a name, a type and an offset.
pub(crate) fn declaration(name: &str, fields: &[(&str, &str, usize)], size: usize) -> String {
    let fields = Vec::from_iter(fields.iter().filter(|(name, ..)| !name.starts_with("padding")));
    let ends = fields.iter().skip(1).map(|(.., offset)| *offset).chain([size]);
    let lines = fields
        .iter()
        .zip(ends)
        .map(|((name, kind, offset), end)| format!("    @size({}) {name}: {kind},\n", end - offset));
    format!("struct {name} {{\n{}}}\n", String::from_iter(lines))
}
