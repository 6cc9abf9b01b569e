//! Reads tensors from a safetensors file one at a time, so that the file is never in memory whole.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
    sync::{Mutex, PoisonError},
};

use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use crate::Error;

const MAX_HEADER: u64 = 16 << 20;

pub(crate) struct Weights {
    file: Mutex<File>,
    metadata: Metadata,
    data_start: u64,
}

impl Weights {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let (mut file, mut length) = (File::open(path)?, [0; 8]);
        file.read_exact(&mut length)?;
        let (length, mut header) = (u64::from_le_bytes(length), Vec::new());
        (&file).take(length.min(MAX_HEADER)).read_to_end(&mut header)?;
        Ok(Self { metadata: serde_json::from_slice(&header)?, file: Mutex::new(file), data_start: 8 + length })
    }

    fn info(&self, name: &str, shape: &[usize]) -> Result<&TensorInfo, Error> {
        let info = self.metadata.info(name).or_else(|| self.metadata.info(&format!("bert.{name}")));
        let info = info.filter(|info| info.dtype == Dtype::F32 && info.shape == shape);
        Ok(info.ok_or_else(|| format!("the model has no 32-bit tensor {name} of shape {shape:?}"))?)
    }

    pub(crate) fn tensor(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        self.read(self.info(name, shape)?.data_offsets.0, shape.iter().product())
    }

    pub(crate) fn row(&self, name: &str, shape: [usize; 2], index: usize) -> Result<Vec<f32>, Error> {
        if index >= shape[0] {
            return Err(format!("the tokenizer does not fit the model: {name} has no row {index}").into());
        }
        self.read(self.info(name, &shape)?.data_offsets.0 + index * shape[1] * size_of::<f32>(), shape[1])
    }

    fn read(&self, offset: usize, count: usize) -> Result<Vec<f32>, Error> {
        let mut bytes = vec![0; count * size_of::<f32>()];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.data_start + offset as u64))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
    }
}
