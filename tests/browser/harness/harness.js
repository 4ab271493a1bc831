import * as markdown from "../../../frontend/markdown/index.js";

const reply = document.getElementById("reply");

/** Append `text` and wait until it is painted. */
function paint(text) {
  return new Promise((onRender) => {
    window.onRender = onRender;
    window.stream ??= new markdown.MarkdownStream(reply, { onRender: () => window.onRender() });
    window.stream.append(text);
  });
}

/** Stream `pieces` with a paint after each, without waiting for real frames, and return the HTML. */
async function streamAtOnce(pieces) {
  const element = document.createElement("div");
  const stream = new markdown.MarkdownStream(element);
  const real = { requestAnimationFrame, setTimeout };
  const callbacks = [];
  window.requestAnimationFrame = window.setTimeout = (callback) => void callbacks.push(callback);
  for (const piece of pieces) {
    stream.append(piece);
    while (callbacks.length) callbacks.shift()();
  }
  Object.assign(window, real);
  await stream.finish();
  return element.innerHTML;
}

async function renderWhole(text) {
  const element = document.createElement("div");
  await markdown.renderMarkdown(element, text);
  return element.innerHTML;
}

/** Stream `pieces` in real time, following the end as the chat page does. */
async function streamPaced(pieces, perSecond) {
  const stream = new markdown.MarkdownStream(reply, {
    onRender: () => scrollTo(0, document.documentElement.scrollHeight),
  });
  const start = performance.now();
  for (let sent = 0; sent < pieces.length;) {
    await new Promise((resolve) => setTimeout(resolve, 1000 / perSecond));
    const due = Math.min(pieces.length, (performance.now() - start) * perSecond / 1000);
    while (sent < due) stream.append(pieces[sent++]);
  }
  await stream.finish();
}

Object.assign(window, markdown, { reply, paint, streamAtOnce, renderWhole, streamPaced });
