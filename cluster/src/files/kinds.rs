//! The table of custom workloads, and the pods that it finds in one.

use std::{collections::BTreeMap, sync::LazyLock};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{ReadError, argo, document::Document, field::Field};

/// The ConfigMap by which users add to the table.
const EXTENSION: &str = "tailgate-kinds";

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Kind {
    group: String,
    /// Each kind with its root: the field that all other paths start from.
    kinds: BTreeMap<String, String>,
    /// The label in which the controller gives its pods the object's name.
    pub name_label: Option<String>,
    /// The kinds for which that name gets a random suffix, so that no selector can know it.
    #[serde(default)]
    suffixed: Vec<String>,
    /// The label in which it gives them the name of their item, where `at` ends with `*`.
    item_label: Option<String>,
    pods: Vec<Role>,
}

/// One sort of pod that a kind makes. Its paths start at `at`, or with `$` at the root.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct Role {
    name: Option<String>,
    at: String,
    template: Option<String>,
    /// The parts of a pod that has no template. Later ones win.
    metadata: Vec<String>,
    spec: Vec<String>,
    containers: Vec<String>,
    /// Where a container has its `resources`, if under another name.
    resources: Option<String>,
    labels: BTreeMap<String, String>,
    /// Factors.
    count: Vec<String>,
    peak: Vec<String>,
    at_least: Vec<String>,
    /// The role is a template of an Argo Workflow, which runs as often as other templates call it.
    is_step: bool,
}

/// The pods of one role in one object.
pub(super) struct RolePods {
    pub name: String,
    pub pod: Value,
    /// The path of the pod template. Its containers may come from elsewhere.
    pub path: Vec<String>,
    /// Where each of its containers is.
    pub containers: Vec<Vec<String>>,
    /// Every field that went into it and may ask for a GPU.
    pub read: Vec<Vec<String>>,
    pub count: usize,
    pub peak: usize,
}

pub(super) struct Kinds(Vec<Kind>);

impl Kinds {
    /// The built-in kinds, under those that the input adds.
    pub fn with(documents: &[Document]) -> Result<Self, ReadError> {
        static BUILT_IN: LazyLock<Vec<Kind>> = LazyLock::new(|| {
            serde_saphyr::from_str(include_str!("kinds.yaml")).expect("a test reads the table")
        });
        let mut kinds = BUILT_IN.clone();
        for document in documents.iter().filter(|d| d.is("", "ConfigMap") && d.name() == EXTENSION) {
            let tables = Field::root(&document.value).find("data.*");
            if tables.is_empty() {
                return Err(document.error(&["data"], "it has no table of kinds"));
            }
            for table in tables {
                let failed = |cause: String| document.error(&table.steps(), cause);
                let text =
                    table.value.as_str().ok_or_else(|| failed("must be text; start it with |".into()))?;
                let added: Vec<Kind> = serde_saphyr::from_str(text)
                    .map_err(|error| failed(error.without_snippet().to_string()))?;
                let is_empty = |role: &Role| {
                    role.template.is_none() && role.spec.is_empty() && role.containers.is_empty()
                };
                if added.iter().flat_map(|kind| &kind.pods).any(is_empty) {
                    return Err(failed("each item of pods needs a template, a spec or containers".into()));
                }
                kinds.extend(added);
            }
        }
        Ok(Self(kinds))
    }

    pub fn of(&self, document: &Document) -> Option<&Kind> {
        self.0.iter().rfind(|kind| kind.group == document.group() && kind.kinds.contains_key(document.kind()))
    }
}

impl Kind {
    pub fn groups(&self, document: &Document, name: &str) -> Result<Vec<RolePods>, ReadError> {
        let mut groups = Vec::new();
        for root in Field::root(&document.value).find(&self.kinds[document.kind()]) {
            for role in &self.pods {
                for at in root.find(&role.at) {
                    let mut group = role.group(&PathRoots { document, root: &root, at: &at }, name)?;
                    let suffix =
                        if self.suffixed.iter().any(|kind| kind == document.kind()) { "-xxxxx" } else { "" };
                    let labels = [
                        (&self.name_label, Some(format!("{name}{suffix}"))),
                        (&self.item_label, role.item(&at)),
                    ];
                    for (label, name) in labels.into_iter().filter_map(|(key, name)| key.as_ref().zip(name)) {
                        merge(&mut group.pod, &json!({ "metadata": { "labels": { label: name } } }));
                    }
                    groups.push(group);
                }
            }
        }
        Ok(groups)
    }
}

impl Role {
    /// The name of the item that describes the pod, if it is one of several.
    fn item(&self, at: &Field) -> Option<String> {
        self.at.ends_with('*').then(|| own_name(at).map_or(at.key().to_ascii_lowercase(), String::from))
    }

    fn group(&self, scope: &PathRoots, object: &str) -> Result<RolePods, ReadError> {
        let all = |paths: &[String]| paths.iter().flat_map(|path| scope.find(path)).collect_vec();
        let template = self.template.as_ref().and_then(|path| scope.find(path).pop());
        let mut pod = template.as_ref().map_or(json!({}), |template| template.value.clone());
        for Field { value, .. } in all(&self.metadata) {
            merge(
                &mut pod,
                &json!({ "metadata": { "labels": value["labels"], "annotations": value["annotations"] } }),
            );
        }
        merge(&mut pod, &json!({ "metadata": { "labels": self.labels } }));
        let specs = all(&self.spec);
        for spec in &specs {
            // Only these fields are copied. The objects have others that share a name with a pod's field, and mean
            // something else.
            const FIELDS: [&str; 6] = [
                "affinity",
                "initContainers",
                "nodeSelector",
                "priorityClassName",
                "schedulerName",
                "tolerations",
            ];
            let fields: Map<_, _> =
                FIELDS.iter().map(|name| ((*name).into(), spec.value[name].clone())).collect();
            merge(&mut pod, &json!({ "spec": fields }));
        }
        let listed = template.iter().flat_map(|template| template.find("spec.containers.*"));
        let listed = listed.chain(specs.iter().flat_map(|spec| spec.find("containers.*")));
        let containers = listed.chain(all(&self.containers)).collect_vec();
        let as_container = |field: &Field| {
            let mut container = field.value.clone();
            if let Some(resources) = self.resources.as_ref().and_then(|path| field.find(path).pop()) {
                merge(&mut container, &json!({ "resources": resources.value }));
            }
            container
        };
        if !containers.is_empty() {
            merge(
                &mut pod,
                &json!({ "spec": { "containers": containers.iter().map(as_container).collect_vec() } }),
            );
        }

        let at = scope.at;
        let listed_as = self.item(at).map(|name| name.to_ascii_lowercase());
        let count = match self.is_step {
            _ if at.value["suspend"] == true => 0,
            true => argo::most_at_once(scope.root.value, own_name(at).unwrap_or_default()),
            false if self.at_least.is_empty() => scope.product(&self.count)?,
            false => scope.product(&self.count)?.max(scope.product(&self.at_least)?),
        };
        let peak = if self.peak.is_empty() || at.value["suspend"] == true {
            0
        } else {
            scope.product(&self.peak)?
        };
        let inits = specs.iter().flat_map(|spec| spec.find("initContainers")).collect_vec();
        Ok(RolePods {
            name: [object.to_owned()].into_iter().chain(self.name.clone().or(listed_as)).join("-"),
            pod,
            path: template.as_ref().unwrap_or(at).path.clone(),
            read: template.iter().chain(&containers).chain(&inits).map(|field| field.path.clone()).collect(),
            containers: containers.into_iter().map(|field| field.path).collect(),
            count,
            peak: peak.max(count),
        })
    }
}

fn own_name<'a>(item: &Field<'a>) -> Option<&'a str> {
    ["name", "groupName"].iter().find_map(|field| item.value[field].as_str())
}

/// What the paths of a role start from.
struct PathRoots<'a> {
    document: &'a Document<'a>,
    root: &'a Field<'a>,
    at: &'a Field<'a>,
}

impl<'a> PathRoots<'a> {
    /// Of paths that are joined by `|`, the first that leads anywhere counts.
    fn find(&self, paths: &str) -> Vec<Field<'a>> {
        let find = |path: &str| match path.trim().strip_prefix('$') {
            Some(rest) => self.root.find(rest),
            None => self.at.find(path),
        };
        paths.split('|').map(find).find(|found| !found.is_empty()).unwrap_or_default()
    }

    fn product(&self, factors: &[String]) -> Result<usize, ReadError> {
        factors.iter().try_fold(1usize, |product, factor| Ok(product.saturating_mul(self.number(factor)?)))
    }

    /// Reads `size - 1 | 0`: the first choice that is a number, or a path that leads to one.
    fn number(&self, choices: &str) -> Result<usize, ReadError> {
        for choice in choices.split('|').map(str::trim) {
            if let Ok(number) = choice.parse() {
                return Ok(number);
            }
            let (path, less) = choice.strip_suffix(" - 1").map_or((choice, 0), |path| (path, 1));
            if let Some(field) = self.find(path).pop() {
                return Ok(self.document.count(&field)?.saturating_sub(less));
            }
        }
        Err(self
            .document
            .error(&self.at.steps(), format!("{choices} is missing, which tells the number of pods")))
    }
}

/// Lays `more` over `value`, key by key. A null changes nothing.
fn merge(value: &mut Value, more: &Value) {
    match (value, more) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(more)) => {
            more.iter().for_each(|(key, more)| merge(fields.entry(key).or_insert(Value::Null), more));
        }
        // A value that should be a map is left as it is, so that reading the pod names the mistake.
        (value, Value::Object(_)) if !value.is_null() => {}
        (value, more) => *value = more.clone(),
    }
}
