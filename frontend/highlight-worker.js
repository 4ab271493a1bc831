import { colourChunks } from "./markdown/colours.js";

onmessage = ({ data }) => postMessage(colourChunks(data.language, data.chunks));
