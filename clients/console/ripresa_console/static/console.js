// Every page works without its scripts. They add local times, zoom, and a run's updates.

import { guardForms } from "./forms.js";
import { steerGraph } from "./graph.js";
import { followRun } from "./live.js";
import { offerCopying, showOnce } from "./secrets.js";
import { localiseForms, localiseTimes } from "./times.js";

localiseTimes(document);
localiseForms();
guardForms();
offerCopying();
const secret = document.querySelector("[data-afterwards]");
if (secret) showOnce(secret);
const graph = document.getElementById("graph");
const afterUpdate = graph && steerGraph(graph);
const live = document.getElementById("live");
if (live) followRun(live, afterUpdate);
