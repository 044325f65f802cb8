// Saves a flow, runs it, approves it, watches it end, and reads the reason of an error.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	pb "ripresa.example/client/gen/ripresa/v1"
)

const flow = `{
	"name": "hello-go",
	"nodes": [
		{"id": "start", "trigger": {}},
		{"id": "ask", "approval": {"title": "Refund {{ input.amount }} EUR?"}},
		{"id": "done", "end": {"output": {"refunded": "{{ input.amount }}"}}}
	],
	"wires": [
		{"source": "start", "target": "ask"},
		{"source": "ask", "port": "approved", "target": "done"}
	]
}`

func main() {
	// Plaintext, for an engine on loopback.
	conn, err := grpc.Dial(os.Getenv("RIPRESA_ADDRESS"), grpc.WithInsecure())
	check(err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+os.Getenv("RIPRESA_TOKEN"))
	flows, engine := pb.NewFlowServiceClient(conn), pb.NewEngineServiceClient(conn)
	approvals, runs := pb.NewApprovalServiceClient(conn), pb.NewRunServiceClient(conn)

	graph := &pb.Graph{}
	check(protojson.Unmarshal([]byte(flow), graph))
	saved, err := flows.SaveFlow(ctx, &pb.SaveFlowRequest{Graph: graph})
	check(err)
	fmt.Println("saved:", saved.Flow.Name, "version", saved.Flow.Version)

	// Run returns when the run ends or parks. This one parks on its approval.
	started, err := engine.Run(ctx, &pb.RunRequest{
		Source:  &pb.RunRequest_Flow{Flow: graph.Name},
		Payload: &pb.RunRequest_InputJson{InputJson: `{"amount": 900}`},
	})
	check(err)
	run := started.Run
	fmt.Println("started:", run.State, "at", run.GetWaiting().GetNodeId())

	decided, err := approvals.Decide(ctx, &pb.DecideRequest{
		ApprovalId: run.GetWaiting().GetApprovalId(),
		Decision:   pb.Decision_DECISION_APPROVE,
	})
	check(err)
	fmt.Println("decided:", decided.Approval.Outcome)

	// The stream closes when the run has ended.
	changes, err := runs.WatchRun(ctx, &pb.WatchRunRequest{RunId: run.Id})
	check(err)
	for {
		change, err := changes.Recv()
		if err == io.EOF {
			break
		}
		check(err)
		run = change.Run
	}
	fmt.Println("ended:", run.State, run.OutputJson)

	_, err = flows.GetFlow(ctx, &pb.GetFlowRequest{Name: "no-such-flow"})
	fmt.Println("refused:", status.Code(err), reason(err))
}

// reason is what to branch on. It is empty if the error did not come from the engine.
func reason(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.Reason
		}
	}
	return ""
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
