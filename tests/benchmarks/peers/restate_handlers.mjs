// The handlers for with_restate.py, on Restate's TypeScript SDK. Usage: node FILE HOST PORT
import { createSocket } from "node:dgram";
import { createServer } from "node:http2";
import { createRequire } from "node:module";

// The libraries are installed with the peers, which is not above this file.
const require = createRequire(`${process.env.PEERS}/`);
const restate = require("@restatedev/restate-sdk");
// Undici's own interface costs a fraction of `fetch`.
const { request } = require("undici");

const [host, port] = process.argv.slice(2);
const announcer = createSocket("udp4").bind(0, host);

async function order(url, n) {
  const headers = { "content-type": "application/json" };
  const response = await request(url, { method: "POST", headers, body: JSON.stringify({ n }) });
  await response.body.text();
  return response.statusCode;
}

async function logic(ctx, n) {
  for (let index = 0; index < 5; index++) {
    n = n * 2 + index;
    if (!(n > 0)) break;
  }
  return n;
}

async function effects(ctx, url) {
  const statuses = [];
  for (let n = 0; n < 3; n++) statuses.push(await ctx.run("order", () => order(url, n)));
  return statuses;
}

async function subflow(ctx, n) {
  return await ctx.serviceClient({ name: "flows" }).logic(n);
}

// In waves. A window that slides by `RestatePromise.race` reached about a quarter of this rate, and
// awaiting a wave's steps one by one less still.
async function fanOut(ctx, { url, items, width }) {
  const statuses = [];
  for (let first = 0; first < items.length; first += width) {
    const wave = items.slice(first, first + width).map((n) => ctx.run("order", () => order(url, n)));
    statuses.push(...(await restate.RestatePromise.all(wave)));
  }
  return statuses;
}

async function approval(ctx, asker) {
  const { id, promise } = ctx.awakeable();
  announcer.send(`${asker.key} ${id}`, asker.port, host);
  return await promise;
}

async function timer(ctx, due) {
  await ctx.sleep(Math.max(Math.ceil(due * 1000 - Date.now()), 0));
}

const services = [
  restate.service({ name: "flows", handlers: { logic, effects, subflow, fanOut, approval, timer } }),
  // By default a waiting run stays in the handler's memory for a minute.
  restate.service({ name: "stored", handlers: { timer }, options: { inactivityTimeout: 200 } }),
  // This one leaves memory as soon as it waits, as a run does that waits for a person.
  restate.service({ name: "suspended", handlers: { approval }, options: { inactivityTimeout: 0 } }),
];
// By default Node.js refuses new streams once a connection holds 10 MB, which many timers could.
createServer({ maxSessionMemory: 1000 }, restate.createEndpointHandler({ services })).listen(port, host);
