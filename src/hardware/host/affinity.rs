//! Keeps each thread on a CPU of its own. Two that spin on one CPU hand over only when one yields.

/// Pins the calling thread to the nth of the CPUs that it may use, if the system allows.
#[cfg(target_os = "linux")]
pub(super) fn pin(nth: u32) {
    use std::ffi::{c_int, c_ulong};

    const BITS: usize = c_ulong::BITS as usize;
    type Set = [c_ulong; 1024 / BITS];
    unsafe extern "C" {
        fn sched_getaffinity(thread: c_int, bytes: usize, set: &mut Set) -> c_int;
        fn sched_setaffinity(thread: c_int, bytes: usize, set: &Set) -> c_int;
    }

    let (mut allowed, mut own): (Set, Set) = Default::default();
    // SAFETY: here and below, the size is that of the set.
    unsafe { sched_getaffinity(0, size_of::<Set>(), &mut allowed) };
    if let Some(cpu) = (0..1024).filter(|cpu| allowed[cpu / BITS] >> (cpu % BITS) & 1 == 1).nth(nth as usize)
    {
        own[cpu / BITS] = 1 << (cpu % BITS);
        unsafe { sched_setaffinity(0, size_of::<Set>(), &own) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn pin(_: u32) {}
