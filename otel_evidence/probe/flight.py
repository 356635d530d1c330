"""One probe, from sending to the diagnosis."""

from otel_evidence.contract.sdk_span import from_sdk_span
from otel_evidence.otlp.environment import endpoint_url, read_endpoint, traces_endpoint
from otel_evidence.otlp.exporter import OtlpExporter
from otel_evidence.probe import transit
from otel_evidence.probe.canaries import Flock
from otel_evidence.probe.diagnosis import Content, Diagnosis, diagnose
from otel_evidence.probe.markers import MODEL, TOOL, Markers


def fly(
    flock: Flock, source: transit.Source, seconds: float, forbids_content: bool, reads_files: bool
) -> Diagnosis:
    # What must not be stored goes first, so that it has had its time once the rest has come.
    markers = Markers(flock)
    transit.plant(markers.traces(), traces_endpoint())
    # Jaeger and Tempo keep no logs.
    if forbids_content and reads_files and endpoint_url("logs"):
        transit.plant(markers.logs(), read_endpoint("logs"))
    spans = flock.lower_spans + flock.spans
    transit.send(spans, OtlpExporter(retries=4))
    due = {from_sdk_span(span).span_id for span in flock.spans}
    # The store of a class gets no ordinary span, and the ordinary store no tool's span.
    optional = {TOOL} if not due else {MODEL} if flock.store_class else set()

    def is_all(arrivals: transit.Arrivals) -> bool:
        # A sampler or a batch may hold the markers for longer than the canaries.
        awaits_markers = (forbids_content or not due) and set(markers.absent) - optional
        return due <= arrivals.copies.keys() and not awaits_markers

    sent = {from_sdk_span(span).span_id for span in spans}
    arrivals = transit.collect(source, seconds, sent, is_all, markers)
    content = Content(markers.stored, markers.absent, forbids_content)
    return diagnose(flock, arrivals)._replace(content=content)
