//! Prints what the agent reads from NVML, as one JSON line for each reading. The tests replay such a recording.
//!
//!     cargo run -p tailgate-agent --example record -- INTERVAL

use std::error::Error;

use tailgate_agent::{Nvml, Sensor};
use tailgate_api::units::Span;

fn main() -> Result<(), Box<dyn Error>> {
    let interval: Span = std::env::args().nth(1).as_deref().unwrap_or("5s").parse()?;
    let mut nvml = Nvml::default();
    loop {
        println!("{}", serde_json::to_string(&nvml.read()?)?);
        std::thread::sleep(interval.0);
    }
}
