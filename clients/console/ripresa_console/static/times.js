// Shows every time, and reads every date, in the browser's time zone.

const { lang } = document.documentElement;
// The reader's own variety of the page's language, such as en-GB.
const locale = navigator.languages.find((each) => each.startsWith(`${lang}-`)) ?? lang;
const format = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });

export function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
}

export function localiseForms() {
  const { timeZone } = format.resolvedOptions();
  document.getElementById("zone").textContent = timeZone;
  // A form that has a zone already was filled in for that one.
  for (const zone of document.querySelectorAll("input[name=zone][value='']")) {
    zone.value = timeZone;
    for (const label of zone.form.querySelectorAll(".zone")) label.textContent = `(${timeZone})`;
    for (const input of zone.form.querySelectorAll("[type=datetime-local]:not([value=''])")) {
      const time = new Date(`${input.defaultValue}Z`);
      const local = new Date(time - time.getTimezoneOffset() * 60_000);
      input.defaultValue = local.toISOString().slice(0, 19).replace(/:00$/, "");
    }
  }
}
