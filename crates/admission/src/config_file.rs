//! The file of `--admission-control-config-file`, and each plugin's part of it.

use std::path::{Path, PathBuf};

use pintle_object::text::quoted;
use pintle_object::{Value, json, yaml};
use pintle_runtime::files;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const VERSIONS: &[&str] = &["apiserver.config.k8s.io/v1", "apiserver.k8s.io/v1alpha1"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ConfigFile {
    plugins: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    name: String,
    path: PathBuf,
    configuration: Option<serde_json::Value>,
}

/// One plugin's configuration. It is null if the file has none.
pub(crate) struct Section(pub Value);

impl ConfigFile {
    pub fn read(path: Option<&Path>) -> Result<ConfigFile, String> {
        let Some(path) = path else { return Ok(ConfigFile::default()) };
        let failed = |why| format!("unable to read admission control configuration from {path:?}: {why}");
        let tree = read_tree(path)?;
        // Before there was such a file, the flag named the configuration of this one plugin.
        if tree.get("kind").is_none() && tree.get("podNodeSelectorPluginConfig").is_some() {
            let entry = Entry { name: "PodNodeSelector".into(), path: path.into(), configuration: None };
            return Ok(ConfigFile { plugins: vec![entry] });
        }
        let mut file: ConfigFile = Section(tree).typed("AdmissionConfiguration", VERSIONS).map_err(failed)?;
        for entry in file.plugins.iter_mut().filter(|entry| !entry.path.as_os_str().is_empty()) {
            entry.path = path.parent().unwrap_or(path).join(&entry.path);
        }
        Ok(file)
    }

    pub fn section(&self, plugin: &str) -> Result<Section, String> {
        match self.plugins.iter().find(|entry| entry.name == plugin) {
            Some(Entry { configuration: Some(inline), .. }) => {
                json::parse(inline.to_string().as_bytes()).map_err(|why| why.to_string())
            }
            Some(Entry { path, .. }) if !path.as_os_str().is_empty() => read_tree(path),
            _ => Ok(Value::Null),
        }
        .map(Section)
    }
}

impl Section {
    /// Reads a configuration of `kind`, in any of `versions`. `T` has neither of these two fields.
    pub fn typed<T: DeserializeOwned + Default>(&self, kind: &str, versions: &[&str]) -> Result<T, String> {
        let mut tree = self.0.clone();
        let Some(fields) = tree.as_map_mut() else {
            return if tree.is_null() { Ok(T::default()) } else { Err(format!("expected a {kind}, but found {tree}")) };
        };
        let [given_kind, version] = ["kind", "apiVersion"].map(|name| fields.remove(name).unwrap_or_default());
        let [given_kind, version] = [&given_kind, &version].map(|value| value.as_str().unwrap_or_default());
        if given_kind != kind || !versions.contains(&version) {
            let (found, wanted) = (format!("{} of {}", quoted(given_kind), quoted(version)), versions[0]);
            return Err(format!("expected the kind \"{kind}\" of the apiVersion \"{wanted}\", but found {found}"));
        }
        let mut plain = serde_json::from_slice(&json::to_vec(&tree)).map_err(|why| why.to_string())?;
        drop_nulls(&mut plain);
        serde_json::from_value(plain).map_err(|why| why.to_string())
    }
}

/// To Go, a null is a field that is not there.
fn drop_nulls(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        serde_json::Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn read_tree(path: &Path) -> Result<Value, String> {
    let unreadable = |why| format!("cannot read {}: {why}", path.display());
    let (tree, repeated) = yaml::parse_strict(&files::read(path)?).map_err(|why| unreadable(why.to_string()))?;
    if repeated.is_empty() { Ok(tree) } else { Err(unreadable(yaml::strict_error(&repeated))) }
}
