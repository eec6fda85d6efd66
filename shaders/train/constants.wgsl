// The constants of training. src/backend/training.rs describes most of them.

override MIN_TRANSMITTANCE: f32;
override MAX_OPTICAL_DEPTH: f32;
override MAX_SAMPLES: u32;
override HUBER_DELTA: f32;
override MAX_FEATURE_GRADIENT: f32;
override TABLE_SCALE: f32;
override WEIGHT_SCALE: f32;
override PACKET_RAYS: u32;
// A round of this many samples keeps the device busy.
override BUSY_ROWS: u32;
// The table starts at this vector of the parameters.
override TABLE_AT: u32;
// The checksum of wraps is this word of the gradients.
override WRAPS_AT: u32;
