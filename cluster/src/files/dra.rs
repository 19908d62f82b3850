//! DRA's objects among the manifests.

use super::{ReadError, document::Document};
use crate::stacks::dra::{Dra, GROUP, TaintRule};

/// Returns a warning if the document is one of them, and cannot be read.
pub(super) fn add(dra: &mut Dra, document: &Document) -> Result<Option<String>, ReadError> {
    dra.is_complete = true;
    if document.group() != GROUP {
        return Ok(None);
    }
    if document.kind() == "DeviceTaintRule" {
        dra.set_taint_rule(&document.name().into(), Some(document.read::<TaintRule<0>>()?.spec));
        return Ok(None);
    }
    // These two versions have the same fields.
    if !matches!(document.api_version().rsplit('/').next(), Some("v1" | "v1beta2")) {
        return Ok(Some(format!("{document} is skipped: write it as {GROUP}/v1")));
    }
    match document.kind() {
        "DeviceClass" => dra.add_class(document.read()?),
        "ResourceSlice" => drop(dra.add_slice(document.read()?)),
        "ResourceClaim" => dra.add_claim(document.read()?),
        "ResourceClaimTemplate" => dra.add_template(document.read()?),
        _ => {}
    }
    Ok(None)
}
