// An array of 16-byte elements that is kept in a texture. src/backend/gpu/texture.rs says why.

alias Texels = texture_storage_2d<rgba32uint, read>;
const ROW_TEXELS = 1024u;

fn texel_at(index: u32) -> vec2u {
    return vec2u(index % ROW_TEXELS, index / ROW_TEXELS);
}
