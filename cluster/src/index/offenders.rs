//! The programs that have failed as yielding jobs on any node. The rules carry them to every verdict.

use std::collections::HashMap;

use tailgate_api::{Name, offender::Offence};

use super::Index;

impl Index {
    /// By program, its worst offence.
    pub(super) fn offences(&self) -> HashMap<Name, Offence> {
        let ledgers = self.records.iter().filter_map(|record| record.ledger());
        let mut offences = HashMap::new();
        for offender in ledgers.flat_map(|ledger| &ledger.spec.offenders) {
            let worst = offences.entry(offender.program.clone()).or_insert(offender.offence);
            *worst = offender.offence.max(*worst);
        }
        offences
    }
}
