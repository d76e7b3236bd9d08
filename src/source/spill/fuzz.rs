//! The fuzz target for spills.
//!
//! The input is steps, each on one of two spills that share an area. One kind of step adds bytes
//! that are no record, as a damaged file would have them.

use super::area::BLOCK_BYTES;
use super::{LENGTH_BYTES, RUN_BYTES, Spill, SpillArea};
use crate::config::SpillConfig;
use crate::model::Halt;
use crate::model::fuzz::{CANARY, Script, Target, check_refusal, words};

const PUSH: u8 = 0;
/// So many times over that it crosses the edge of a block or a run.
const PUSH_LARGE: u8 = 1;
const WRITE_OUT: u8 = 2;
const TRUNCATE: u8 = 3;
const DAMAGE: u8 = 4;
const STEPS_MAX: usize = 32;

pub(crate) const TARGET: Target = Target {
    name: "spill",
    run: |input| run(input).map_err(check_refusal).is_ok(),
    seeds,
    words: || words("\0\0\0\0 \x01\0\0\0 \0\0\x01\0"),
};

struct Checked {
    spill: Spill,
    /// Each with its offset.
    records: Vec<(u64, Vec<u8>)>,
    damaged_from: Option<u64>,
}

fn run(input: &[u8]) -> Result<(), Halt> {
    let area = SpillArea::new(&SpillConfig { directory: None, bytes_max: 12 * BLOCK_BYTES });
    let mut spills = [16, RUN_BYTES].map(|memory_bytes| Checked {
        spill: Spill::new(&area, memory_bytes),
        records: Vec::new(),
        damaged_from: None,
    });
    let mut steps = Script(input).parts().take(STEPS_MAX).map(Script);
    let stepped = steps.try_for_each(|mut step| spills[usize::from(step.byte() % 2)].step(step));
    let read = stepped.and_then(|()| spills.iter().try_for_each(Checked::read));
    drop(spills);
    assert_eq!(area.used_bytes(), 0);
    read
}

impl Checked {
    fn step(&mut self, mut step: Script<'_>) -> Result<(), Halt> {
        let (kind, number, end) = (step.byte() % 5, step.byte(), self.spill.end());
        match kind {
            PUSH | PUSH_LARGE => {
                let mut record = step.0.to_vec();
                if kind == PUSH_LARGE {
                    let length =
                        usize::from(number % 6) * BLOCK_BYTES as usize + usize::from(number);
                    let length = length.saturating_sub(128);
                    record = record
                        .repeat(length.checked_div(record.len()).map_or(0, |count| count + 1));
                    record.truncate(length);
                }
                let (head, body) = record.split_at(record.len().min(number.into()));
                self.spill.push(head, body)?;
                self.records.push((end, record));
            }
            WRITE_OUT => self.spill.write_out()?,
            TRUNCATE => {
                if let Some(&(end, _)) = self.records.get(usize::from(number)) {
                    self.spill.truncate(end);
                    self.records.truncate(number.into());
                    self.damaged_from.take_if(|from| *from >= end);
                }
            }
            _ => {
                self.damaged_from.get_or_insert(end);
                self.spill.memory.extend_from_slice(step.0);
            }
        }
        Ok(())
    }

    /// Whole records read back wherever the damage is, and both ways of reading agree.
    fn read(&self) -> Result<(), Halt> {
        let (spill, mut buffer) = (&self.spill, Vec::new());
        for (offset, record) in &self.records {
            assert!(spill.read(&mut offset.clone(), &mut buffer).unwrap() == record);
        }
        let (mut offset, mut one_by_one) = (0, 0);
        while offset < spill.end() {
            let start = offset;
            let run = spill.read_run(&mut offset).inspect_err(|_| {
                assert!(self.damaged_from.is_some_and(|from| from <= start));
                assert!(spill.read(&mut start.clone(), &mut buffer).is_err());
            })?;
            assert!(offset >= start + LENGTH_BYTES as u64 && offset <= spill.end());
            // A damaged length can make a large record read as very many.
            for (record, index) in run.zip(0..) {
                if index < STEPS_MAX {
                    assert!(spill.read(&mut one_by_one, &mut buffer).unwrap() == record);
                } else {
                    one_by_one += (LENGTH_BYTES + record.len()) as u64;
                }
            }
            assert_eq!(one_by_one, offset);
        }
        Ok(())
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |spill: u8, steps: &[(u8, u8, &[u8])]| {
        let step =
            |&(kind, number, bytes): &(u8, u8, &[u8])| [&[spill, kind, number], bytes].concat();
        Script::write(&[], &steps.iter().map(step).collect::<Vec<_>>())
    };
    let row = CANARY.as_bytes();
    let steps: [&[(u8, u8, &[u8])]; 3] = [
        &[(PUSH, 2, row), (WRITE_OUT, 0, b""), (PUSH, 0, b""), (PUSH, 0, row), (TRUNCATE, 2, b"")],
        &[(PUSH_LARGE, 121, row), (PUSH_LARGE, 124, row), (TRUNCATE, 1, b""), (PUSH, 0, row)],
        &[
            (PUSH, 0, row),
            (DAMAGE, 0, b"\x03\0\0\0row"),
            (WRITE_OUT, 0, b""),
            (DAMAGE, 0, b"\0\0\0\0"),
        ],
    ];
    steps.iter().flat_map(|steps| [seed(0, steps), seed(1, steps)]).collect()
}
