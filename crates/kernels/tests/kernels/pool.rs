//! The thread pool and scratch memory.

use std::hint::black_box;
use std::panic::catch_unwind;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use tenrill_kernels::{Pool, scratch};

fn runs_each_task_once(pool: Pool, tasks: usize) -> bool {
    let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    pool.run(tasks, &|task| _ = counts[task].fetch_add(1, Relaxed));
    counts.iter().all(|count| count.load(Relaxed) == 1)
}

#[test]
fn concurrent_callers_each_get_all_their_tasks_run() {
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!((0..3000).all(|round| runs_each_task_once(Pool::new(0), round % 37))));
        }
    });
}

#[test]
fn chunks_cover_the_slice() {
    let mut items = vec![0; 1003];
    Pool::new(0).chunks(&mut items, 10, |index, chunk| chunk.iter_mut().for_each(|item| *item += index));
    assert!(items.iter().enumerate().all(|(position, &item)| item == position / 10));
}

#[test]
fn nested_and_serial_sections_stay_on_their_thread() {
    let stays = |pool: Pool| {
        let caller = thread::current().id();
        pool.run(50, &|_| assert_eq!(thread::current().id(), caller));
    };
    stays(Pool::SERIAL);
    stays(Pool::new(1));
    Pool::new(0).run(8, &|_| stays(Pool::new(0)));
}

#[test]
fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
    for failing in [0, 63] {
        let outcome = catch_unwind(|| Pool::new(0).run(64, &|task| assert!(task != failing, "task failed")));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"task failed"));
    }
    assert!(runs_each_task_once(Pool::new(0), 64));
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn denormals_are_flushed_only_during_a_run() {
    let flushes = || black_box(black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0;
    let pool = Pool::new(0);
    let run = pool.enter();
    drop(pool.enter());
    pool.run(1000, &|_| assert!(flushes()));
    drop(run);
    pool.run(1000, &|_| assert!(!flushes()));
}

#[test]
#[cfg(unix)]
fn workers_start_again_in_a_forked_child() {
    let pool = Pool::new(0);
    assert!(runs_each_task_once(pool, 64));
    // SAFETY: the child uses only the pool and the allocator, and leaves without running exit handlers.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            // The tasks meet only if each has a thread.
            let (arrived, met, start) = (AtomicUsize::new(0), AtomicUsize::new(0), Instant::now());
            pool.run(pool.threads(), &|_| {
                arrived.fetch_add(1, Relaxed);
                while arrived.load(Relaxed) < pool.threads() && start.elapsed() < Duration::from_secs(30) {
                    thread::yield_now();
                }
                met.fetch_add(usize::from(arrived.load(Relaxed) == pool.threads()), Relaxed);
            });
            libc::_exit(i32::from(met.into_inner() != pool.threads()));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}

#[test]
fn scratch_is_aligned_and_nests() {
    scratch::with(5, |outer| {
        outer.fill(1.0);
        scratch::with(1000, |inner| {
            inner.fill(2.0);
            assert_eq!((inner.len(), inner.as_ptr().addr() % 64), (1000, 0));
        });
        assert_eq!(outer, [1.0; 5]);
    });
}
