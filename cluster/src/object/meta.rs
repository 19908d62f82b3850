//! Object metadata, and the lenient readers that the slim types share.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::{Deserialize, Deserializer, de};
use tailgate_api::{Labels, Name};

/// Metadata without its managed fields, which are most of its bytes.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Fields")]
pub struct Meta(pub ObjectMeta, NodeSource);

/// Where a pod's `nodeName` came from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum NodeSource {
    Template,
    #[default]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    name: Option<Text>,
    generate_name: Option<String>,
    namespace: Option<Text>,
    uid: Option<String>,
    resource_version: Option<Text>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    labels: Option<BTreeMap<String, Text>>,
    annotations: Option<BTreeMap<String, Text>>,
    owner_references: Option<Vec<OwnerReference>>,
    managed_fields: Option<Few<Writer>>,
}

#[derive(Deserialize)]
struct Writer {
    manager: Option<String>,
    #[serde(rename = "fieldsV1")]
    fields: Option<WrittenFields>,
}

#[derive(Deserialize)]
struct WrittenFields {
    #[serde(rename = "f:spec")]
    spec: Option<WrittenSpec>,
}

#[derive(Deserialize)]
struct WrittenSpec {
    #[serde(rename = "f:nodeName")]
    node_name: Option<de::IgnoredAny>,
}

impl Writer {
    /// A binding leaves no trace among the managed fields, so a node that is listed there was written at creation.
    fn has_named_the_node(&self) -> bool {
        let spec = self.fields.as_ref().and_then(|fields| fields.spec.as_ref());
        self.manager.as_deref() == Some("kube-controller-manager")
            && spec.is_some_and(|spec| spec.node_name.is_some())
    }
}

impl From<Fields> for Meta {
    fn from(fields: Fields) -> Self {
        let is_named =
            fields.managed_fields.is_some_and(|writers| writers.0.iter().any(Writer::has_named_the_node));
        let meta = ObjectMeta {
            name: fields.name.map(|text| text.0),
            generate_name: fields.generate_name,
            namespace: fields.namespace.map(|text| text.0),
            uid: fields.uid,
            resource_version: fields.resource_version.map(|text| text.0),
            creation_timestamp: fields.creation_timestamp,
            deletion_timestamp: fields.deletion_timestamp,
            labels: fields.labels.map(plain),
            annotations: fields.annotations.map(plain),
            owner_references: fields.owner_references,
            ..ObjectMeta::default()
        };
        Self(meta, if is_named { NodeSource::Template } else { NodeSource::Other })
    }
}

static NONE: Labels = Labels::new();

impl Meta {
    /// Its name; before the API server has generated one, the prefix.
    pub fn name(&self) -> &str {
        let name = self.0.name.as_deref().filter(|name| !name.is_empty());
        name.or(self.0.generate_name.as_deref()).unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.0.namespace.as_deref().filter(|namespace| !namespace.is_empty()).unwrap_or("default")
    }

    /// Its UID; in a manifest, which has none, `namespace/name`.
    pub fn uid(&self) -> Name {
        self.0
            .uid
            .as_deref()
            .map_or_else(|| format!("{}/{}", self.namespace(), self.name()).into(), Name::from)
    }

    pub fn labels(&self) -> &Labels {
        self.0.labels.as_ref().unwrap_or(&NONE)
    }

    pub fn annotations(&self) -> &Labels {
        self.0.annotations.as_ref().unwrap_or(&NONE)
    }

    /// The pod was created with its node by one of Kubernetes' own controllers.
    pub(super) fn has_node_from_template(&self) -> bool {
        self.1 == NodeSource::Template
    }

    pub fn controller(&self) -> Option<Controller> {
        Controller::of(&self.0)
    }
}

/// When anything but the object's status was last written. `None` for a manifest, which does not tell.
pub(crate) fn last_edit(meta: &ObjectMeta) -> Option<Timestamp> {
    let Some(writers) = meta.managed_fields.as_ref().filter(|writers| !writers.is_empty()) else {
        // `kubectl get` leaves the writers out. Then an edit may have been at any time.
        let was_edited = meta.generation.is_some_and(|generation| generation > 1);
        return was_edited.then_some(Timestamp::MAX).or(meta.creation_timestamp.as_ref().map(|time| time.0));
    };
    let times = writers.iter().filter(|writer| writer.subresource.is_none()).map(|writer| &writer.time);
    times.chain([&meta.creation_timestamp]).flatten().map(|time| time.0).max()
}

/// The object that controls another.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Controller {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl Controller {
    pub fn of(meta: &ObjectMeta) -> Option<Self> {
        let owner = meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
        let OwnerReference { api_version, kind, name, uid, .. } = owner.clone();
        Some(Self { api_version, kind, name, uid })
    }
}

/// A resourceVersion. Those of one kind grow with each write, so a late watch event can be told from a new one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u64);

impl Version {
    pub fn of(meta: &ObjectMeta) -> Self {
        Self(meta.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A string, or a scalar that was typed without its quotes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Scalar;
        macro_rules! as_text {
            ($($visit:ident: $scalar:ty),+) => {$(
                fn $visit<E>(self, scalar: $scalar) -> Result<Text, E> {
                    Ok(Text(scalar.to_string()))
                }
            )+};
        }
        impl de::Visitor<'_> for Scalar {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text or a number")
            }

            as_text!(visit_str: &str, visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_f64: f64);

            fn visit_unit<E>(self) -> Result<Text, E> {
                Ok(Text::default())
            }
        }
        deserializer.deserialize_any(Scalar)
    }
}

/// The first items of a list. A pod may have a great many terms or ports, and leaving some out only means that the
/// scheduler, and not the planner, finds the nodes that they rule out.
#[derive(Debug, Clone)]
pub(crate) struct Few<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Few<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Few<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while self.0.len() < FEW {
            let Some(item) = items.next_element()? else { return Ok(self) };
            self.0.push(item);
        }
        while items.next_element::<de::IgnoredAny>()?.is_some() {}
        Ok(self)
    }
}

pub(super) const FEW: usize = 16;

pub(crate) fn plain(texts: BTreeMap<String, Text>) -> Labels {
    texts.into_iter().map(|(key, text)| (key, text.0)).collect()
}

/// Reads `null` as the default, as the API server does.
pub(crate) fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    reader: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(reader)?.unwrap_or_default())
}

/// Lets the client list and watch a slim type in place of the full one.
macro_rules! stands_for {
    ($slim:ty, $full:ty) => {
        impl kube::Resource for $slim {
            type DynamicType = ();
            type Scope = <$full as kube::Resource>::Scope;

            fn kind(_: &()) -> std::borrow::Cow<'_, str> {
                <$full as kube::Resource>::kind(&())
            }

            fn group(_: &()) -> std::borrow::Cow<'_, str> {
                <$full as kube::Resource>::group(&())
            }

            fn version(_: &()) -> std::borrow::Cow<'_, str> {
                <$full as kube::Resource>::version(&())
            }

            fn plural(_: &()) -> std::borrow::Cow<'_, str> {
                <$full as kube::Resource>::plural(&())
            }

            fn meta(&self) -> &kube::api::ObjectMeta {
                &self.metadata.0
            }

            fn meta_mut(&mut self) -> &mut kube::api::ObjectMeta {
                &mut self.metadata.0
            }
        }
    };
}

pub(crate) use stands_for;
