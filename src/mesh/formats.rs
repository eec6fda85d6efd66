//! Writes a mesh as PLY, OBJ or GLB, a chunk at a time.

use std::io::{self, Write};
use std::path::Path;

use gltf_json::accessor::{ComponentType, GenericComponentType, Type};
use gltf_json::mesh::{Mode, Primitive, Semantic};
use gltf_json::validation::Checked::Valid;
use gltf_json::{Accessor, Buffer, Index, Node, Root, Scene, buffer};

use super::spool::{CHUNK, Spool};
use super::{Face, Job, Mesh, Vertex};
use crate::camera::Bounds;
use crate::error::{Error, Result, Setting};
use crate::io::atomic_file;

/// Every file has this near its start, so that a later run knows that it may replace the file.
pub(crate) const MARK: &str = "made by raybatch mesh";

#[derive(Clone, Copy, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub(crate) enum MeshFormat {
    Ply,
    Obj,
    Glb,
}

/// Where the bytes of a mesh go.
struct Sink<'a> {
    file: &'a mut dyn Write,
    path: &'a Path,
    job: &'a Job<'a>,
}

impl MeshFormat {
    pub fn of(path: &Path) -> Result<Self> {
        let format = path.extension().and_then(|extension| extension.to_str()?.parse().ok());
        format.ok_or_else(|| {
            Error::usage("its name gives no format of mesh", "end it in .ply, .obj or .glb").in_file(path)
        })
    }

    pub fn write(self, path: &Path, mesh: &Mesh, job: &Job<'_>) -> Result<()> {
        atomic_file::try_write(path, |file| {
            let sink = &mut Sink { file, path, job };
            match self {
                Self::Ply => sink.ply(mesh),
                Self::Obj => sink.obj(mesh),
                Self::Glb => sink.glb(mesh),
            }
        })
    }
}

impl Sink<'_> {
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|error| Error::write(self.path, &error))
    }

    fn put_each<T: bytemuck::Pod>(
        &mut self,
        items: &Spool<T>,
        stage: &'static str,
        encode: impl Fn(&mut Vec<u8>, &T) -> io::Result<()>,
    ) -> Result<()> {
        items.for_each_chunk((self.job, stage), CHUNK, |items| {
            let mut bytes = Vec::new();
            items
                .iter()
                .try_for_each(|item| encode(&mut bytes, item))
                .map_err(|error| Error::write(self.path, &error))?;
            self.put(&bytes)
        })
    }

    fn ply(&mut self, Mesh { vertices, faces }: &Mesh) -> Result<()> {
        let floats = ["x", "y", "z", "nx", "ny", "nz"].map(|name| format!("property float {name}\n")).concat();
        let colours = ["red", "green", "blue"].map(|name| format!("property uchar {name}\n")).concat();
        let (n_vertices, n_faces) = (vertices.len(), faces.len());
        let header = format!(
            "ply\nformat binary_little_endian 1.0\ncomment {MARK}\nelement vertex {n_vertices}\n{floats}{colours}\
             element face {n_faces}\nproperty list uchar int vertex_indices\nend_header\n"
        );
        self.put(header.as_bytes())?;
        self.put_each(vertices, "writing vertices", |out, vertex| {
            put_floats(out, vertex.position)?;
            put_floats(out, vertex.normal)?;
            out.write_all(&vertex.colour[..3])
        })?;
        self.put_each(faces, "writing faces", |out, face| out.write_all(&[3]).and_then(|()| put_indices(out, face)))
    }

    /// A colour follows its position, as MeshLab, Blender and trimesh read it.
    fn obj(&mut self, Mesh { vertices, faces }: &Mesh) -> Result<()> {
        self.put(format!("# {MARK}\n").as_bytes())?;
        self.put_each(
            vertices,
            "writing vertices",
            |out, &Vertex { position: [x, y, z], normal: [i, j, k], colour, .. }| {
                let [red, green, blue, _] = colour.map(|channel| f32::from(channel) / 255.0);
                writeln!(out, "v {x} {y} {z} {red:.4} {green:.4} {blue:.4}\nvn {i:.4} {j:.4} {k:.4}")
            },
        )?;
        self.put_each(faces, "writing faces", |out, face| {
            let [a, b, c] = face.map(|index| index + 1);
            writeln!(out, "f {a}//{a} {b}//{b} {c}//{c}")
        })
    }

    fn glb(&mut self, mesh @ Mesh { vertices, faces }: &Mesh) -> Result<()> {
        let (root, n_bytes) = gltf(mesh, self.job)?;
        let mut json = root.to_vec().map_err(|error| Error::write(self.path, &error.into()))?;
        json.resize(json.len().next_multiple_of(4), b' ');
        let Ok(length) = u32::try_from(28 + json.len() as u64 + n_bytes) else {
            let error = Error::usage("the mesh exceeds GLB's limit of 4 GiB", "write a .ply, or give `faces`");
            return Err(error.about([Setting::Faces]).in_file(self.path));
        };
        self.put(
            [*b"glTF", 2u32.to_le_bytes(), length.to_le_bytes(), (json.len() as u32).to_le_bytes(), *b"JSON"]
                .as_flattened(),
        )?;
        self.put(&json)?;
        self.put([(n_bytes as u32).to_le_bytes(), *b"BIN\0"].as_flattened())?;
        self.put_each(vertices, "writing positions", |out, vertex| put_floats(out, vertex.position))?;
        self.put_each(vertices, "writing normals", |out, vertex| put_floats(out, vertex.normal))?;
        // glTF's colours are linear.
        let linear: [f32; 256] = std::array::from_fn(|level| match level as f32 / 255.0 {
            dark @ ..=0.04045 => dark / 12.92,
            light => ((light + 0.055) / 1.055).powf(2.4),
        });
        self.put_each(vertices, "writing colours", |out, vertex| {
            put_floats(out, [0, 1, 2].map(|channel| linear[usize::from(vertex.colour[channel])]))
        })?;
        self.put_each(faces, "writing faces", put_indices)
    }
}

fn put_floats(out: &mut Vec<u8>, floats: [f32; 3]) -> io::Result<()> {
    out.write_all(floats.map(f32::to_le_bytes).as_flattened())
}

fn put_indices(out: &mut Vec<u8>, face: &Face) -> io::Result<()> {
    out.write_all(face.map(u32::to_le_bytes).as_flattened())
}

impl Mesh {
    pub(super) fn bounds(&self, job: &Job<'_>) -> Result<Bounds> {
        let mut bounds = Bounds::EMPTY;
        self.vertices.for_each_chunk((job, "measuring"), CHUNK, |vertices| {
            bounds = vertices.iter().map(|vertex| vertex.position.into()).fold(bounds, Bounds::with);
            Ok(())
        })?;
        Ok(bounds)
    }
}

/// Describes one buffer of positions, normals, colours and faces, in that order. Also returns its length.
fn gltf(mesh: &Mesh, job: &Job<'_>) -> Result<(Root, u64)> {
    let (mut root, mut n_bytes, bounds) = (Root::default(), 0, mesh.bounds(job)?);
    let mut accessor = |n_triples: u64, is_indices: bool, ends: Option<Bounds>| {
        let (count, component, type_, target) = match is_indices {
            true => (3 * n_triples, ComponentType::U32, Type::Scalar, buffer::Target::ElementArrayBuffer),
            false => (n_triples, ComponentType::F32, Type::Vec3, buffer::Target::ArrayBuffer),
        };
        let view = root.push(buffer::View {
            buffer: Index::new(0),
            byte_length: (12 * n_triples).into(),
            byte_offset: Some(n_bytes.into()),
            byte_stride: None,
            target: Some(Valid(target)),
            extensions: None,
            extras: Default::default(),
        });
        n_bytes += 12 * n_triples;
        root.push(Accessor {
            buffer_view: Some(view),
            byte_offset: None,
            count: count.into(),
            component_type: Valid(GenericComponentType(component)),
            type_: Valid(type_),
            min: ends.map(|ends| ends.min.to_array().to_vec().into()),
            max: ends.map(|ends| ends.max.to_array().to_vec().into()),
            normalized: false,
            sparse: None,
            extensions: None,
            extras: Default::default(),
        })
    };
    let attributes = [(Semantic::Positions, Some(bounds)), (Semantic::Normals, None), (Semantic::Colors(0), None)];
    let primitives = vec![Primitive {
        attributes: attributes.map(|(name, ends)| (Valid(name), accessor(mesh.vertices.len(), false, ends))).into(),
        indices: Some(accessor(mesh.faces.len(), true, None)),
        mode: Valid(Mode::Triangles),
        material: None,
        targets: None,
        extensions: None,
        extras: Default::default(),
    }];
    root.push(Buffer { byte_length: n_bytes.into(), uri: None, extensions: None, extras: Default::default() });
    let mesh = root.push(gltf_json::Mesh { primitives, weights: None, extensions: None, extras: Default::default() });
    let nodes = vec![root.push(Node { mesh: Some(mesh), ..Node::default() })];
    root.scene = Some(root.push(Scene { nodes, extensions: None, extras: Default::default() }));
    root.asset.generator = Some(MARK.into());
    Ok((root, n_bytes))
}
