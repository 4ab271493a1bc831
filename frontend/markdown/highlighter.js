/** Runs highlight.js in a worker, where a grammar that stalls on odd code cannot stall the page. */

const TIME_LIMIT_MS = 15_000;

/** @type {Worker | null} */
let worker = null;
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/**
 * @param {string} language
 * @param {string[]} chunks
 * @returns {Promise<string[] | null>} JSON runs for each chunk; null for an unknown language or a failure
 */
export function highlight(language, chunks) {
  const answer = queue.then(() => ask({ language, chunks }));
  queue = answer;
  return answer;
}

/** @param {{language: string, chunks: string[]}} request @returns {Promise<string[] | null>} */
function ask(request) {
  return new Promise((resolve) => {
    const giveUp = () => {
      clearTimeout(timer);
      worker?.terminate();
      resolve(worker = null);
    };
    const timer = setTimeout(giveUp, TIME_LIMIT_MS);
    worker ??= new Worker(new URL("highlight-worker.js", import.meta.url), { type: "module" });
    worker.onerror = giveUp;
    worker.onmessage = ({ data }) => {
      clearTimeout(timer);
      resolve(data);
    };
    worker.postMessage(request);
  });
}
