//! Stopping a job altogether, from another process.

use std::time::Duration;

use tailgate_yield_library::{folder::OwnPage, os, page::Page};

use crate::{GpuUuid, Pages, PagesError, Role, RunId};

/// Keeps all of a job's processes off their GPUs. It lapses in 2 s unless it is renewed, and ends when it is dropped.
pub struct Hold {
    page: OwnPage,
    pages: Pages,
}

impl Hold {
    pub const RENEW_EVERY: Duration = Duration::from_nanos(Role::Hold.longest_lease() / 4);

    pub fn start(pages: &Pages, job: RunId) -> Result<Self, PagesError> {
        let page = OwnPage::create(pages.folder(), Role::Hold, GpuUuid::default(), job);
        let hold = Self { page: page.map_err(|error| pages.error(error))?, pages: pages.clone() };
        hold.renew().map(|()| hold)
    }

    pub fn renew(&self) -> Result<(), PagesError> {
        let lease_ends = os::now() + Role::Hold.longest_lease();
        self.page.write(&Page { lease_ends, ..Page::default() }).map_err(|error| self.pages.error(error))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // If this fails, it lapses.
        let _ = self.page.write(&Page::default());
    }
}
