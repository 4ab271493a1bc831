import "../../../frontend/highlight-worker.js";
