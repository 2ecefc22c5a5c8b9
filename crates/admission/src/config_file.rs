//! The file of `--admission-control-config-file`, and each plugin's part of it.

use std::path::Path;

pub(crate) struct ConfigFile;

pub(crate) struct Section;

impl ConfigFile {
    pub fn read(path: Option<&Path>) -> Result<ConfigFile, String> {
        path.map_or(Ok(ConfigFile), |_| Err("pintle cannot read --admission-control-config-file".to_owned()))
    }

    pub fn section(&self, _plugin: &str) -> Result<Section, String> {
        Ok(Section)
    }
}
