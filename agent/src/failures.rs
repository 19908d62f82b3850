//! NVML can fail for a single GPU. The agent must then still report the others, and not report that one as idle.

use std::fmt::Display;

use crate::Reading;

/// What each GPU last answered, by NVML's index.
#[derive(Default)]
pub struct Answers {
    readings: Vec<Vec<Reading>>,
    /// The failures of the latest round, in words.
    pub failures: Vec<String>,
}

impl Answers {
    /// Takes one answer for each GPU, and returns the readings of all. A GPU that fails keeps its last ones.
    pub fn add(&mut self, answers: Vec<Result<Vec<Reading>, impl Display>>) -> Vec<Reading> {
        self.readings.resize(answers.len(), Vec::new());
        self.failures.clear();
        for (index, answer) in answers.into_iter().enumerate() {
            match answer {
                Ok(readings) => self.readings[index] = readings,
                Err(error) => self.failures.push(format!("NVML lists no processes on GPU {index}: {error}")),
            }
        }
        self.readings.concat()
    }
}

#[cfg(test)]
mod tests {
    use tailgate_api::units::Memory;

    use super::*;

    #[test]
    fn a_gpu_that_fails_is_named_and_keeps_its_readings_until_it_answers() {
        let process = |mib| Reading {
            pid: 1,
            gpu: "GPU".into(),
            owner: None,
            memory: Memory::from_mib(mib),
            busy_percent: None,
        };
        let mut answers = Answers::default();
        for (second, expected, failures) in [
            (Ok(vec![process(2)]), vec![process(1), process(2)], 0),
            (Err("lost"), vec![process(1), process(2)], 1),
            (Ok(Vec::new()), vec![process(1)], 0),
        ] {
            assert_eq!(answers.add(vec![Ok(vec![process(1)]), second]), expected);
            assert_eq!(answers.failures, vec!["NVML lists no processes on GPU 1: lost"; failures]);
        }
    }
}
