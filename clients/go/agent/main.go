// An agent that calls in, with one command: greet. It works on one at a time until SIGTERM.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "ripresa.example/client/gen/ripresa/v1"
)

// carryOut does the work. Work that takes long should end when ctx does.
func carryOut(ctx context.Context, command *pb.Command) *pb.CommandResult {
	var arguments struct{ Name string }
	if command.Name != "greet" {
		return &pb.CommandResult{Failure: &pb.CommandFailure{Code: "UNIMPLEMENTED", Message: "no such command"}}
	}
	if err := json.Unmarshal([]byte(command.ArgumentsJson), &arguments); err != nil {
		return &pb.CommandResult{Failure: &pb.CommandFailure{Code: "INVALID_ARGUMENT", Message: err.Error()}}
	}
	result, _ := json.Marshal(map[string]string{"greeting": "Hello, " + arguments.Name})
	return &pb.CommandResult{ResultJson: string(result)}
}

func main() {
	// Plaintext, for an engine on loopback.
	conn, err := grpc.Dial(os.Getenv("RIPRESA_ADDRESS"), grpc.WithInsecure())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	engine := pb.NewCommandServiceClient(conn)
	stopping, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)

	for stopping.Err() == nil {
		// The poll is short and never cancelled, as a command may be on its way in it.
		var taken *pb.TakeCommandsResponse
		if !attempt(func(ctx context.Context) (err error) {
			taken, err = engine.TakeCommands(ctx, &pb.TakeCommandsRequest{Wait: durationpb.New(2 * time.Second)})
			return err
		}) {
			continue
		}
		for _, command := range taken.Commands {
			ctx, stop := context.WithTimeout(context.Background(), command.Timeout.AsDuration())
			go keepLease(ctx, stop, engine, command.Lease, taken.LeaseDuration.AsDuration())
			result := carryOut(ctx, command)
			result.Lease = command.Lease
			for !attempt(func(ctx context.Context) error {
				_, err := engine.FinishCommands(ctx, &pb.FinishCommandsRequest{Results: []*pb.CommandResult{result}})
				return err
			}) {
			}
			stop()
		}
	}
}

// keepLease renews a lease until ctx ends, and calls stop if the engine says so.
func keepLease(ctx context.Context, stop func(), engine pb.CommandServiceClient, lease string, length time.Duration) {
	for time.Sleep(length / 4); ctx.Err() == nil; time.Sleep(length / 4) {
		attempt(func(ctx context.Context) error {
			reply, err := engine.RenewLeases(ctx, &pb.RenewLeasesRequest{Renewals: []*pb.Renewal{{Lease: lease}}})
			if len(reply.GetStopLeases()) > 0 {
				stop()
			}
			return err
		})
	}
}

// attempt makes a call. It gives false, after a pause, if the call may work the next time.
func attempt(call func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	err := call(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+os.Getenv("RIPRESA_TOKEN")))
	switch status.Code(err) {
	case codes.OK:
		return true
	case codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument:
		log.Fatal(err)
	}
	log.Print(err)
	time.Sleep(time.Second)
	return false
}
