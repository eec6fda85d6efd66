// Ends every compute pass, so that the host can tell whether all of them ran. src/backend/gpu/stamp.rs keeps the same
// count. One thread does this.

struct Stamp {
    count: u32,
    // The commands that upload also clear this.
    has_no_upload: u32,
}

@group(0) @binding(0) var<storage, read_write> stamp: Stamp;

@compute @workgroup_size(1)
fn main() {
    stamp.count += 2u - stamp.has_no_upload;
    stamp.has_no_upload = 1u;
}
