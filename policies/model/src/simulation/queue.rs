//! Which requests a worker's next pass is for, and what their callers see when it ends.
//!
//! At the end of each pass a worker takes up the requests that wait, as far as it has room, and makes one pass for
//! them together. When none waits, it makes the next token for all that are under way. Some servers make that
//! token in the pass for new requests too, and some keep a batch open for a while in case more requests come.

use tailgate_api::units::Metric;

use super::{
    arrivals::{Arrivals, Random},
    demand::Demand,
    float::greater,
};

/// Where the workers report to.
#[derive(Debug, Default)]
pub(super) struct Log {
    /// The work that the simulation has done. A step is a turn, or the start of a pass.
    pub steps: u64,
    pub metric: Metric,
    pub latencies_ms: Vec<f64>,
}

#[derive(Debug, Clone)]
pub(super) struct Queue {
    pub arrivals: Arrivals,
    /// The arrival of the one request under way, in a worker that neither batches nor streams.
    /// That is most workers, and keeping them out of `under_way` takes a third off a simulation.
    only_ms: f64,
    under_way: Vec<Request>,
    /// Whether the present pass is for new requests.
    first: bool,
    /// When that pass began, in a worker that batches or streams.
    start_ms: f64,
    pub answered: u64,
}

#[derive(Debug, Clone, Copy)]
struct Request {
    arrival_ms: f64,
    /// When its latest token came; `None` before the first.
    token_ms: Option<f64>,
    tokens_left: u32,
}

pub(super) struct Job {
    pub start_ms: f64,
    pub requests: u32,
    /// Whether it is for new requests, and not a token for those under way.
    pub first: bool,
}

impl Queue {
    pub fn new(arrivals: Arrivals) -> Self {
        Self { arrivals, only_ms: 0.0, under_way: Vec::new(), first: true, start_ms: 0.0, answered: 0 }
    }

    #[inline(always)]
    pub fn next_job(&mut self, now_ms: f64, demand: &Demand, random: &mut Random) -> Job {
        if demand.is_plain() {
            self.only_ms = match &mut self.arrivals {
                Arrivals::Paced(paced) => paced.take(random),
                Arrivals::BackToBack => now_ms + demand.overhead_ms,
                Arrivals::Flood => now_ms,
            };
            return Job { start_ms: greater(now_ms, self.only_ms), requests: 1, first: true };
        }
        self.next_batch(now_ms, demand, random)
    }

    fn next_batch(&mut self, now_ms: f64, demand: &Demand, random: &mut Random) -> Job {
        let old = self.under_way.len();
        let mut start_ms = match &self.arrivals {
            Arrivals::Paced(paced) if old == 0 => now_ms.max(paced.peek()),
            Arrivals::BackToBack if old == 0 => now_ms + demand.overhead_ms,
            _ => now_ms,
        };
        let width = demand.batching.width as usize;
        let closes_ms = if old == 0 { start_ms + demand.timer_ms } else { start_ms };
        while self.under_way.len() < if demand.batching.join_singly { width.min(old + 1) } else { width } {
            let arrival_ms = match &mut self.arrivals {
                Arrivals::Paced(paced) if paced.peek() <= closes_ms => paced.take(random),
                Arrivals::BackToBack if self.under_way.is_empty() => start_ms,
                Arrivals::Flood => start_ms,
                _ => break,
            };
            start_ms = greater(start_ms, arrival_ms);
            let tokens = demand.stream.as_ref().map_or(1.0, |(tokens, _)| tokens.draw(random));
            self.under_way.push(Request { arrival_ms, token_ms: None, tokens_left: (tokens + 0.5) as u32 });
        }
        let new = self.under_way.len() - old;
        self.first = new > 0;
        let requests = if self.first && !demand.prefill_with_decode { new } else { old + new };
        self.start_ms = if old + new < width { closes_ms } else { start_ms };
        Job { start_ms: self.start_ms, requests: requests as u32, first: self.first }
    }

    #[inline]
    pub fn end_job(&mut self, now_ms: f64, demand: &Demand, watched: bool, log: &mut Log) {
        log.steps += 1;
        if !demand.is_plain() {
            return self.end_batch(now_ms, demand, watched, log);
        }
        self.answered += 1;
        if watched {
            log.latencies_ms.push(now_ms - self.only_ms + demand.overhead_ms);
        }
    }

    fn end_batch(&mut self, now_ms: f64, demand: &Demand, watched: bool, log: &mut Log) {
        let (only_new, before) = (self.first && !demand.prefill_with_decode, self.under_way.len());
        let overhead_ms = demand.overhead_ms + self.lost_to_next_thread_ms(now_ms, demand);
        self.under_way.retain_mut(|request| {
            if only_new && request.token_ms.is_some() {
                return true;
            }
            let previous_ms = request.token_ms.replace(now_ms);
            request.tokens_left -= 1;
            let since_ms = match log.metric {
                _ if !watched => None,
                Metric::Response => (request.tokens_left == 0).then_some(request.arrival_ms - overhead_ms),
                Metric::TimeToFirstToken => previous_ms.is_none().then_some(request.arrival_ms - overhead_ms),
                Metric::TimeBetweenTokens => previous_ms,
            };
            log.latencies_ms.extend(since_ms.map(|since_ms| now_ms - since_ms));
            request.tokens_left > 0
        });
        let answered = (before - self.under_way.len()) as u64;
        self.answered += answered;
        log.steps += answered / 2 + before as u64 / 8;
    }

    /// A thread starts its request at once, and takes its share of the time from those under way. That changes nothing
    /// about when all are done, so the passes stay as they are, and only the callers of this one wait longer.
    fn lost_to_next_thread_ms(&self, now_ms: f64, demand: &Demand) -> f64 {
        let Arrivals::Paced(paced) = &self.arrivals else { return 0.0 };
        let (batching, threads) = (demand.batching, self.under_way.len() as u32);
        let Some(slowdown) =
            batching.thread_slowdown.filter(|_| threads < batching.width && demand.stream.is_none())
        else {
            return 0.0;
        };
        // Threads wait for their turns together, so that part of the pass is not lost.
        let overlap = greater(now_ms - paced.peek(), 0.0) / greater(now_ms - self.start_ms, 1e-9);
        overlap * demand.service_ms * slowdown.min(1.0)
    }
}
