// Every page but the editor works without scripts. They add local times and a run's updates.

import { guardForms } from "./forms.js";
import { forgetSignedOut } from "./kept.js";
import { guardSignOut } from "./leaving.js";
import { followRun } from "./live.js";
import { fitToPhone } from "./phone.js";
import { offerCopying, showOnce } from "./secrets.js";
import { localiseForms, localiseTimes } from "./times.js";
import { carryUnsentForm } from "./unsent.js";

// First, so that the editor finds no draft that was given up in another tab.
forgetSignedOut();
addEventListener("storage", forgetSignedOut);
localiseTimes(document);
localiseForms();
guardForms();
carryUnsentForm();
fitToPhone();
offerCopying();
const signOut = document.getElementById("sign-out");
if (signOut) guardSignOut(signOut);
const secret = document.querySelector("[data-afterwards]");
if (secret) showOnce(secret);
const live = document.getElementById("live");
if (live) followRun(live);
