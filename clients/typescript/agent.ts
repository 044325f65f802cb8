// An agent that calls in, with one command: greet. It works on one at a time until SIGTERM.
import { setTimeout as sleep } from "node:timers/promises";

import { durationMs } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { type Command, CommandService } from "./gen/ripresa/v1/command_service_pb.js";

// Does the work. Work that takes long should end when `stop` is aborted.
async function carryOut(command: Command, stop: AbortSignal) {
  if (command.name !== "greet") {
    return { failure: { code: "UNIMPLEMENTED", message: "no such command" } };
  }
  const { name } = JSON.parse(command.argumentsJson);
  return { resultJson: JSON.stringify({ greeting: `Hello, ${name}` }) };
}

const transport = createGrpcTransport({
  baseUrl: `http://${process.env.RIPRESA_ADDRESS}`, // Plaintext, for an engine on loopback.
  defaultTimeoutMs: 10_000,
  interceptors: [
    (next) => (request) => {
      request.header.set("authorization", `Bearer ${process.env.RIPRESA_TOKEN}`);
      return next(request);
    },
  ],
});
const engine = createClient(CommandService, transport);

let isStopping = false;
process.once("SIGTERM", () => (isStopping = true));

while (!isStopping) {
  // The poll is short and never cancelled, as a command may be on its way in it.
  const taken = await attempt(engine.takeCommands({ wait: { seconds: 2n } }));
  for (const command of taken?.commands ?? []) {
    const { lease } = command;
    const stop = new AbortController();
    const renewing = setInterval(async () => {
      const reply = await attempt(engine.renewLeases({ renewals: [{ lease }] }));
      if (reply?.stopLeases.length) stop.abort();
    }, durationMs(taken!.leaseDuration!) / 4);
    const result = await carryOut(command, stop.signal).catch((error) => ({
      failure: { message: String(error) },
    }));
    while (!(await attempt(engine.finishCommands({ results: [{ lease, ...result }] }))));
    clearInterval(renewing);
  }
}

// Gives undefined, after a pause, if the call may work the next time.
async function attempt<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (thrown) {
    const error = ConnectError.from(thrown);
    if ([Code.Unauthenticated, Code.PermissionDenied, Code.InvalidArgument].includes(error.code)) {
      throw error;
    }
    console.error(error.message);
    await sleep(1000);
  }
}
