//! CPU, memory and the other resources that the scheduler counts, apart from the GPUs.

use crate::{Name, units::parse_quantity};

/// Every pod takes one of these.
const PODS: &str = "pods";
/// The name of a [port](Resources::host_port) begins with this.
pub const HOST_PORT: &str = "hostPort ";

/// Amounts by resource name, in thousandths.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Resources(Vec<(Name, u64)>);

impl Resources {
    /// What a pod takes of a node before any of its containers is counted.
    pub fn one_pod() -> Self {
        Self(vec![(PODS.into(), 1000)])
    }

    /// Reads names and Kubernetes quantities. The API server stores no quantity that cannot be read, so none is
    /// refused.
    pub fn parse<'a>(quantities: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut resources = Self::default();
        for (name, quantity) in quantities {
            if let Some(amount) = parse_quantity(quantity) {
                *resources.entry(&name.into()) = amount.try_into().unwrap_or(u64::MAX);
            }
        }
        resources
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, u64::saturating_sub);
    }

    /// Raises each amount to the other's, where that is larger.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, u64::max);
    }

    /// A port of the node, such as `8080/TCP` or `10.0.0.1:8080/TCP`. It counts as a resource of which every node has one.
    pub fn host_port(port: &str) -> Self {
        Self(vec![(format!("{HOST_PORT}{port}").into(), 1000)])
    }

    /// For what is free on a node: a resource of which it has less than is wanted.
    ///
    /// A Node in a file often lists only its GPUs, and then sets no limit. One that lists its CPUs or its pods is taken
    /// to list all its devices too.
    pub fn lacks<'a>(&self, wanted: &'a Self) -> Option<&'a Name> {
        let is_absent = |name: &str| {
            let is_device =
                (name.contains('/') && !name.starts_with(HOST_PORT)) || name.starts_with("hugepages-");
            is_device && self.get(PODS).or(self.get("cpu")).is_some()
        };
        let is_short = |(name, amount): &&(Name, u64)| {
            let is_taken = || self.0.iter().any(|(other, free)| *free == 0 && ports_clash(name, other));
            self.get(name).or_else(|| is_absent(name).then_some(0)).is_some_and(|free| free < *amount)
                || (name.starts_with(HOST_PORT) && is_taken())
        };
        wanted.0.iter().find(is_short).map(|(name, _)| name)
    }

    /// For what is free on a node: what is left once `used` is taken.
    pub fn less(mut self, used: &Self) -> Self {
        self.0.iter_mut().for_each(|(name, free)| *free = free.saturating_sub(used.get(name).unwrap_or(0)));
        for (port, _) in used.0.iter().filter(|(name, amount)| *amount > 0 && name.starts_with(HOST_PORT)) {
            *self.entry(port) = 0;
        }
        self
    }

    pub fn pods(&self) -> Option<u64> {
        self.get(PODS).map(|thousandths| thousandths / 1000)
    }

    fn get(&self, name: &str) -> Option<u64> {
        self.0.iter().find(|(listed, _)| **listed == *name).map(|(_, amount)| *amount)
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        for (name, amount) in &other.0 {
            let own = self.entry(name);
            *own = operation(*own, *amount);
        }
    }

    fn entry(&mut self, name: &Name) -> &mut u64 {
        let position = self.0.binary_search_by(|(listed, _)| listed.cmp(name)).unwrap_or_else(|position| {
            self.0.insert(position, (name.clone(), 0));
            position
        });
        &mut self.0[position].1
    }
}

/// Whether these are the same port, once on all of a node's addresses and once on a single one.
fn ports_clash(a: &str, b: &str) -> bool {
    let covers = |all: &str, one: &str| {
        all.strip_prefix(HOST_PORT)
            .is_some_and(|port| one.rsplit_once(':').is_some_and(|(_, own)| own == port))
    };
    covers(a, b) || covers(b, a)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_on_all_addresses_clashes_with_the_same_on_one() {
        let clash = |used: &str, wanted: &str| {
            Resources::default()
                .less(&Resources::host_port(used))
                .lacks(&Resources::host_port(wanted))
                .is_some()
        };
        assert!(
            clash("80/TCP", "10.0.0.1:80/TCP") && clash("::1:80/TCP", "80/TCP") && clash("80/TCP", "80/TCP")
        );
        assert!(!clash("10.0.0.2:80/TCP", "10.0.0.1:80/TCP") && !clash("80/TCP", "10.0.0.1:8080/TCP"));
    }
}
