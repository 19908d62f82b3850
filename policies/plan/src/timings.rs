//! Every wait and timeout of the planner, with its reason.

use std::time::Duration;

use jiff::Timestamp;

/// A clock that was set back ends a wait early, and never draws it out.
pub(crate) fn since(earlier: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(earlier).unsigned_abs()
}

// Steps and calls

/// The end of a wait, a backoff or a timeout is noticed within this.
pub(crate) const LONGEST_STEP_PAUSE: Duration = Duration::from_millis(250);
/// How long a write of ours is believed before the watch has to show it.
pub(crate) const WATCH_LAG: Duration = Duration::from_secs(1);
/// A call that has taken this long no longer keeps others of its verb from starting.
pub(crate) const SLOW_CALL: Duration = Duration::from_secs(1);

// Gathering a burst

/// How long a single pod waits for others. A controller makes a workload's next pod sooner.
pub(crate) const LONE_POD_WAIT: Duration = Duration::from_millis(120);
/// A burst has ended after a silence of this much for each of its pods, up to the longest.
pub(crate) const SILENCE_PER_POD: Duration = Duration::from_millis(250);
pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(1);
/// A burst that never falls silent ends after this, and a little more for each pod. The extra is what a controller
/// takes to make a pod at its default rate limit, so that a trickle of pods is not taken for a burst.
pub(crate) const BURST: Duration = Duration::from_secs(2);
pub(crate) const BURST_PER_POD: Duration = Duration::from_millis(50);
/// How long a lane waits for the bursts of other lanes, for each pod of its own.
pub(crate) const OTHER_LANES_PER_POD: Duration = Duration::from_millis(300);
/// How long a gang waits for the next of the members that its size promises.
pub(crate) const LONGEST_GANG_WAIT: Duration = Duration::from_secs(5);

// Planning

/// A pod waits this long for the simulations of a better plan, for each other pod of its lane in the plan. So a lone
/// pod waits for nobody's burst.
pub(crate) const PLANNING_PER_POD: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_PLANNING: Duration = Duration::from_secs(30);
/// After an overlap turned out to be no step of a rolling update, that node is not tried again for so long.
pub(crate) const SAME_OVERLAP_PAUSE: Duration = Duration::from_secs(10);
/// The pause before another node is tried.
pub(crate) const NEXT_OVERLAP_PAUSE: Duration = Duration::from_millis(500);

// Steering

/// How long a planned pod stays gated for its markers and its claim. The check of its binding covers it without them.
pub(crate) const LONGEST_PREPARATION: Duration = Duration::from_secs(5);
/// How long it stays gated while pods leave its place. The scheduler would otherwise preempt for it a second time.
pub(crate) const LONGEST_CLEARING: Duration = Duration::from_secs(45);
/// How long it stays gated for its nomination, which may be the last of a large burst.
pub(crate) const LONGEST_NOMINATION: Duration = Duration::from_secs(30);
/// How long a nominated pod counts as on its way to its node, once its gate is lifted.
pub(crate) const LONGEST_BINDING: Duration = Duration::from_secs(10);
/// A pod leaves the window of the gates after this. If it is not bound by then, it waits for something else.
pub(crate) const LONGEST_IN_WINDOW: Duration = Duration::from_millis(500);
/// How long markers outlast the last pod that needs them, since a controller often has more pods to come.
pub(crate) const MARKER_LINGER: Duration = Duration::from_secs(2);

// The scheduler's answer

/// A scheduling attempt that began before the offer was ready has ended after this.
pub(crate) const EARLIER_ATTEMPT: Duration = Duration::from_millis(500);
/// How long a refusal must stand. It may come from a slot that another pod held for a moment.
pub(crate) const SECOND_ATTEMPT: Duration = Duration::from_millis(1500);
/// An offer ends when the scheduler has not bound its pod after this. The scheduler backs off for at most 10 s, and
/// writes nothing when its answer is the same as the last.
pub(crate) const OFFER_TIMEOUT: Duration = Duration::from_secs(15);
/// The timeout for a pod that the scheduler has not tried at all, as happens behind a long queue.
pub(crate) const UNTRIED_OFFER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a node that the scheduler has declined is not offered again. It doubles each time, up to the longest.
pub(crate) const DECLINED_PAUSE: Duration = Duration::from_secs(15);
pub(crate) const LONGEST_DECLINED_PAUSE: Duration = Duration::from_secs(120);

// Explanations

/// While a queue's decision stays the same, its explanation is worked out at most once in this period.
pub(crate) const REWORDING_PERIOD: Duration = Duration::from_millis(500);
/// While its verdict stays the same, a pod's explanation is rewritten at most once in this time for each waiting pod of
/// its namespace. That bounds the writes that a changing neighbour causes.
pub(crate) const REWRITING_PER_POD: Duration = Duration::from_millis(100);
/// A pod that has room gets its explanation when it is bound. If it is still waiting after this, it is told that it
/// has room. On Kubernetes 1.30 and 1.31 that write also wakes the scheduler, which a marker's change does not.
pub(crate) const ADMITTED_NOTE_DELAY: Duration = Duration::from_millis(300);
/// If a pod has no place although a node is open to it, that node is about to be claimed for another pod. The
/// explanation is put off for this long, so that it can name the claim.
pub(crate) const HELD_NOTE_DELAY: Duration = Duration::from_secs(1);

// Evictions

/// The least time between two evictions of pods that have not agreed to it.
pub(crate) const EVICTION_PERIOD: Duration = Duration::from_millis(100);
/// How long a place is kept in all, however slowly the evicted pods end. This outlasts a pod's `maxWait`.
pub(crate) const LONGEST_CLAIM: Duration = Duration::from_secs(900);
/// The pause after a search for victims that found none.
pub(crate) const VICTIM_SEARCH_PAUSE: Duration = Duration::from_secs(1);
/// How long one pod's preemption keeps another's from starting, since both may need the same disruption budget.
pub(crate) const PREEMPTION_HEAD_START: Duration = Duration::from_secs(2);
/// How long a pod whose eviction was refused is not chosen as a victim.
pub(crate) const PROTECTED_FROM_PREEMPTION: Duration = Duration::from_secs(5);
/// How long it is not chosen for a move, which is less urgent.
pub(crate) const PROTECTED_FROM_MOVES: Duration = Duration::from_secs(30);

// Moves

/// The least pause between two searches for moves.
pub(crate) const MOVE_SEARCH_PAUSE: Duration = Duration::from_secs(2);
/// The period of the setting `movesPerMinute`.
pub(crate) const MOVE_RATE_PERIOD: Duration = Duration::from_secs(60);
/// A younger pod is not moved to free a GPU. That keeps a replacement from being moved again at once.
pub(crate) const LEAST_AGE_TO_PACK: Duration = Duration::from_secs(120);
/// How long a pod does not go back to the node that it was moved from.
pub(crate) const NO_RETURN: Duration = Duration::from_secs(3600);
/// How long the calls of each stage of a move may fail.
pub(crate) const MOVE_STAGE_TIMEOUT: Duration = Duration::from_secs(45);
/// How long a replacement may take to become Ready.
pub(crate) const READY_TIMEOUT: Duration = Duration::from_secs(900);
/// How long the controller moves nothing after a move has failed.
pub(crate) const FAILED_MOVE_PAUSE: Duration = Duration::from_secs(600);
/// How long a move's place is kept while its pod is not evicted.
pub(crate) const WAIT_FOR_EVICTION: Duration = Duration::from_secs(15);
/// How long it is kept once the pod is gone. A controller makes the replacement at once, or when the pod has ended.
pub(crate) const WAIT_FOR_REPLACEMENT: Duration = Duration::from_secs(20);
