const BUDGET_PER_FRAME_MS = 4;
const HIDDEN_FRAME_MS = 100;

/** @type {(() => void)[]} */
const jobs = [];
let draining = false;

/** Wait for the next frame, or for a timer where frames do not come. @returns {Promise<unknown>} */
export function nextFrame() {
  return new Promise((resolve) => {
    const frame = requestAnimationFrame(() => {
      clearTimeout(timer);
      resolve(undefined);
    });
    const timer = setTimeout(() => resolve(cancelAnimationFrame(frame)), HIDDEN_FRAME_MS);
  });
}

/**
 * Run a job as soon as a frame has room. The newest goes first: it is the likeliest to be in view.
 * @param {() => void} job
 * @returns {Promise<void>}
 */
export function whenFrameAllows(job) {
  return new Promise((resolve) => {
    jobs.push(() => {
      resolve();
      job();
    });
    if (!draining) queueMicrotask(drain);
    draining = true;
  });
}

async function drain() {
  try {
    while (jobs.length) {
      const deadline = performance.now() + BUDGET_PER_FRAME_MS;
      while (jobs.length && performance.now() < deadline) jobs.pop()?.();
      await nextFrame();
    }
  } finally {
    draining = false;
  }
}
