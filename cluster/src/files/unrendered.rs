//! Helm charts and kustomizations, whose files are not the objects that they stand for.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{ReadError, source::SourceFile};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// A kustomization that changes nothing.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlainList {
    #[serde(rename = "apiVersion")]
    _api_version: Option<String>,
    #[serde(rename = "kind")]
    _kind: Option<String>,
    resources: Vec<PathBuf>,
}

/// Refuses a chart, and anything among its templates.
pub(super) fn refuse_chart(path: &Path) -> Result<(), ReadError> {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let is_part = |part: &&Path| part.ends_with("templates") || part.ends_with("Chart.yaml");
    let around = whole.ancestors().filter(is_part).filter_map(Path::parent);
    match [path].into_iter().chain(around).find(|folder| folder.join("Chart.yaml").is_file()) {
        Some(chart) => Err(render_first(path, "a Helm chart", "helm template", chart)),
        None => Ok(()),
    }
}

/// Takes the kustomization out of the files found in a folder. Refuses it, unless it only lists those very files.
pub(super) fn remove_kustomization(folder: &Path, files: &mut Vec<PathBuf>) -> Result<(), ReadError> {
    let Some(file) = KUSTOMIZATIONS.iter().map(|name| folder.join(name)).find(|file| file.is_file()) else {
        return Ok(());
    };
    files.retain(|other| *other != file);
    let list = serde_saphyr::from_str::<PlainList>(&SourceFile::read(&file)?.text).ok();
    let listed =
        list.map(|list| list.resources.iter().map(|name| folder.join(name)).collect::<BTreeSet<_>>());
    match listed == Some(files.iter().cloned().collect()) {
        true => Ok(()),
        false => Err(render_first(folder, "a kustomization", "kustomize build", folder)),
    }
}

/// Refuses a kustomization that is named as a file.
pub(super) fn refuse_kustomization(file: &Path) -> Result<(), ReadError> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    match KUSTOMIZATIONS.iter().any(|name| file.ends_with(name)) {
        true => Err(render_first(file, "a kustomization", "kustomize build", folder)),
        false => Ok(()),
    }
}

fn render_first(place: &Path, what: &str, command: &str, folder: &Path) -> ReadError {
    let folder = folder.display().to_string();
    let folder = shlex::try_quote(&folder).unwrap_or_default();
    ReadError {
        place: place.display().to_string(),
        cause: format!("{what} must be rendered first: pipe `{command} {folder}` into `-f -`"),
    }
}
