//! Keeps the allocator from holding freed memory. It is here because no other crate may call into C.

/// For after a large job. The GNU allocator otherwise keeps what was freed in the middle of its heaps.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointer, and any thread may make it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has the GNU allocator keep one heap more than there are processors, unless the person has chosen a number. By default
/// each of a server's passing threads may open another, and what outlives them ends up scattered over all of those.
pub fn limit_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if let (None, Ok(processors)) = (std::env::var_os("MALLOC_ARENA_MAX"), std::thread::available_parallelism()) {
        // SAFETY: the call takes no pointer, and holds the allocator's lock.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, processors.get().min(64) as i32 + 1) };
    }
}
