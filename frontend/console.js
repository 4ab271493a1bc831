import { explainChart } from "./console/chart.js";
import { offerCopy } from "./console/copy-button.js";
import { followLiveReplies } from "./console/live.js";

for (const chart of document.querySelectorAll("figure")) explainChart(chart);
for (const button of document.querySelectorAll("button")) offerCopy(button);

const live = document.querySelector("form[data-live]");
if (live instanceof HTMLFormElement) followLiveReplies(live);
