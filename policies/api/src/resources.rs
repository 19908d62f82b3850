//! CPU, memory and the other resources that the scheduler counts, apart from the GPUs.

use crate::{Name, units::parse_quantity};

/// Every pod takes one of these.
const PODS: &str = "pods";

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

    /// What is left of these resources once `used` is taken. The result lists the same resources.
    ///
    /// A resource that the node does not list sets no limit, because a Node in a file often lists only its GPUs.
    pub fn lacks<'a>(&self, wanted: &'a Self) -> Option<&'a Name> {
        let is_short = |(name, amount): &&(Name, u64)| self.get(name).is_some_and(|free| free < *amount);
        wanted.0.iter().find(is_short).map(|(name, _)| name)
    }

    /// For what is free on a node: what is left once `used` is taken. It lists the same resources.
    pub fn less(mut self, used: &Self) -> Self {
        self.0.iter_mut().for_each(|(name, free)| *free = free.saturating_sub(used.get(name).unwrap_or(0)));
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
