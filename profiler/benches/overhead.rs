//! What the profiler's own timing adds to a short request. It needs a GPU.
//!
//! The baseline is a loop that does nothing but time each request with CUDA events. Against it stands the real
//! worker, which also reads the host's clock, reports each request and samples the GPU through NVML.
//!
//! On an H200 the worker adds 7 to 9 µs, for the launch and the sync that any caller waits for. That is 3.2% of an
//! FFT of 216 µs, and 5 to 6% of a request of 141 µs.

use std::{
    error::Error,
    io::{self, BufRead, BufReader},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tailgate_api::units::Rate;
use tailgate_profiler::{
    capture::Request,
    gpu::{Gpu, Nvidia},
    stats::Estimate,
    worker::{self, Line, Order, Report, RunOrder},
    workload::{Builtin, Workload},
};

const LENGTH: Duration = Duration::from_secs(1);
const ROUNDS: usize = 2;

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = match Nvidia::open("0") {
        Ok(gpu) => gpu,
        Err(error) => {
            println!("nothing measured: {error}");
            return Ok(());
        }
    };
    println!("{}; medians in µs, and the mean from one request to the next", gpu.identity().device.product);
    for workload in ["fft", "search:corpus=300000"] {
        let builtin: Builtin = workload.parse()?;
        for _ in 0..ROUNDS {
            let (events, period) = events_alone(&gpu, builtin)?;
            let requests = through_the_worker(builtin)?;
            let reported = median(requests.iter().map(Request::response_ms));
            let our_period = LENGTH.as_secs_f64() * 1e6 / requests.len() as f64;
            println!(
                "{workload}: events alone {events:.1}, every {period:.1}; worker reports {reported:.1} ({:+.1}%), \
                 every {our_period:.1} ({:+.1}%)",
                100.0 * (reported / events - 1.0),
                100.0 * (our_period / period - 1.0),
            );
        }
    }
    Ok(())
}

fn median(millis: impl Iterator<Item = f64>) -> f64 {
    Estimate::of(&millis.collect::<Vec<_>>(), 0.5).map_or(f64::NAN, |median| 1e3 * median.value)
}

fn events_alone(gpu: &Nvidia, builtin: Builtin) -> Result<(f64, f64), Box<dyn Error>> {
    let (mut work, mut times) = (gpu.load(builtin)?, Vec::new());
    // The first pass warms up.
    for length in [LENGTH / 2, LENGTH] {
        times.clear();
        let began = Instant::now();
        while began.elapsed() < length {
            work.serve()?;
            times.extend(work.gpu_ms()?);
        }
    }
    let period = LENGTH.as_secs_f64() * 1e6 / times.len() as f64;
    Ok((median(times.into_iter()), period))
}

fn through_the_worker(builtin: Builtin) -> Result<Vec<Request>, Box<dyn Error>> {
    let ((orders, input), (reports, output)) = (mpsc::channel(), io::pipe()?);
    let worker = thread::spawn(move || worker::serve(Nvidia::open("0"), input.into_iter(), output));
    orders.send(serde_json::to_string(&Workload::Builtin(builtin))?)?;
    let mut requests = Vec::new();
    for line in BufReader::new(reports).lines() {
        match serde_json::from_str::<Line>(&line?)?.report {
            Report::Ready { .. } => orders.send(serde_json::to_string(&Order::Run(RunOrder {
                burst: None,
                seed: 0,
                start: Timestamp::now() + LENGTH / 2,
                warm_up: LENGTH / 2,
                length: LENGTH,
                rate: Rate::MAX,
                watch: true,
                dcgm_exporter: None,
            }))?)?,
            Report::Requests(more) => requests.extend(more),
            Report::Failed(problem) => return Err(problem.into()),
            Report::Done(_) => break,
            _ => {}
        }
    }
    drop(orders);
    worker.join().map_err(|_| "the worker panicked")?;
    Ok(requests)
}
