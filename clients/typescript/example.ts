// Saves a flow, runs it, approves it, watches it end, and reads the reason of an error.
import { fromJson } from "@bufbuild/protobuf";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { ApprovalOutcome, ApprovalService, Decision } from "./gen/ripresa/v1/approval_service_pb.js";
import { EngineService } from "./gen/ripresa/v1/engine_service_pb.js";
import { FlowService } from "./gen/ripresa/v1/flow_service_pb.js";
import { GraphSchema } from "./gen/ripresa/v1/graph_pb.js";
import { RunState } from "./gen/ripresa/v1/run_pb.js";
import { RunService } from "./gen/ripresa/v1/run_service_pb.js";

const transport = createGrpcTransport({
  baseUrl: `http://${process.env.RIPRESA_ADDRESS}`, // Plaintext, for an engine on loopback.
  defaultTimeoutMs: 60_000,
  interceptors: [
    (next) => (request) => {
      request.header.set("authorization", `Bearer ${process.env.RIPRESA_TOKEN}`);
      return next(request);
    },
  ],
});
const flows = createClient(FlowService, transport);
const engine = createClient(EngineService, transport);
const approvals = createClient(ApprovalService, transport);
const runs = createClient(RunService, transport);

const graph = fromJson(GraphSchema, {
  name: "hello-typescript",
  nodes: [
    { id: "start", trigger: {} },
    { id: "ask", approval: { title: "Refund {{ input.amount }} EUR?" } },
    { id: "done", end: { output: { refunded: "{{ input.amount }}" } } },
  ],
  wires: [
    { source: "start", target: "ask" },
    { source: "ask", port: "approved", target: "done" },
  ],
});
const { flow } = await flows.saveFlow({ graph });
console.log(`saved: ${flow!.name} version ${flow!.version}`);

// Run returns when the run ends or parks. This one parks on its approval.
const started = await engine.run({
  source: { case: "flow", value: graph.name },
  payload: { case: "input", value: { amount: 900 } },
});
let run = started.run!;
console.log(`started: ${RunState[run.state]} at ${run.waiting?.nodeId}`);

const { approval } = await approvals.decide({
  approvalId: run.waiting?.approvalId,
  decision: Decision.APPROVE,
});
console.log(`decided: ${ApprovalOutcome[approval!.outcome]}`);

// The stream closes when the run has ended.
for await (const change of runs.watchRun({ runId: run.id })) {
  run = change.run!;
}
console.log(`ended: ${RunState[run.state]} ${run.outputJson}`);

try {
  await flows.getFlow({ name: "no-such-flow" });
} catch (thrown) {
  const error = ConnectError.from(thrown);
  console.log(`refused: ${Code[error.code]} ${reason(error)}`);
}

// What to branch on: field 1 of google.rpc.ErrorInfo, read without generating that message.
function reason(error: ConnectError): string | undefined {
  for (const detail of error.details) {
    if (!("type" in detail) || detail.type !== "google.rpc.ErrorInfo") continue;
    const reader = new BinaryReader(detail.value);
    while (reader.pos < reader.len) {
      const [field, wireType] = reader.tag();
      if (field === 1) return reader.string();
      reader.skip(wireType);
    }
  }
}
