//! The objects of NVIDIA's DRA driver. The scheduler and the controller that act on them are the real ones.

use serde_json::{Value, json};

use crate::{GpuNode, Options, TestPod};

pub const DRIVER: &str = "gpu.nvidia.com";

/// A sandbox with the feature gates for shares and for limits on.
pub fn options() -> Options {
    let gates = "--feature-gates=DRAConsumableCapacity=true,DRAExtendedResource=true,DRADeviceTaints=true";
    let taint_rules = "--runtime-config=resource.k8s.io/v1alpha3=true";
    Options { api_server_flags: vec![gates.into(), taint_rules.into()], ..Options::default() }
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The driver's class, which also backs `nvidia.com/gpu`.
pub fn class() -> Value {
    let expression = format!("device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'");
    let spec =
        json!({"selectors": [{"cel": {"expression": expression}}], "extendedResourceName": "nvidia.com/gpu"});
    object("DeviceClass", DRIVER, spec)
}

/// The Node, with no label or capacity that tells of a GPU.
pub fn bare(node: &GpuNode) -> GpuNode {
    GpuNode { gpus: 0, ..node.clone() }
}

/// The node's GPUs, each with as many shares as it has replicas. Their UUIDs are `GPU-<node>-<index>`.
pub fn slice(node: &GpuNode) -> Value {
    let device = |index: u32| {
        let text = |text: &str| json!({"string": text});
        let mut device = json!({
            "name": format!("gpu-{index}"),
            "attributes": {
                "type": text("gpu"),
                "uuid": text(&format!("GPU-{}-{index}", node.name)),
                "productName": text(&node.model.replace('-', " ")),
            },
            "capacity": {"memory": {"value": format!("{}Mi", node.memory_mib)}},
        });
        if node.replicas > 1 {
            let policy = |least: &str| json!({"default": least, "validRange": {"min": least}});
            device["allowMultipleAllocations"] = true.into();
            device["capacity"]["memory"]["requestPolicy"] = policy("0");
            device["capacity"]["shares"] =
                json!({"value": node.replicas.to_string(), "requestPolicy": policy("1")});
        }
        device
    };
    let pool = json!({"name": node.name, "generation": 1, "resourceSliceCount": 1});
    let devices: Vec<_> = (0..node.gpus).map(device).collect();
    object(
        "ResourceSlice",
        &node.name,
        json!({"driver": DRIVER, "nodeName": node.name, "pool": pool, "devices": devices}),
    )
}

/// The same, with a slice for each GPU. Only so does the scheduler look past a first GPU that is full.
pub fn slices(node: &GpuNode) -> Vec<Value> {
    let of_gpu = |index: usize| {
        let mut slice = slice(node);
        slice["metadata"]["name"] = format!("{}-{index}", node.name).into();
        slice["spec"]["pool"]["resourceSliceCount"] = node.gpus.into();
        slice["spec"]["devices"] = json!([slice["spec"]["devices"][index]]);
        slice
    };
    (0..node.gpus as usize).map(of_gpu).collect()
}

/// A claim for one GPU. `exactly` is added to its request.
pub fn claim(name: &str, mut exactly: Value) -> Value {
    if exactly["deviceClassName"].is_null() {
        exactly["deviceClassName"] = DRIVER.into();
    }
    object("ResourceClaim", name, json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}))
}

/// The template for claims like this one.
pub fn template(claim: &Value) -> Value {
    let name = claim["metadata"]["name"].as_str().unwrap_or_default();
    object("ResourceClaimTemplate", name, json!({"spec": claim["spec"]}))
}

/// What a request needs to select one GPU.
pub fn only(uuid: &str) -> Value {
    json!({"selectors": [{"cel": {"expression": format!("device.attributes[\"{DRIVER}\"].uuid == \"{uuid}\"")}}]})
}

/// Gives a pod's spec a claim in place of its limits. `field` tells whether `name` is a claim's or a template's.
pub fn use_claim(spec: &mut Value, field: &str, name: &str) {
    spec["resourceClaims"] = json!([{"name": "gpu", field: name}]);
    spec["containers"][0]["resources"] = json!({"claims": [{"name": "gpu"}]});
}

impl TestPod {
    pub fn from_template(mut self, name: &str) -> Self {
        use_claim(&mut self.0["spec"], "resourceClaimTemplateName", name);
        self
    }

    pub fn with_claim(mut self, name: &str) -> Self {
        use_claim(&mut self.0["spec"], "resourceClaimName", name);
        self
    }
}
