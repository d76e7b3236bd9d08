//! What every target needs around its entry point: seeds, a dictionary and a limit on allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::{fs, ptr};

use rowferry::fuzzing::Target;

/// libFuzzer's own limit works only under a sanitizer. Its limit on resident memory misses what is
/// reserved and never touched.
const ALLOCATION_BYTES_MAX: usize = 256 << 20;
/// libFuzzer passes over longer ones.
const WORD_BYTES_MAX: usize = 64;

struct Bounded;

#[global_allocator]
static ALLOCATOR: Bounded = Bounded;

// SAFETY: each call goes on to the system's allocator as it came, or fails, which aborts.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > ALLOCATION_BYTES_MAX {
            ptr::null_mut()
        } else {
            unsafe { System.alloc(layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if size > ALLOCATION_BYTES_MAX {
            ptr::null_mut()
        } else {
            unsafe { System.realloc(block, layout, size) }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Writes `corpus/NAME/seed-*` and `corpus/NAME.dict`, before libFuzzer reads them.
pub fn prepare(target: &Target) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target.name);
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in (target.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
    let line = |word: String| {
        format!("\"{}\"\n", word.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
    };
    let words = (target.words)().into_iter().filter(|word| word.len() <= WORD_BYTES_MAX);
    fs::write(corpus.with_extension("dict"), words.map(line).collect::<String>()).unwrap();
}

/// Makes a program of one of `rowferry::fuzzing`'s targets.
#[macro_export]
macro_rules! target {
    ($target:ident) => {
        libfuzzer_sys::fuzz_target!(init: $crate::prepare(&rowferry::fuzzing::$target), |input: &[u8]| {
            (rowferry::fuzzing::$target.run)(input);
        });
    };
}
