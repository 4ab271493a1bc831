import { explainChart } from "./console/chart.js";
import { followLiveReplies } from "./console/live.js";

for (const chart of document.querySelectorAll("figure")) explainChart(chart);

const live = document.querySelector("form[data-live]");
if (live instanceof HTMLFormElement) followLiveReplies(live);
