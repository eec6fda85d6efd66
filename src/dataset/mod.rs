//! Cameras and photographs, as other programs lay them out.
