//! Where a rank's graph is built: on the device while it runs, or on the host beforehand.

mod device_built;
mod host_built;
mod interface;

use crate::context::Env;
use crate::model::RuntimeKind;
pub(super) use interface::GraphBuild;

/// The build that the model's `runtime.kind` names.
pub(super) fn chosen(env: &Env) -> Box<dyn GraphBuild> {
    match env.model.runtime.kind {
        RuntimeKind::HostBuildGraph => Box::new(host_built::HostBuilt::default()),
        _ => Box::new(device_built::DeviceBuilt::new(env)),
    }
}
