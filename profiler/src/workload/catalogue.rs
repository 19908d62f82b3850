//! The classes of one experiment. A tenant is written `[CLASS=]WORKLOAD[:SETTINGS][@RATE][,burst=N][,yield]`.

use std::sync::Arc;

use tailgate_api::units::{Class, Rate};
use tailgate_cluster::shipped::BUILTIN;
use tailgate_yield::Role;

use super::{Builtin, Definition, Workload, WorkloadError};
use crate::{
    capture::{Neighbour, PROBE},
    experiment::Member,
};

#[derive(Debug, Default)]
pub struct Catalogue(Vec<Arc<Definition>>);

impl Catalogue {
    /// Adds a class. One name never stands for two workloads.
    pub fn define(&mut self, definition: Definition) -> Result<Arc<Definition>, WorkloadError> {
        let refused = |problem| Err(WorkloadError::invalid(&definition.class, problem));
        match self.find(definition.class.as_str()) {
            Some(known) if *known == definition => Ok(known),
            Some(_) => refused("two different workloads have this class"),
            None if definition.class.as_str() == PROBE => refused("this class is kept for tailgate's probe"),
            None if Neighbour::named(&definition.class).is_some() => {
                refused("this class is kept for tailgate's checks")
            }
            None => {
                let definition = Arc::new(definition);
                self.0.push(definition.clone());
                Ok(definition)
            }
        }
    }

    pub fn classes(&self) -> impl Iterator<Item = &Class> {
        self.0.iter().map(|definition| &definition.class)
    }

    /// Reads a tenant. Without a rate it runs back to back.
    pub fn member(&mut self, text: &str) -> Result<Member, WorkloadError> {
        // A built-in workload's settings have commas too, so the options are taken from the end.
        let (mut rest, mut burst, mut role) = (text, None, None);
        while let Some((before, option)) = rest.rsplit_once(',') {
            match option.strip_prefix("burst=") {
                Some(size) => burst = Some(size.parse()?),
                None if option == "yield" => role = Some(Role::Job),
                None if before.contains(':') && !before.contains('@') => break,
                None => {
                    return Err(WorkloadError::invalid(text, format!("{option:?} is not burst=N or yield")));
                }
            }
            rest = before;
        }
        let (name, rate) = match rest.rsplit_once('@') {
            Some((name, rate)) => (name, rate.parse()?),
            None => (rest, Rate::MAX),
        };
        if burst.is_some() && rate == Rate::MAX {
            return Err(WorkloadError::invalid(text, "bursts need a rate"));
        }
        let definition = self.find(name).map_or_else(|| self.builtin(name), Ok)?;
        if matches!(definition.workload, Workload::Batch(_)) && rate != Rate::MAX {
            return Err(WorkloadError::invalid(text, "a batch command takes no requests, so it has no rate"));
        }
        Ok(Member { burst, role, ..Member::new(definition, rate) })
    }

    fn find(&self, class: &str) -> Option<Arc<Definition>> {
        self.0.iter().find(|definition| definition.class.as_str() == class).cloned()
    }

    fn builtin(&mut self, text: &str) -> Result<Arc<Definition>, WorkloadError> {
        let (class, spec) = match text.split_once('=').filter(|(class, _)| !class.contains(':')) {
            Some((class, spec)) => (class.to_owned(), spec),
            // Other settings make another class, or its profile would replace the one that we ship.
            None => (text.trim_end_matches([':', ',']).replace([':', ','], "-").replace('=', "."), text),
        };
        let workload = Workload::Builtin(spec.strip_prefix(BUILTIN).unwrap_or(spec).parse::<Builtin>()?);
        self.define(Definition { class: class.parse()?, workload, image: None, template: None })
    }
}
