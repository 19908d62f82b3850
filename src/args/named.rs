//! A tenant as it is typed for `predict` and `advise`.

use std::str::FromStr;

use anyhow::bail;
use tailgate_api::{
    pod::Contexts,
    units::{Burst, Class, Rate},
};

/// `CLASS[@RATE][,burst=N][,contexts=N][,yield]`.
#[derive(Debug, Clone)]
pub struct Named {
    pub class: Class,
    pub rate: Option<Rate>,
    pub burst: Option<Burst>,
    pub contexts: Option<Contexts>,
    /// The other tenants are then its servers.
    pub yields: bool,
}

impl FromStr for Named {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut parts = text.split(',');
        let name = parts.next().unwrap_or_default();
        let (class, rate) = name.split_once('@').map_or((name, None), |(class, rate)| (class, Some(rate)));
        let mut named = Self {
            class: class.parse()?,
            rate: rate.map(str::parse).transpose()?,
            burst: None,
            contexts: None,
            yields: false,
        };
        for option in parts {
            match option.trim().split_once('=') {
                Some(("burst", burst)) => named.burst = Some(burst.parse()?),
                Some(("contexts", count)) => named.contexts = Some(count.parse()?),
                None if option.trim() == "yield" => named.yields = true,
                _ => bail!("{option:?} is not burst=N, contexts=N or yield; put a space between tenants"),
            }
        }
        Ok(named)
    }
}
