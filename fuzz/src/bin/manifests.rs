#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tailgate_fuzz::manifests(input);
});
