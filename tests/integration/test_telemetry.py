import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from ripresa.v1.engine_service_pb2 import BatchRequest
from ripresa_cli.local.processes import free_port
from tests.support.client import refused
from tests.support.flows import ask, call, chain, delay, listen, post
from tests.support.mock import Answer
from tests.support.waiting import until

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def scrape(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {
        (each.name, *each.labels.values()): each.value
        for family in families
        for each in family.samples
    }


def test_metrics_count_what_happened_and_show_a_queue_that_nobody_serves(rig, mock):
    client = rig.up(
        metrics_address=f"127.0.0.1:{(port := free_port())}",
        retry_base_seconds=0.02,
        inline_delay_seconds=0.01,
    )
    client.save(chain("child"))
    client.run(chain(sub=call("child"), call=post(mock.endpoint(Answer(500)).url)))
    client.cancel(client.run(chain(q=ask())))
    with rig.breaking(run := client.run(chain(go=listen()))):
        client.signal(run)
        client.wait(run)
    with refused("NOT_FOUND", "flow_not_found"):
        client.run("absent")
    list(client.engine.Batch(BatchRequest(calls=[{"run": {"flow": "absent"}}] * 2)))
    rig.workers[0].kill()
    client.run(chain(pause=delay(0.02)))
    until(lambda: scrape(port)["ripresa_queue_lag_seconds",] > 0.5)
    seen = scrape(port)
    assert [
        seen["ripresa_runs_total", each]
        for each in ("succeeded", "failed", "cancelled", "abandoned")
    ] == [1] * 4
    assert seen["ripresa_resumes_total", "broke"] == 5
    assert seen["ripresa_effect_seconds_count", "http", "http_status"] == 1
    assert [seen["ripresa_call_seconds_count", code, "Run"] for code in ("OK", "NOT_FOUND")] == [
        4,
        3,
    ]


def test_a_gauge_says_whether_the_database_answers(rig):
    proxy, _ = rig.proxied(metrics_address=f"127.0.0.1:{(port := free_port())}")
    assert scrape(port)["ripresa_database_up",] == 1
    proxy.go_down()
    until(lambda: scrape(port)["ripresa_database_up",] == 0)
    proxy.come_back()
    until(lambda: scrape(port)["ripresa_database_up",] == 1)


def collect_spans(rig):
    """The spans that the rig's engines will send, and the names of the services that send them."""
    spans, services = [], set()

    class Collector:
        def Export(self, request, _):
            spans.extend(
                span
                for each in request.resource_spans
                for scope in each.scope_spans
                for span in scope.spans
            )
            services.update(
                attributes(each.resource)["service.name"] for each in request.resource_spans
            )
            return trace_service_pb2.ExportTraceServiceResponse()

    collector = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), collector)
    rig.settings["otlp_endpoint"] = f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}"
    collector.start()
    rig.callback(collector.stop, 0)
    return spans, services


def attributes(message):
    return {each.key: each.value.string_value for each in message.attributes}


def test_a_trace_goes_on_across_a_park_into_another_engine_a_child_and_an_effect(rig, mock):
    spans, services = collect_spans(rig)
    headers = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01", "tracestate": "vendor=a,other=b"}
    client = rig.client(rig.engine(), headers=headers)
    rig.worker(rig.engine())
    client.save(chain("child", charge=post((server := mock.endpoint()).url, body="{{ input }}")))
    client.decide(
        run := client.run(chain(q=ask(), sub=call("child", input="{{ input }}")), "hunter2")
    )
    client.wait(run)
    for engine in rig.engines:
        engine.stop()

    line = sorted(spans, key=lambda span: span.start_time_unix_nano)
    assert [(span.name, span.trace_id.hex()) for span in line] == [
        (name, TRACE) for name in ("flow", "flow", "child", "http charge")
    ]
    assert [span.parent_span_id.hex() for span in line] == [
        "00f067aa0ba902b7",
        *(span.span_id.hex() for span in line[:-1]),
    ]
    assert server.calls[0].headers["traceparent"] == f"00-{TRACE}-{line[-1].span_id.hex()}-01"
    assert server.calls[0].headers["tracestate"] == "vendor=a,other=b"
    assert "hunter2" not in str(spans)
    assert ({span.status.code for span in spans}, services) == ({0}, {"ripresa"})


def test_a_failed_effect_and_its_run_are_errors_in_the_trace_of_the_service_named(rig, mock):
    spans, services = collect_spans(rig)
    client = rig.client(rig.engine(OTEL_SERVICE_NAME="billing-flows"))
    client.run(chain(charge=post(mock.endpoint(Answer(503)).url)))
    rig.engines[0].stop()
    effect, run = spans
    assert (effect.kind, services) == (effect.SPAN_KIND_CLIENT, {"billing-flows"})
    for span in (effect, run):
        assert span.status.code == span.status.STATUS_CODE_ERROR
        assert attributes(span)["error.type"] == "http_status"


def test_logs_are_json_with_the_runs_id_and_none_of_its_data(rig):
    client = rig.up()
    run = client.run(
        chain(go=listen(), no={"end": {"fail": "{{ input }}"}}), "hunter2", labels={"a": "hunter2"}
    )
    rig.sql("ALTER TABLE ripresa.runs ADD CHECK (outcome <> 'failed')")
    client.signal(run)
    client.when(run, lambda now: now.waiting.attempts)
    for service in (rig.engines[0], rig.workers[0]):
        text = service.log.read_text()
        entries = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
        assert [entry["run_id"] for entry in entries if "broke" in entry["message"]] == [run.id]
        assert not any(secret in text for secret in ("hunter2", client.token, rig.worker_token))
