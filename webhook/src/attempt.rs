//! Makes the calls that are not the planner's: it backs off after a failure, and counts and logs that.
//!
//! The loops ask for a write until the index shows it done. So a call that is not due is simply left out.

use std::fmt::Display;

use jiff::Timestamp;
use tailgate_api::backoff::Call;
use tailgate_cluster::describe_error;

use crate::Server;

impl Server {
    /// Makes a call about an object, unless it is backing off. `None` means that it is still to be made.
    ///
    /// `what` is the label of the metric `write_errors`.
    pub(crate) async fn attempt<T>(
        &self,
        what: &'static str,
        (namespace, name): (&str, &str),
        send: impl Future<Output = kube::Result<T>>,
    ) -> Option<T> {
        let call = Call { verb: what, namespace: namespace.into(), object: name.into() };
        if !self.backoff.lock().may_start(&call, Timestamp::now()) {
            return None;
        }
        let result = send.await;
        match &result {
            Err(error) if !is_overtaken(error) => {
                self.count_failure(what, &describe_error(error));
                let (mut backoff, now) = (self.backoff.lock(), Timestamp::now());
                backoff.forget_old(now);
                backoff.failed(call, now);
            }
            _ => self.backoff.lock().succeeded(&call),
        }
        result.ok()
    }

    pub(crate) fn count_failure(&self, what: &'static str, error: &dyn Display) {
        self.metrics.write_errors.get_or_create(&[("what", what)]).inc();
        tracing::warn!(what, %error, "a write failed");
    }
}

/// Another write came first, or the object has gone. A kind whose CRD has gone is a 404 too, but names no object.
pub fn is_overtaken(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    status.code == 409 || (status.code == 404 && status.message.ends_with("\" not found"))
}
