//! Readers and writers of other people's files for gengap.

mod archive;
pub mod cifar;
pub mod data_file;
mod diagnosis;
pub mod files;
mod gguf;
mod guard;
pub mod idx;
pub mod images;
pub mod import;
mod imported;
pub mod names;
pub mod npy;
pub mod onnx;
mod pytorch;
pub mod ratings;
pub mod safetensors;
mod source;
pub mod table;
pub mod weights;
